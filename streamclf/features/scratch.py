"""What the encoding kernel works with, beside the cells and the events."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features.glossary import Glossary
from streamclf.jit import Bytes, Ints, StructArray, struct_dtype

ROW = struct_dtype(
    position=np.int64,  # a generated id is origins[origin:origin_end], then this number
    origin=np.int32,
    origin_end=np.int32,
    cell=np.int32,  # out: the cell at fault
    fault=np.int8,  # in and out
    feedback=np.bool_,
)
UNREADABLE, TOO_LARGE, NOT_A_NUMBER, LONG_ID, LONG_LABEL, NESTED, INCOMPLETE, TOO_WIDE = range(1, 9)

SEEN = struct_dtype(
    cell=np.int64, feature=np.int64, begin=np.int64, end=np.int64, slot=np.int64, vote=np.int64
)
"""What was found out about one feature of the record in hand."""

RUN = struct_dtype(
    spans=np.int64,
    labels=np.int64,
    faults=np.int64,
    plain=np.int64,
    seen=np.int64,
    anonymous=np.bool_,
    distinct=np.bool_,
    labelled=np.bool_,  # the label field is read
    learn=np.bool_,
)

SPELLING = struct_dtype(hash=np.uint64, index=np.int64)
SPELLING_SLOTS = 1024


class Vocabulary(NamedTuple):
    declared: StructArray
    fields: Glossary
    categories: Glossary


class Scratch(NamedTuple):
    """The side inputs and outputs of one batch."""

    run: StructArray
    rows: StructArray
    origins: Bytes
    spans: StructArray
    label_cells: Ints  # one cell for each spelling of a label; an event's label indexes this
    spellings: StructArray
    # The record in hand: the glossary slots of its known numbers, and its other features.
    plain: NDArray[np.uint16]
    seen: StructArray
