import numpy as np
import pytest

from streamclf.models.explainable import strongest


@pytest.mark.parametrize("most", [1, 3, 10])
def test_the_strongest_weights_match_a_stable_sort(rng, most):
    owners = np.sort(rng.integers(0, 40, 300))
    weights = rng.integers(-3, 4, 300).astype(float)  # A coarse grid forces ties and zeros.
    expected = []
    for owner in range(40):
        own = np.flatnonzero((owners == owner) & (weights != 0))
        expected += sorted(own, key=lambda at: -abs(weights[at]))[:most]
    assert strongest(owners, weights, most).tolist() == expected
