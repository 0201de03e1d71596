"""A hash table that gives each of some categories its number among them."""

from typing import Any

import numpy as np

from streamclf.jit import Floats, Ints, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.hash_table import probe
from streamclf.jit.hashing import mix

_SLOT = struct_dtype(
    code=np.float64,
    from_end=np.int64,  # the count of categories less its number, so that zero is vacant
)


def index_categories(codes: Floats) -> StructArray:
    """Make the table for some distinct codes."""
    index = np.zeros(2 << len(codes).bit_length(), _SLOT)
    if len(codes):
        _visit(index, codes, np.arange(len(codes), 0, -1))
    return index


def number_categories(values: Floats) -> tuple[Floats, Ints]:
    """Give the distinct values, rising, and each value's number. It spares NumPy's `argsort`."""
    codes, from_end = np.unique(values), np.zeros(len(values), np.int64)
    if len(codes):
        _visit(index_categories(codes), values, from_end)
    return codes, len(codes) - from_end


@inline
def _slot_of(index: Any, code: float) -> np.uint64:
    home = mix(np.uint64(int64(code))) & np.uint64(len(index) - 1)
    return probe(index.code, index.from_end, code, home)


@inline
def find_category(index: StructArray, categories: int, code: float) -> int:
    """Give a code's number among so many `categories`, or that count if it is not one of them."""
    return categories - int64(index[_slot_of(index, code)].from_end)


@kernel
def _visit(index: StructArray, codes: Floats, from_end: Ints) -> None:
    """Fill `from_end` for the codes that are in the index, and add the others with theirs."""
    for at in range(len(codes)):
        slot = index[_slot_of(index, codes[at])]
        if not slot.from_end:
            slot.code, slot.from_end = codes[at], from_end[at]
        from_end[at] = slot.from_end
