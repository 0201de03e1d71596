"""What the members get to see, and which examples are predicted before they are learned."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamclf.models.base import LEARN, NO_LABELS, PREDICT, Answers
from streamclf.models.ensemble.screening import Screener
from tests.models.ensemble.driver import steps_of


def screened(steps, columns):
    screener, shape = Screener(), (len(steps.head), 2)
    screener.resize(columns)
    return screener.screen(steps, Answers(np.zeros(shape), np.ones((*shape, 5), np.int16)))[0]


def columns_of(steps, index):
    step = steps.head[index]
    return steps.values["column"][step["first"] : step["last"]].tolist()


def test_ids_are_hidden_unless_there_is_nothing_else(rng):
    table = np.column_stack([np.arange(103.0), rng.normal(size=103)])
    table[101, 1] = table[102] = np.nan
    run = screened(steps_of(table, 0, 2), 2)
    assert [columns_of(run.fields, at) for at in (0, 100, 101, 102)] == [[0, 1], [1], [0], []]
    assert [columns_of(run.paired, at) for at in (200, 201)] == [[1], [1, 0]]
    assert run.paired.head["action"][200:].tolist() == [PREDICT, LEARN, PREDICT, LEARN, 0, 0]


def test_a_time_beyond_all_those_learned_is_hidden_once_labels_stop(rng):
    table = np.column_stack([1.7e9 + 1e6 * rng.random(102), rng.normal(size=102)])
    table[100:, 0] = 1.8e9
    steps = steps_of(table, 0, 2, np.where(np.arange(102) < 100, LEARN, PREDICT))
    steps.head["since_label"][100:] = 5, NO_LABELS
    run = screened(steps, 2)
    assert [columns_of(run.fields, at) for at in (100, 101)] == [[0, 1], [1]]


@pytest.mark.parametrize("replicated", [False, True])
def test_the_work_for_each_example_matches_a_slow_reference(replicated, rng):
    own = (rng.random(6000) < 0.005) & (np.arange(6000) < 4000)
    steps = steps_of(rng.normal(size=(6000, 1)), 0, 2, np.where(own, PREDICT | LEARN, LEARN))
    steps.head["replicated"] = ~own & replicated
    credit, expected = 0, []
    for labels, is_own in enumerate(own, 1):
        if is_own:
            credit, work = credit + 64, "predict"
        elif credit == 0:
            credit, work = 15 * (replicated and labels > 1000), "predict"
        else:
            credit, work = credit - 1, "search" if credit > 16 else "store"
        expected.append(work)

    run = screened(steps, 1)
    predicted, searched = run.fields.head["action"] & PREDICT > 0, run.fields.head["origin"] >= 0
    assert np.select([predicted, searched], ["predict", "search"], "store").tolist() == expected
    assert predicted[-800:].mean() == (1 / 16 if replicated else 1)
    assert_array_equal(run.answers.logits.any(axis=(1, 2)), ~predicted)
