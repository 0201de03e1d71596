"""Which rows of the network's table an event picks, and how much of each.

A category picks one row. A number picks one times its level, and shares itself between the rows of
the two bins around that level. Categories' rows come first, then the bias, then each column's.
"""

import numpy as np

from streamclf.jit import Ints, StructArray, inline, int64, struct_dtype
from streamclf.models.ensemble.cells import KNOWN, NUMBER, VOCABULARY
from streamclf.models.ensemble.scales import HALF

INPUT = struct_dtype(row=np.int32, amount=np.float32, kind=np.uint8)
CONSTANT, SLOPE, BIN = range(3)

_BINS = 16
_BINNED = 1.25 * HALF  # Levels beyond this fall in the outermost bins.
_BIAS = VOCABULARY
_COLUMN_ROWS = _BINS + 2
_STEEPNESS = 2.2 / HALF


def count_rows(columns: int) -> int:
    return _BIAS + 1 + columns * _COLUMN_ROWS if columns else 0


def rows_of(columns: Ints) -> Ints:
    return (_BIAS + 1 + columns[:, None] * _COLUMN_ROWS + np.arange(_COLUMN_ROWS)).ravel()


@inline
def put(inputs: StructArray, at: int, row: int, amount: float, kind: int) -> int:
    inputs[at].row, inputs[at].amount, inputs[at].kind = row, amount, kind
    return at + 1


@inline
def pick_rows(event: StructArray, inputs: StructArray) -> int:
    """Fill `inputs`, and return how many there are."""
    count = put(inputs, int64(0), int64(_BIAS), 1.0, int64(CONSTANT))
    for at in range(len(event)):
        cell, heed = event[at], np.float64(event[at].heed)
        if cell.kind == NUMBER:
            first = _BIAS + 1 + cell.column * _COLUMN_ROWS
            place = min(max(cell.code * (0.5 / _BINNED) + 0.5, 0.0), 0.9999) * _BINS
            below = int(place)
            count = put(inputs, count, first, heed * cell.code * _STEEPNESS, int64(SLOPE))
            count = put(inputs, count, first + below + 1, heed * (below + 1 - place), int64(BIN))
            count = put(inputs, count, first + below + 2, heed * (place - below), int64(BIN))
        elif cell.kind == KNOWN:
            count = put(inputs, count, int64(cell.entry), heed, int64(CONSTANT))
    return count
