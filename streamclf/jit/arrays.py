"""Growing and copying the arrays in which kernels keep their state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import StructArray, inline, int64


def grown(array: NDArray[Any], shape: tuple[int, ...], fill: Any = 0) -> NDArray[Any]:
    """Give a larger array that has `array` in its corner. The rest is `fill`, if there is one."""
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype) if fill == 0 else np.empty(shape, array.dtype)
    if fill:
        larger[...] = fill
    _opaque(larger)[tuple(map(slice, array.shape))] = _opaque(array)
    return larger


@inline
def extend(target: StructArray, at: int, source: StructArray, begin: int, end: int) -> int:
    """Copy `source[begin:end]` to `target[at:]`; returns where the copy ends."""
    for offset in range(int64(end) - int64(begin)):
        target[np.uint64(at + offset)] = source[np.uint64(begin + offset)]
    return at + int64(end) - int64(begin)


def copied(array: NDArray[Any]) -> NDArray[Any]:
    return _opaque(array).copy().view(array.dtype)


def _opaque(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy copies records field by field, ten times slower than their bytes."""
    return array.view(np.dtype((np.void, array.itemsize))) if array.dtype.names else array


def as_dict(record: NDArray[Any]) -> dict[str, Any]:
    """Give the fields of an array of one struct."""
    return dict(zip(record.dtype.names or (), record.item(), strict=True))
