"""The trees: their sample, their kernels against slow references, and the schedule of fits."""

import threading
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from streamclf.config import Config
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.members.trees import boosting, member, training_sample
from streamclf.models.ensemble.members.trees.category_statistics import category_statistics
from streamclf.models.ensemble.members.trees.forest import (
    ABSENT_INPUT,
    DIFFERENCES,
    INPUTS_PER_COLUMN,
    first_input,
)
from streamclf.models.ensemble.members.trees.member import FIRST_FIT, TreesMember
from streamclf.models.ensemble.members.trees.training_sample import KEPT_EXAMPLES, held
from streamclf.models.erased import Erased
from streamclf.models.stacker import LOGIT_UNIT
from tests.models.ensemble.driver import new_ensemble, run, steps_of

FIRST_ADOPTION = FIRST_FIT + 64
NOTHING = np.zeros(0, np.int64)


class Trees:
    """Drives the member alone. An example's key is its number."""

    def __init__(self, columns, classes=2, categorical=()):
        self.size, self.categorical, self.count = (columns, classes), categorical, 0
        self.member = TreesMember(Config(), first_column=0)
        self.member.resize(*self.size)

    def take(self, table, labels, action, **fields):
        steps = steps_of(np.array(table, float), labels, self.size[1], action, self.categorical)
        for name, values in fields.items():
            steps.head[name] = values
        logits = np.zeros((len(table), self.size[1], 1), np.int16)
        self.member.run(SimpleNamespace(fields=steps, answers=SimpleNamespace(logits=logits)))
        return logits[..., 0] / LOGIT_UNIT

    def stream(self, table, labels, action=PREDICT | LEARN, **fields):
        self.count += len(table)
        keys = np.arange(self.count - len(table), self.count)
        return self.take(table, labels, action, key=keys, **fields)

    def ask(self, table):
        return self.take(table, 0, PREDICT)

    def reopen(self):
        state, self.member = deepcopy(self.member.state()), TreesMember(Config(), first_column=0)
        self.member.resize(*self.size)
        self.member.restore(state)

    @property
    def examples(self):
        return held(self.member.sample).examples


def awkward(rng, rows):
    """Draw two numbers that move together, a category and some gaps, in three classes."""
    before = rng.normal(500, 100, rows)
    table = np.column_stack([before, before + rng.normal(0, 3, rows), rng.integers(6, size=rows)])
    labels = np.where(table[:, 2] % 3 == 0, 2, table[:, 1] > table[:, 0])
    table[rng.random(table.shape) < 0.01] = np.nan
    return table, labels


@pytest.fixture(scope="module")
def trained():
    trees = Trees(3, 3, categorical=[2])
    table, labels = awkward(np.random.default_rng(0), 900)
    return trees, table, labels, trees.stream(table, labels)


@pytest.fixture
def copy(trained):
    trees = Trees(3, 3, categorical=[2])
    trees.member, trees.count = trained[0].member, trained[0].count
    trees.reopen()
    return trees


def slow_scores(forest, row, codes):
    inputs = np.full(first_input(len(row)), ABSENT_INPUT)
    for column in np.flatnonzero(~np.isnan(row)):
        if column in codes:
            places = {code: at for at, code in enumerate(forest.categories)}
            statistics = forest.statistics[places.get(row[column] + codes[column], -1)]
            inputs[first_input(column) :][:INPUTS_PER_COLUMN] = statistics
        else:
            inputs[first_input(column)] = row[column]
    inputs[:DIFFERENCES] = [inputs[a] - inputs[b] if a else 0 for a, b in forest.pairs]
    total = 0
    for tree, scores in zip(forest.nodes, forest.scores, strict=True):
        at = 0
        while tree[at].child != at:
            at = tree[at].child + (inputs[tree[at].input] > tree[at].threshold)
        total += scores[at]
    return forest.priors + total[forest.outputs]


