import numpy as np
import pytest

from streamclf.jit import kernel
from streamclf.join.packed_logits import pack, packed_words, row_words, unpack


@kernel
def round_trip(rows, packed, again):
    end = pack(packed, rows)
    unpack(again, len(rows), packed[:end])
    return end, packed_words(packed, len(rows), rows.shape[1])


@pytest.mark.parametrize("width", [0, 1, 16, 31, 33])
@pytest.mark.parametrize("filled", [0, 0.3, 1])
def test_only_the_logits_that_are_not_zero_take_room(rng, width, filled):
    rows = rng.integers(-(2**15), 2**15, (5, width), np.int16) * (rng.random((5, width)) < filled)
    packed, again = np.empty(5 * row_words(width), np.int16), np.ones((7, width), np.int16)
    expected = np.count_nonzero(rows) + 5 * len(range(0, width, 16))
    assert round_trip(rows, packed, again) == (expected, expected)
    assert again.tolist() == rows.tolist() + [[0] * width] * 2
