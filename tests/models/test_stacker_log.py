"""The log of a stacker, whose replays are checked against a stacker that got the right labels."""

import numpy as np
from numpy.testing import assert_allclose

from streamclf.models import stacker_log
from streamclf.models.base import CORRECT, Answers
from streamclf.models.ensemble.decision import Decider
from streamclf.models.ensemble.members.interface import ScreenedRun
from tests.models.ensemble.driver import steps_of
from tests.models.ensemble.test_decision import LOGITS


def run(decider, steps, logits):
    answers = Answers(np.zeros(logits.shape[:2]), logits)
    decider.run(steps.head, ScreenedRun(steps, steps, steps, None, None, answers))


def decider_after(labels, logits):
    decider = Decider(LOGITS)
    decider.resize(2)
    run(decider, steps_of(np.ones((len(labels), 1)), labels, 2), logits)
    return decider


def correct(decider, keys, labels, logits):
    steps = steps_of(np.ones((len(keys), 1)), labels[keys], 2, CORRECT)
    steps.head["key"], steps.head["previous"] = keys, 1 - labels[keys]
    run(decider, steps, logits[keys])


def examples(rng, count):
    labels = rng.integers(2, size=count)
    logits = np.zeros((count, 2, len(Decider(LOGITS).logit_names)), np.int16)
    logits[..., :2] = rng.normal(2 * np.eye(2)[labels, :, None], 1, (count, 2, 2)) * 1024
    return labels, logits


def test_a_replay_gives_what_the_right_labels_would_have(rng):
    labels, logits = examples(rng, 20_000)
    wrong = np.arange(8000, 20_000, 50)
    given = labels ^ np.isin(np.arange(20_000), wrong)
    decider, right = decider_after(given, logits), decider_after(labels, logits)
    assert not np.allclose(decider.arrays.statistics.noise, right.arrays.statistics.noise, rtol=0.2)
    correct(decider, wrong, labels, logits)
    assert_allclose(
        decider.field_stacker.arrays.weights, right.field_stacker.arrays.weights, atol=1e-3
    )
    assert_allclose(decider.arrays.statistics.noise, right.arrays.statistics.noise, atol=1e-4)
    assert_allclose(decider.arrays.knots["shift"], right.arrays.knots["shift"], atol=1e-2)
    assert_allclose(decider.arrays.statistics.recent, right.arrays.statistics.recent)


def test_a_replay_waits_while_the_budget_is_spent(rng):
    labels, logits = examples(rng, 2000)
    decider = decider_after(labels ^ (np.arange(2000) == 1000), logits)
    budget, before = decider.log.arrays.budget, decider.field_stacker.learned.copy()
    budget["debt"] = stacker_log._MOST_DEBT
    correct(decider, np.array([1000]), labels, logits)
    assert (decider.field_stacker.learned == before).all()
    assert budget["stale"]
    run(decider, steps_of(np.ones((2000, 1)), labels, 2), logits)
    assert not budget["stale"]
