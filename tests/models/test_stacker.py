import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from streamclf.jit import kernel
from streamclf.models.stacker import (
    LOGIT_UNIT,
    Stacker,
    StackerWeight,
    combine,
    score_members,
    update_weights,
)


def new_stacker(members="abc", regimes="x", decay=0.999, damping=1e-3):
    columns = {name: at for at, name in enumerate(members)}
    weights = dict.fromkeys(members, StackerWeight(0.3, 0.1))
    return Stacker(columns, dict.fromkeys(regimes, weights), decay, damping)


@kernel
def teach(stacker, logits, known, labels, proba):
    for row in range(len(labels)):
        combine(stacker, 0, logits[row], known, len(known), proba[row])
        update_weights(stacker, 0, logits[row], proba[row], len(known), labels[row], 1.0)
        score_members(stacker, logits[row], known, len(known), labels[row])


def taught(stacker, logits, labels, known=(1.0, 1.0, 1.0)):
    proba = np.zeros(logits.shape[:2])
    teach(stacker.arrays, logits, np.array(known), labels, proba)
    return proba


@pytest.fixture
def examples(rng):
    """Members: one that is usually right, one that guesses, and one with no opinion."""
    labels = rng.integers(3, size=2000)
    logits = rng.normal(0, LOGIT_UNIT, (2000, 3, 3)) * [1, 1, 0]
    logits[np.arange(2000), labels, 0] += 2 * LOGIT_UNIT
    return logits.astype(np.int16), labels


def test_it_is_adagrad_on_a_softmax(examples):
    weight, squares, expected = np.full(3, 0.3), np.zeros(3), []
    for logits, label in zip(examples[0] / LOGIT_UNIT, examples[1], strict=True):
        expected.append(softmax(logits @ weight))
        gradient = (expected[-1] - np.eye(3)[label]) @ logits
        squares = 0.99 * squares + gradient**2
        weight -= 0.1 * gradient / np.sqrt(squares + 0.5)
    stacker = new_stacker(decay=0.99, damping=0.5)
    assert_allclose(taught(stacker, *examples), expected, atol=1e-9)


def test_it_finds_the_member_to_trust(examples):
    stacker = new_stacker()
    taught(stacker, *examples)
    good, guess, silent = stacker.report("x").values()
    assert good == pytest.approx({"accuracy": 0.86, "weight": 2.0}, rel=0.15)
    assert guess == pytest.approx({"accuracy": 0.33, "weight": 0.0}, abs=0.15)
    assert silent == {"accuracy": None, "weight": 0.3}


def test_an_unknown_class_gets_nothing_and_teaches_nothing(examples):
    stacker = new_stacker()
    proba = taught(stacker, examples[0], np.full(2000, 1), known=(1.0, 0.0, 1.0))
    assert not proba[:, 1].any()
    assert_allclose(proba.sum(axis=1), 1)
    assert (stacker.arrays.weights == 0.3).all()


def test_members_and_regimes_are_restored_by_name(examples):
    stacker, changed = new_stacker(), new_stacker("bda", regimes="yx")
    taught(stacker, *examples)
    changed.restore(stacker.state())
    a, b, _ = stacker.arrays.weights[0]
    assert changed.arrays.weights.tolist() == [[0.3, 0.3, 0.3], [b, 0, a]]
    assert changed.report("x")["a"]["accuracy"] == stacker.report("x")["a"]["accuracy"]
    assert changed.report("x")["d"]["accuracy"] is None
