import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from streamclf.jit import kernel
from streamclf.models.ensemble import calibration


@kernel
def correct_and_learn(knots, proba, labels):
    for row in range(len(labels)):
        confidence = proba[row, 0]
        calibration.calibrate(knots, 0, proba.shape[1], proba[row])
        calibration.update_calibration(knots, confidence, labels[row] == 0, 1.0)


@pytest.mark.parametrize("boldness", [0.5, 2.0])
def test_calibration_finds_the_true_probability_and_keeps_the_choice(boldness, rng):
    log_odds = rng.uniform(0, 3, 20_000)
    labels = (rng.random(20_000) > expit(log_odds)).astype(int)
    proba = expit(np.outer(boldness * log_odds, [1, -1]))
    knots = np.zeros(calibration.CALIBRATION_KNOTS, calibration.CALIBRATION_KNOT)
    correct_and_learn(knots, proba, labels)
    assert np.abs(proba[:, 0] - expit(log_odds))[10_000:].mean() < 0.02
    assert (proba[:, 0] > proba[:, 1]).all()
    assert_allclose(proba.sum(axis=1), 1)
