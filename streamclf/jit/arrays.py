"""Making, growing and copying the arrays in which kernels keep their state."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamclf.jit import Bytes, Ints, StructArray, inline, int64

_CACHE_LINE = 64
_LARGE_BYTES = 1 << 20


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: Any = 0) -> NDArray[Any]:
    """Make an array that starts on a cache line, so that no vector or small struct straddles two.

    The pages of a large one cost nothing until they are written, or once it is dropped.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE
    room = np.zeros(size, np.uint8) if size < _LARGE_BYTES else _own_pages(size)
    array: NDArray[Any] = np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)
    if fill:
        array[...] = fill
    return array


def _own_pages(size: int) -> Bytes:
    """In the heap, state that outgrows its arrays would leave holes among those of the batches."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # A kernel may be built without them.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def with_slack(size: int) -> int:
    """Round a size up by an eighth at most, so that a new name rarely costs a copy."""
    step = 1 << max(int(size).bit_length() - 4, 0)
    return -(-size // step) * step


def grown(array: NDArray[Any], shape: tuple[int, ...], fill: Any = 0) -> NDArray[Any]:
    """Give a larger, `aligned` array that has `array` in its corner."""
    if array.shape == shape:
        return array
    larger = aligned(shape, array.dtype, fill)
    opaque(larger)[tuple(map(slice, array.shape))] = opaque(array)
    return larger


@inline
def extend(target: StructArray, at: int, source: StructArray, begin: int, end: int) -> int:
    """Copy `source[begin:end]` to `target[at:]`; returns where the copy ends."""
    for offset in range(int64(end) - int64(begin)):
        target[np.uint64(at + offset)] = source[np.uint64(begin + offset)]
    return at + int64(end) - int64(begin)


def spans(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Lay the ranges `first[i]:last[i]` end to end. Give each item's `i`, and the items."""
    lengths = last - first
    owners = np.repeat(np.arange(len(first)), lengths)
    return owners, np.arange(len(owners)) + np.repeat(last - lengths.cumsum(), lengths)


def copied(array: NDArray[Any]) -> NDArray[Any]:
    return opaque(array).copy().view(array.dtype)


def opaque(array: NDArray[Any]) -> NDArray[Any]:
    """View structs as plain bytes, which NumPy moves ten times faster than field by field."""
    return array.view(np.dtype((np.void, array.itemsize))) if array.dtype.names else array


def as_dict(record: NDArray[Any]) -> dict[str, Any]:
    """Give the fields of an array of one struct."""
    return dict(zip(record.dtype.names or (), record.item(), strict=True))
