"""The form in which every edge hands records to the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclf.jit import Bytes, Ints, StructArray, kernel, routine, struct_dtype
from streamclf.jit.hashing import SEED, digest

GENERATED = "_generated_id"
"""A record that has this field did not come with its id, so it is never a re-send."""

CELL = struct_dtype(key=np.uint64, number=np.float64, name=np.int32, name_end=np.int32,
              begin=np.int32, end=np.int32)  # fmt: skip
"""One value of one record. A null has no cell.

`text[name:name_end]` is the field's dotted name and `key` its `field_key`. A number is in
`number`; a string has NaN there and is `text[begin:end]`. A number may have a spelling there too,
which ids, labels and texts then use. Booleans are the strings "true" and "false".
"""


class Cells(NamedTuple):
    """Record `r` is `cells[starts[r]:starts[r + 1]]`."""

    starts: Ints
    cells: StructArray
    text: Bytes


@dataclass
class Batch:
    """Records in processing order, and what their edge knows of them.

    A record without an id is called `sources[source[r]]` followed by `positions[r]`.
    """

    records: Cells
    errors: dict[int, str] = field(default_factory=dict)
    """Why a record could not be read, by row."""
    positions: Ints | None = None
    """By default, the number of records that the engine has taken, this one included."""
    sources: Sequence[str] = ("",)
    source: Ints | None = None
    times_ms: Ints | None = None
    feedback: np.ndarray | None = None
    """True for each record that can only be feedback, as on the labels topic."""
    anonymous: bool = False
    """No later record can name one that has no id and has had its label."""

    distinct: bool = False
    """Every record with features is a new event, even if its id is remembered."""

    def __len__(self) -> int:
        return len(self.records.starts) - 1


def as_bytes(data: bytes) -> Bytes:
    """A writable copy, since a read-only array would compile each kernel a second time."""
    return np.frombuffer(bytearray(data), np.uint8)


def field_key(name: str) -> np.uint64:
    """The hash that stands for a dotted field name."""
    return np.uint64(_key(as_bytes(name.encode())))


@routine
def trim(text: Bytes, begin: int, end: int) -> tuple[int, int]:
    """Drop white space, no-break spaces included, from both ends."""
    while begin < end:
        if text[begin] <= 32:
            begin += 1
        elif text[end - 1] <= 32:
            end -= 1
        elif end - begin > 1 and text[begin] == 0xC2 and text[begin + 1] == 0xA0:
            begin += 2
        elif end - begin > 1 and text[end - 2] == 0xC2 and text[end - 1] == 0xA0:
            end -= 2
        else:
            break
    return begin, end


@kernel
def _key(name: Bytes) -> np.uint64:
    return digest(SEED, name, 0, len(name))
