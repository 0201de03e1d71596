import numpy as np
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from streamclf.jit import simd


@njit
def _exercise(table, out):
    left, right = simd.load(table, (0, 1), 16), simd.load(table, (1, 1), 16)
    simd.store(out, (0, 0), simd.multiply_add(abs(left), 2, 1 - right) / 4)
    simd.store(out, (1, 0), simd.where(left > right, simd.floor(left), 0.5))
    simd.store(out, (2, 0), simd.root(simd.maximum(left, simd.filled(np.float32(1), 16))))
    simd.store(out, (3, 0), simd.minimum(left, right))
    simd.store(out, (4, 0), simd.decoding(simd.encoding(abs(right)) + 2**23))
    simd.store(out, (5, 0), simd.where(simd.mask_of(0b101, 16), right, 0))
    out[6, 0], out[6, 1] = simd.total(right), simd.product(right)
    mask = simd.bits(left != left)
    return simd.lowest(right), simd.last_bit(mask), simd.count_bits(mask)


def test_lanes_match_numpy(rng):
    table, out = rng.normal(0, 3, (2, 17)).astype(np.float32), np.zeros((7, 16), np.float32)
    left, right = table[:, 1:]
    left[[2, 9]] = np.nan
    assert _exercise(table, out) == (right.min(), 9, 2)
    assert_allclose(out[0], (2 * abs(left) + 1 - right) / 4, atol=1e-6)
    assert_array_equal(out[1], np.where(left > right, np.floor(left), 0.5))
    assert_array_equal(out[2], np.sqrt(np.fmax(left, 1)))
    assert_array_equal(out[3], np.fmin(left, right))
    assert_allclose(out[4], 2 * abs(right), rtol=2e-5)
    assert_array_equal(np.flatnonzero(out[5]), [0, 2])
    assert_allclose(out[6, :2], [right.sum(), right.prod()], rtol=1e-5)
