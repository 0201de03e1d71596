import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from streamclf.jit import kernel
from streamclf.models.stacker import UNIT, adjust, judge, mix, new_stacker, standings


@kernel
def teach(stacker, evidence, known, labels, proba):
    for row in range(len(labels)):
        mix(stacker, 0, evidence[row], known, len(known), proba[row])
        adjust(stacker, 0, evidence[row], proba[row], len(known), labels[row])
        judge(stacker, evidence[row], known, len(known), labels[row])


def taught(stacker, evidence, labels, known=(1.0, 1.0, 1.0)):
    proba = np.zeros(evidence.shape[:2])
    teach(stacker, evidence, np.array(known), labels, proba)
    return proba


@pytest.fixture
def lessons(rng):
    """Members: one that is usually right, one that guesses, and one with no opinion."""
    labels = rng.integers(3, size=2000)
    evidence = rng.normal(0, UNIT, (2000, 3, 3)) * [1, 1, 0]
    evidence[np.arange(2000), labels, 0] += 2 * UNIT
    return evidence.astype(np.int16), labels


def test_it_is_adagrad_on_a_softmax(lessons):
    weight, energy, expected = np.full(3, 0.3), np.zeros(3), []
    for evidence, label in zip(lessons[0] / UNIT, lessons[1], strict=True):
        expected.append(softmax(evidence @ weight))
        gradient = (expected[-1] - np.eye(3)[label]) @ evidence
        energy = 0.99 * energy + gradient**2
        weight -= 0.1 * gradient / np.sqrt(energy + 0.5)
    stacker = new_stacker([0.3] * 3, 0.1, keep=0.99, damping=0.5)
    assert_allclose(taught(stacker, *lessons), expected, atol=1e-9)


def test_it_finds_the_member_to_trust(lessons):
    stacker = new_stacker([0.3] * 3, 0.1)
    taught(stacker, *lessons)
    good, guess, silent = standings(stacker, "abc").values()
    assert good == pytest.approx({"accuracy": 0.86, "weight": 2.0}, rel=0.15)
    assert guess == pytest.approx({"accuracy": 0.33, "weight": 0.0}, abs=0.15)
    assert silent == {"accuracy": None, "weight": 0.3}


def test_an_unknown_class_gets_nothing_and_teaches_nothing(lessons):
    stacker = new_stacker([0.3] * 3, 0.1)
    proba = taught(stacker, lessons[0], np.full(2000, 1), known=(1.0, 0.0, 1.0))
    assert not proba[:, 1].any()
    assert_allclose(proba.sum(axis=1), 1)
    assert (stacker.weight == 0.3).all()