def test_the_logits_match_a_slow_walk(trained, rng):
    trees, table = trained[0], awkward(rng, 30)[0]
    table[:3], table[3, 2] = np.where(np.eye(3), np.nan, table[:3]), 77
    scores = np.array([slow_scores(trees.member.forest, row, {2: 3 * 2.0**32}) for row in table])
    expected = np.maximum(scores - scores.max(axis=1, keepdims=True) + 10, 0)
    assert_allclose(trees.ask(table), expected, atol=2e-3)


def test_leaves_take_a_newton_step(rng):
    reached, targets = rng.integers(3, size=50).astype(np.uint8), rng.integers(4, size=50)
    weights, before = rng.random(50, np.float32), softmax(rng.normal(size=(50, 4)), axis=1)
    proba = np.pad(before, [(0, 0), (0, 4)]).astype(np.float32)
    sums, scores = np.ones((3, boosting.NODES, 8), "f4"), np.zeros((boosting.NODES, 4), "f4")
    members = (reached == np.arange(3)[:, None]) * weights
    fitting = boosting._Fitting(targets, weights, proba)
    boosting._score_trees(fitting, reached[None], sums, scores[None], 0.4)
    curvatures = members @ (before * (1 - before)) + boosting.DAMPING
    expected = 0.4 * 0.75 * (members @ (np.eye(4)[targets] - before)) / curvatures
    assert_allclose(scores[:3], expected, atol=1e-6)
    assert_allclose(proba[:, :4], softmax(np.log(before) + expected[reached], axis=1), atol=1e-6)


def test_it_finds_a_difference_and_a_category(trained, rng):
    table, labels = awkward(rng, 500)
    assert (trained[0].ask(table).argmax(axis=1) == labels).mean() > 0.95


def test_it_has_no_opinion_before_the_first_fit_is_adopted(trained):
    assert np.flatnonzero(trained[3].any(axis=1))[0] == FIRST_ADOPTION


def test_cuts_and_saves_in_mid_fit_change_no_bit(rng):
    table, labels = awkward(rng, 620)
    wrong = np.arange(0, 250, 50)

    def answers(cuts, reopens):
        trees, parts = Trees(3, 3, categorical=[2]), []
        for rows in np.split(np.arange(620), cuts):
            parts.append(trees.stream(table[rows], labels[rows]))
            if rows[-1] == 279:
                trees.take(table[wrong], (labels[wrong] + 1) % 3, CORRECT, key=wrong)
            if reopens:
                trees.reopen()
        return np.concatenate(parts)

    assert_array_equal(answers([256, 280, 319, 320, 400], True), answers([280], False))


def test_predictions_and_saves_do_not_wait_for_a_fit(rng, monkeypatch):
    may_end, trees = threading.Event(), Trees(3, 3, categorical=[2])

    def slow_fit(*arguments):
        assert may_end.wait(30)
        return boosting.fit_forest(*arguments)

    monkeypatch.setattr(member, "fit_forest", slow_fit)
    trees.stream(*awkward(rng, FIRST_ADOPTION - 1))
    trees.reopen()
    assert not trees.ask(awkward(rng, 50)[0]).any()
    may_end.set()
    assert trees.stream(*awkward(rng, 2))[1].any()


def test_fits_that_buy_nothing_are_skipped_until_the_stream_changes(rng, monkeypatch):
    monkeypatch.setattr(member, "_gap_after", lambda examples: 1000)
    table = rng.integers(2, size=(22_000, 1)).astype(float)
    trees, reopened = Trees(1), Trees(1)
    for rows in np.split(table[:20_000], 8):
        assert_array_equal(trees.stream(rows, rows[:, 0]), reopened.stream(rows, rows[:, 0]))
        reopened.reopen()
    assert trees.member.schedule["fits"] == 5
    trees.stream(table[20_000:], 1 - table[20_000:, 0])
    assert trees.member.schedule["fits"] == 7


