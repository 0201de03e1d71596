"""The members' logits of a waiting event, without their zeros.

Most are zero: those of the text members for a table, and those of the classes that nobody suspects.
In a class's row, each 16 logits become a mask of 16 bits and then the logits that it marks.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import inline, int64, routine
from streamclf.jit.simd import count_bits
from streamclf.models.stacker import Logits

PackedLogits = NDArray[np.int16]
_GROUP = 16


def row_words(width: int) -> int:
    """Give the most room that a row of so many logits can need."""
    return width + -(-width // _GROUP)


@routine
def pack(target: PackedLogits, rows: Logits) -> int:
    """Write rows to the start of `target`, which has room for any, and return where they end."""
    at, width = 0, rows.shape[1]
    for row in range(len(rows)):
        for first in range(0, width, _GROUP):
            mask, mask_at, at = 0, at, at + 1
            for bit in range(min(_GROUP, width - first)):
                logit = rows[row, first + bit]
                target[np.uint64(at)] = logit
                mask, at = mask | int64(logit != 0) << bit, at + int64(logit != 0)
            target[mask_at] = mask
    return at


@routine
def unpack(rows: Logits, count: int, source: PackedLogits) -> None:
    """Reverse `pack` into the first `count` rows, and zero the others."""
    at, width = 0, rows.shape[1]
    for row in range(len(rows)):
        for first in range(0, width, _GROUP):
            mask = int64(source[at]) if row < count else 0
            for bit in range(min(_GROUP, width - first)):
                at += mask >> bit & 1
                rows[row, first + bit] = source[np.uint64(at)] if mask >> bit & 1 else 0
            at += 1


@inline
def packed_words(source: PackedLogits, rows: int, width: int) -> int:
    """Measure the rows at the start of `source`. If it is too short, give more than its length."""
    at = 0
    for _ in range(rows * ((width + _GROUP - 1) // _GROUP)):
        at += 1 + (count_bits(int64(source[at]) & 0xFFFF) if at < len(source) else 0)
    return at
