import numpy as np
from numpy.testing import assert_array_equal

from streamclf.jit import kernel
from streamclf.jit.simd import filled, load, store
from streamclf.jit.simd_pairs import add_integers, add_pair_squares


@kernel
def _distances(codes, code, factor, out):
    start = filled(np.int32(7), 8)
    sums = add_pair_squares(start, load(codes, (0,), 16), filled(code, 8), filled(factor, 8))
    store(out, (0,), add_integers(filled(0.5, 8), sums))


def test_pair_squares_match_numpy(rng):
    codes = rng.integers(-16_000, 16_000, (8, 2), np.int16)
    code, factor = np.array([[-9000, 123], [11_500, 700]], np.int16)
    out = np.zeros(8)
    _distances(codes.ravel(), code.view(np.int32)[0], factor.view(np.int32)[0], out)
    gaps = (codes.astype(np.int64) - code) * factor >> 16
    assert_array_equal(out, 7.5 + (gaps**2).sum(axis=1))
