"""The one rule for reading an event's id.

The id is the last value of its field: a string without the white space around it, or a number with
the fewest decimals, so that 7, 7.0 and " 7" are one id. A null or a blank string is no id.
"""

import math
from itertools import pairwise

import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, Ints, Struct, inline, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.jit.hashing import SEED, digest, mix
from streamclf.records.batch import Batch, Cells, as_bytes, field_key, trim
from streamclf.records.numbers.digits import ROOM, write_number

_LARGEST_NUMBER = 1e19
"""`write_number` cannot spell a number from here on."""


@inline
def id_is_too_long(text: Bytes, cell: Struct) -> bool:
    """Tell whether the id in a cell is past the limits, which makes its record a bad one."""
    begin, end = trim(text, int64(cell.begin), int64(cell.end))
    return end - begin > limits.ID_BYTES or (begin == end and abs(cell.number) >= _LARGEST_NUMBER)


@inline
def write_id(out: Bytes, at: int, text: Bytes, cell: Struct) -> int:
    """Write the id in a cell at `out[at]`, and return its end, which is `at` if it has none."""
    begin, end = trim(text, int64(cell.begin), int64(cell.end))
    if begin < end:
        return extend(out, at, text, begin, end)
    return at if math.isnan(cell.number) else write_number(out, at, cell.number)


def key_of(name: str) -> int:
    """Give the hash that stands for an id."""
    return int(_key(as_bytes(name.encode())))


@kernel
def _key(name: Bytes) -> np.uint64:
    return mix(digest(SEED, name, 0, len(name)))


def ids_of(batch: Batch, field: str) -> list[str | None]:
    """Give each record's id as the engine spells it, or None. `field` may be a dotted name.

    An id that is too long is given as well, although the engine will refuse its record.
    """
    text, bounds = spelled_values(batch.records, field)
    ids = text.tobytes()
    return [ids[a:b].decode(errors="replace") or None for a, b in pairwise(bounds.tolist())]


def spelled_values(records: Cells, field: str) -> tuple[Bytes, Ints]:
    """Spell a field as an id is. The value of record `r` is `text[bounds[r]:bounds[r + 1]]`."""
    key, bounds = field_key(field), np.zeros(len(records.starts), np.int64)
    text = np.empty(_count_bytes(records, key) + ROOM * len(bounds), np.uint8)
    _write_ids(records, key, text, bounds)
    return text[: bounds[-1]], bounds


@kernel
def _count_bytes(records: Cells, key: np.uint64) -> int:
    total = 0
    for cell in records.cells[: records.starts[-1]]:
        total += int64(cell.end - cell.begin) if cell.key == key else 0
    return total


@kernel
def _write_ids(records: Cells, key: np.uint64, out: Bytes, bounds: Ints) -> None:
    """Write the id of record `r` to `out[bounds[r]:bounds[r + 1]]`."""
    for row in range(len(bounds) - 1):
        bounds[row + 1] = bounds[row]
        for cell in records.cells[records.starts[row] : records.starts[row + 1]]:
            if cell.key == key:
                bounds[row + 1] = write_id(out, bounds[row], records.text, cell)
