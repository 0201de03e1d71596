"""What is particular to the ensemble, beyond the contract that every model keeps."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamclf.models.base import CORRECT, LEARN, NO_LABELS, PREDICT
from tests.models.ensemble.driver import (
    Trained,
    clusters,
    new_ensemble,
    run,
    saved_member,
    steps_of,
)


@pytest.fixture
def stream(rng):
    """More steps than the memory holds, of every action, over awkward columns."""
    table, labels = clusters(rng, 8000)
    extra = [np.arange(8000), rng.integers(4, size=8000) + labels, rng.integers(1 << 30, size=8000)]
    table = np.column_stack([table, *extra])
    table[rng.random(table.shape) < 0.3] = np.nan
    table[:3000, 3] = np.nan
    actions = rng.choice([PREDICT | LEARN] * 6 + [PREDICT, LEARN, CORRECT, 0], 8000)
    steps = steps_of(table, np.where(np.arange(8000) < 900, labels % 2, labels), 3, actions, (5, 6))
    steps.head["key"] = rng.integers(500, size=8000)
    steps.head["since_label"][5000:5100] = NO_LABELS
    return steps


def test_cuts_room_and_saving_change_no_bit_once_the_archive_is_full(stream, rng):
    expected = run(new_ensemble(7, 3), stream)
    choices, model, parts = stream.head["choice"].copy(), new_ensemble(7, 3), []
    for turn, (begin, end) in enumerate(pairwise([0, 1, 2, *np.sort(rng.choice(8000, 12)), 8000])):
        head = stream.head[begin:end].copy()
        head["origin"] = np.maximum(head["origin"] - begin, -1)
        head["classes"] += turn
        model.resize(7 + 3 * turn, 3 + turn)
        if turn % 3 == 0:
            state, model = deepcopy(model.state()), new_ensemble(7 + 3 * turn, 3 + turn)
            model.restore(state)
        parts.append(run(model, stream._replace(head=head))[:, :3])
        assert_array_equal(head["choice"], choices[begin:end])
    asked = stream.head["action"] & PREDICT > 0
    assert_array_equal(np.concatenate(parts)[asked], expected[asked])
    assert_allclose(expected[asked][5:].sum(axis=1), 1)


def test_a_label_straight_after_its_event_is_as_if_it_came_with_it(rng):
    table, labels = clusters(rng, 600)
    actions = np.tile([PREDICT, LEARN], 600)
    steps = steps_of(table.repeat(2, axis=0), labels.repeat(2), 3, actions)
    steps.head["origin"] = np.arange(1200) // 2 * 2
    assert_array_equal(run(new_ensemble(4, 3), steps)[::2], Trained(table, labels).proba)


def test_labels_that_were_never_predicted_teach_as_much(rng):
    table, labels = clusters(rng, 600)
    trained, model = Trained(table, labels), new_ensemble(4, 3)
    run(model, steps_of(table, labels, 3, LEARN))
    assert_array_equal(
        run(model, steps_of(table, 0, 3, PREDICT)), trained.ask(table, since_label=0)
    )


def test_an_event_without_values_gets_the_priors():
    trained = Trained(np.array([[1.0], [2.0], [3.0], [np.nan]]), np.array([0, 1, 1, 1]))
    assert not trained.proba[0].any()
    assert_allclose(trained.ask([[np.nan]]), [[0.25, 0.75]])


def test_corrections_move_the_counts_and_relabel_the_examples(rng):
    table, labels = clusters(rng, 1500, spread=0.05)
    trained = Trained(table, np.where(np.arange(1500) < 3, labels, labels % 2))
    steps = steps_of(table, labels, 3, np.where((labels == 2) & (np.arange(1500) > 2), CORRECT, 0))
    trained.model.resize(4, 3)
    trained.classes = 3
    run(trained.model, steps)
    counts = trained.model.state().parts["decision"].arrays["class_counts"]
    assert_array_equal(counts, np.bincount(labels))
    examples = saved_member(trained.model, "neighbors").arrays
    assert_array_equal(examples["labels"], labels[examples["keys"]])
    assert trained.score(*clusters(rng, 300, spread=0.05)) > 0.95


def test_what_is_forgotten_has_no_say(rng):
    table, labels = clusters(rng, 1500)
    trained = Trained(np.column_stack([table, labels]), labels, categorical=(4,))
    trained.model.forget([4], [2])
    asked = [trained.ask(np.column_stack([table, np.full(1500, code)])) for code in (0, 1)]
    assert_array_equal(*asked)
    assert not asked[0][:, 2].any()
    assert (asked[0].argmax(axis=1) == labels)[labels < 2].mean() > 0.9


@pytest.mark.parametrize("replicated", [False, True])
def test_a_shard_learns_nearly_as_much_from_other_shards_examples(replicated, rng):
    table, labels = clusters(rng, 8000, columns=3)
    table = np.column_stack([table, rng.normal(size=(8000, 5))])
    own = np.arange(8000) % 4 == 0
    steps = steps_of(table, labels, 3, np.where(own, PREDICT | LEARN, LEARN))
    steps.head["replicated"] = ~own & replicated
    run(new_ensemble(8, 3), steps)
    right = steps.head["choice"] == labels
    assert right[own].mean() > Trained(table, labels).right[own].mean() - 0.015