def test_among_hundreds_of_columns_it_finds_those_that_matter(rng):
    table = rng.normal(size=(1300, 300))
    labels = (abs(table[:, 170]) > 0.7) & (table[:, 290] > -0.5)
    logits = Trees(300).stream(table, labels)
    assert (logits.argmax(axis=1) == labels)[-300:].mean() > 0.97


def test_category_statistics_match_a_slow_count(rng):
    """The first column has few categories, so its examples get their final statistics."""
    table = np.column_stack([rng.integers(2, size=200), rng.integers(2, 40, size=200)])
    targets, rows = rng.integers(3, size=200), np.arange(400) // 2
    found = category_statistics(table.ravel() * 1.0, np.arange(400) % 2, rows, targets, 2)
    for at, (row, value) in enumerate(zip(rows, table.ravel(), strict=True)):
        periods = max(row * 16 // 200 - 3, 0) if at % 2 else 16
        seen = targets[(table[:, at % 2] == value) & (np.arange(200) * 16 // 200 < periods)]
        shares = [((seen == t).sum() + 4 * (targets == t).mean()) / (len(seen) + 4) for t in (0, 1)]
        assert_allclose(found.inputs[:, at], [len(seen) * 16 / max(periods, 1), *shares])


def test_a_rare_class_is_kept_and_not_overrated(rng, monkeypatch):
    monkeypatch.setattr(member, "_gap_after", lambda examples: 1 << 16)
    table = rng.random((100_000, 1))
    labels = rng.random(len(table)) < np.where(table[:, 0] > 0.9, 0.04, 0.002)
    trees = Trees(1)
    trees.stream(table, labels, LEARN)
    examples = trees.examples
    assert len(examples) < 1.5 * KEPT_EXAMPLES
    assert examples["label"].sum() > 0.98 * labels.sum()
    assert_array_equal(examples["key"][-8000:], np.arange(92_000, 100_000))
    assert examples["stands_for"].sum() == pytest.approx(len(table), rel=0.03)
    proba = softmax(trees.ask(table[:20_000]), axis=1)[:, 1]
    assert proba[table[:20_000, 0] > 0.9].mean() == pytest.approx(0.04, rel=0.2)


def test_the_sample_of_a_wide_balanced_stream_is_a_short_window(rng, monkeypatch):
    monkeypatch.setattr(member, "_gap_after", lambda examples: 1 << 30)
    trees = Trees(400)
    trees.member.schedule["due"] = 1 << 30
    trees.stream(rng.random((7000, 400)), np.arange(7000) % 2, LEARN)
    assert 400 * len(trees.examples) < 1.5 * training_sample.KEPT_VALUES
    assert trees.examples["key"][0] > 7000 - 1.01 * len(trees.examples)


def test_a_category_is_not_trusted_for_what_it_did_only_at_the_time(rng):
    """Each card lives for twenty events, all of one class, so its record foretells nothing."""
    cards = np.arange(1500) // 20
    labels = rng.integers(2, size=75)[cards]
    trees = Trees(1, categorical=[0])
    trees.stream(cards[:, None], labels, LEARN)
    assert softmax(trees.ask(np.arange(75)[:, None]), axis=1).max() < 0.8


def test_it_is_unsure_without_a_value_that_it_has_always_had(rng):
    trees, table = Trees(2), rng.normal(size=(400, 2))
    trees.stream(table, table[:, 0] > 0)
    leads = np.ptp(trees.ask([[-2, 0], [np.nan, 0]]), axis=1)
    assert leads[1] < leads[0] / 5


def test_weights_count(rng):
    trees, labels = Trees(1), np.arange(400) % 2
    trees.stream(rng.random((400, 1)), labels, LEARN, weight=np.where(labels, 1.8, 0.2))
    proba = softmax(trees.ask(rng.random((200, 1))), axis=1)
    assert proba[:, 1].mean() == pytest.approx(0.9, abs=0.05)


def test_corrections_silence_the_forest_until_it_is_fitted_again(trained, copy, rng):
    _, table, labels, _ = trained
    relabelled = np.flatnonzero(labels == 2)
    copy.take(table[relabelled], 0, CORRECT, key=relabelled)
    assert not copy.ask(table).any()
    more, classes = awkward(rng, 250)
    copy.stream(more, classes % 2)
    assert (copy.ask(table[relabelled]).argmax(axis=1) == 0).mean() > 0.95


def test_a_correction_brings_back_an_example_that_was_dropped(copy):
    copy.take([[1.0, 2.0, 3.0]], 1, CORRECT, key=123_456)
    assert copy.examples[["key", "label"]][-1].item() == (123_456, 1)


def test_a_class_that_is_newer_than_the_forest_is_not_ruled_out(copy, trained):
    copy.size = 3, 4
    copy.member.resize(*copy.size)
    copy.stream(trained[1][:15], 3)
    logits = copy.ask(trained[1][:15])
    assert (logits.max(axis=1) - logits[:, 3] < 2.5).all()


def test_what_is_forgotten_has_no_say_and_is_not_saved(copy, trained, rng):
    table = trained[1][:50]
    copy.member.forget(np.array([1]), np.array([2]))
    assert_array_equal(copy.ask(table), copy.ask(table * [1, -3, 1]))
    sample = held(copy.member.sample)
    assert 1 not in sample.columns
    assert 2 not in sample.examples["label"]
    copy.reopen()
    more, labels = awkward(rng, 300)
    assert copy.stream(more, labels % 2).any()


def test_erased_examples_leave_the_sample_and_their_category_the_forest(copy, trained):
    code = 4 + 3 * 2.0**32
    copy.member.erase(Erased(np.array([0], np.uint64), [[(2, code)]]))
    assert_array_equal(copy.examples["key"], np.flatnonzero(trained[1][1:, 2] != 4) + 1)
    saved = (array for part in copy.member.state().walk() for array in part.arrays.values())
    assert not any(code in array for array in saved if array.dtype == np.float64)


@pytest.mark.parametrize(("scale", "classes"), [(0.0, 2), (1e30, 2), (1.0, 1), (1.0, 100)], ids=str)
def test_odd_streams_can_be_fitted(scale, classes, rng):
    trees = Trees(2, classes)
    logits = trees.stream(scale * rng.uniform(-1, 1, (330, 2)), np.arange(330) % classes)
    assert logits[-1].any() == (classes > 1)


def test_a_fit_can_lose_all_its_columns_and_classes(rng):
    trees = Trees(1)
    for columns, classes in (np.array([0]), NOTHING), (NOTHING, np.array([0, 1])):
        while not trees.member.schedule["fitting"]:
            trees.stream(rng.random((8, 1)), np.arange(8) % 2)
        trees.member.forget(columns, classes)
        trees.stream(rng.random((64, 1)), np.arange(64) % 2)
    assert trees.member.schedule["fits"] == 2


@pytest.mark.parametrize(("array", "field"), [("nodes", "child"), ("nodes", "input")])
def test_a_tree_that_points_out_of_range_is_refused(array, field, copy):
    getattr(copy.member.forest, array)[field][0, 0] = 9999
    with pytest.raises(ValueError, match="range"):
        copy.reopen()


def test_a_model_saved_without_trees_gains_them(rng):
    table, labels = awkward(rng, 2200)
    old, new = new_ensemble(3, 3), new_ensemble(3, 3)
    run(old, steps_of(table[:200], labels[:200], 3, categorical=[2]))
    state = old.state()
    del state.parts["members"].parts["trees"]
    stacker = state.parts["decision"].parts["fields"]
    stacker.parameters["members"][stacker.parameters["members"].index("trees")] = "gone"
    new.restore(state)
    assert new.report()["members"]["trees"]["weight"] == 0
    run(new, steps_of(table[200:], labels[200:], 3, categorical=[2]))
    assert new.report()["members"]["trees"]["weight"] > 0.3
