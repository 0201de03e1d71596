import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamclf.jit import struct_dtype
from streamclf.jit.arrays import aligned, grown

PAIR = struct_dtype(low=np.int16, high=np.float64)


@pytest.mark.parametrize("shape", [(1,), (3, 5), (70_000,), (3, 400_000)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, PAIR])
def test_an_aligned_array_starts_on_a_cache_line(shape, dtype):
    array = aligned(shape, dtype)
    assert array.ctypes.data % 64 == 0
    assert_array_equal(array, np.zeros(shape, dtype), strict=True)


@pytest.mark.parametrize("fill", [0, -1, np.nan])
def test_a_grown_array_has_the_old_one_in_its_corner(rng, fill):
    array = rng.random((2, 3))
    expected = np.pad(array, [(0, 2), (0, 1)], constant_values=fill)
    assert_array_equal(grown(array, (4, 4), fill), expected)
