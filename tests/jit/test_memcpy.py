import numpy as np

from streamclf.jit import kernel
from streamclf.jit.memcpy import copy_bytes


@kernel
def copy(target, at, source, begin, end):
    return copy_bytes(target, at, source, begin, end)


def test_it_copies_what_a_slice_would():
    rng = np.random.default_rng(0)
    source = rng.integers(0, 256, 100, np.uint8)
    for begin, end in [(0, 0), (100, 100), (0, 100), *np.sort(rng.integers(0, 101, (50, 2)))]:
        target, at = np.zeros(100, np.uint8), int(rng.integers(101 - (end - begin)))
        expected = target.copy()
        expected[at : at + end - begin] = source[begin:end]
        assert copy(target, at, source, int(begin), int(end)) == at + end - begin
        assert np.array_equal(target, expected)
