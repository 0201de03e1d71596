"""The default model on the kinds of data that trip stream learners up."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamclf.models.base import NO_LABELS
from tests.models.ensemble.driver import Trained, clusters

ROWS = 3000


def beside(table, *columns):
    return np.column_stack([table, *columns])


SPOILERS = {
    "noise": lambda table, rng: beside(table, rng.normal(size=(ROWS, 10))),
    "row numbers": lambda table, rng: beside(table, np.arange(ROWS)),
    "numeric ids": lambda table, rng: beside(table, rng.integers(1 << 40, size=ROWS)),
    "timestamps": lambda table, rng: beside(table, 1.7e12 + rng.integers(999, size=ROWS).cumsum()),
    "constants": lambda table, rng: beside(table, np.ones((ROWS, 5))),
    "outliers": lambda table, rng: np.where(rng.random(table.shape) < 0.005, 1e30, table),
    "an outlier first": lambda table, rng: np.vstack([np.full(4, -1e30), table[1:]]),
    "heavy tails": lambda table, rng: np.exp(10 * table),
    "units": lambda table, rng: table * [1e-20, 1e20, -1, 1e3] + [0, 0, 0, 1.7e12],
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_it_is_not_hurt_by(spoiler, rng):
    table, labels = clusters(rng, ROWS)
    spoiled = Trained(SPOILERS[spoiler](table, rng), labels)
    assert spoiled.accuracy > Trained(table, labels).accuracy - 0.02


def test_a_flood_of_string_ids_does_not_crowd_out_real_categories(rng):
    real = rng.integers(200, size=30_000)
    trained = Trained(beside(real, np.arange(30_000)).astype(float), real % 2, categorical=(0, 1))
    assert trained.right[5000:].mean() > 0.995


@pytest.mark.parametrize("rows", [150, 15_000])
@pytest.mark.parametrize("clock", ["none", "row numbers", "timestamps"])
def test_a_file_sorted_by_class_gives_a_usable_model(rows, clock, rng):
    def stamped(table):
        ticks = np.arange(len(table), dtype=float)
        stamps = {"none": ticks * np.nan, "row numbers": ticks, "timestamps": 1.7e9 + ticks**1.1}
        return beside(table, stamps[clock])

    (table, labels), (unseen, truth) = clusters(rng, rows), clusters(rng, 500)
    order = labels.argsort(kind="stable")
    trained = Trained(stamped(table[order]), labels[order])
    shuffled = Trained(table, labels).score(unseen, truth)
    for since_label in 0, NO_LABELS:
        assert trained.score(stamped(unseen), truth, since_label) > shuffled - 0.04


@pytest.mark.parametrize("clock", ["row numbers", "minutes", "irregular times"])
def test_a_sorted_file_with_a_clock_is_usable_once_shuffled(clock, rng):
    (table, labels), (unseen, truth) = clusters(rng, ROWS), clusters(rng, 500)
    ticks = {
        "row numbers": np.arange(ROWS + 500) % ROWS,
        "minutes": 1.7e12 + 60_000 * (np.arange(ROWS + 500) % ROWS),
        "irregular times": 1.7e9 + rng.exponential(60, ROWS + 500).cumsum(),
    }[clock]
    trained = Trained(beside(table, ticks[labels.argsort(kind="stable").argsort()]), labels)
    plain = Trained(table, labels).score(unseen, truth)
    assert trained.score(beside(unseen, ticks[ROWS:]), truth) > plain - 0.04


@pytest.mark.parametrize("width", [3, 100, 5000, 10**6])
def test_an_ordinary_whole_number_is_not_taken_for_an_id(width, rng):
    table = beside(rng.integers(width, size=ROWS) * 50, rng.normal(size=ROWS))
    assert Trained(table, (table[:, 0] >= 25 * width).astype(int)).accuracy > 0.98


def test_a_counter_is_used_if_there_is_nothing_else():
    trained = Trained(np.arange(100.0)[:, None], np.arange(100) // 50)
    assert trained.score([[10], [40], [60], [90]], [0, 0, 1, 1]) == 1


def test_long_memory_decides_once_labels_stop_but_not_in_a_short_gap(rng):
    table = rng.normal(size=(ROWS, 3))
    labels = np.arange(ROWS) // 100 % 2
    table[:, 0] += 1.5 * labels
    trained, first_class = Trained(table, labels), rng.normal(size=(300, 3))
    assert trained.score(first_class, 0, since_label=20) < 0.5
    assert trained.score(first_class, 0, since_label=200) > 0.65


def test_a_rare_class_outlasts_the_window(rng):
    labels = ((np.arange(20_000) % 100 == 0) & (np.arange(20_000) < 4000)).astype(int)
    trained = Trained(rng.normal(size=(20_000, 4)) + 3 * labels[:, None], labels)
    for since_label in 0, NO_LABELS:
        assert trained.score(rng.normal(3, 1, (200, 4)), 1, since_label) > 0.8


def test_it_follows_a_change_in_which_fields_matter(rng):
    table = rng.random((13_000, 6))
    pair = np.where(np.arange(13_000)[:, None] < 10_000, table[:, :2], table[:, 2:4])
    trained = Trained(table, (pair * 3).astype(int).sum(axis=1) % 2)
    assert trained.right[9000:10_000].mean() > 0.93
    assert trained.right[12_000:].mean() > 0.9


def test_it_follows_fast_drift(rng):
    labels = rng.integers(3, size=ROWS)
    table = rng.normal(labels + np.arange(ROWS) / 50, 0.1)[:, None] % 7
    assert Trained(table, labels).accuracy > 0.93


def test_a_field_and_a_class_may_appear_late(rng):
    labels = np.concatenate([rng.integers(2, size=2000), rng.integers(3, size=500)])
    late = np.where(np.arange(2500) < 2000, np.nan, rng.normal(labels, 0.1))
    assert Trained(beside(rng.normal(size=2500), late), labels).right[2200:].mean() > 0.95


@pytest.mark.parametrize("flipped", [0, 0.15])
def test_probabilities_are_calibrated(flipped, rng):
    table, labels = clusters(rng, 8000, spread=0.15)
    trained = Trained(table, np.where(rng.random(8000) < flipped, (labels + 1) % 3, labels))
    confidence = trained.proba.max(axis=1)
    gaps = np.bincount((confidence * 10).astype(int), confidence - trained.right)
    assert np.abs(gaps).sum() / 8000 < 0.03


def test_one_example_of_each_class_is_enough():
    trained = Trained(np.array([[1.0], [5.0]]), np.array([0, 1]))
    assert trained.score([[-1e30], [1.1], [4.9], [1e30]], [0, 0, 1, 1]) == 1


def test_a_flag_that_separates_perfectly_is_believed():
    labels = np.arange(20) % 3 // 2
    proba = Trained(beside(labels, np.full(20, 7.0)), labels).ask([[0, 7], [1, 7]])
    assert_allclose(proba, np.eye(2), atol=0.1)


def test_an_old_exact_match_does_not_outvote_newer_ones():
    table = np.array([[0.0], [9.0], *[[0.0]] * 20])
    trained = Trained(table, np.array([0, 0, *[1] * 20]))
    assert trained.ask([[0.0]])[0, 1] > 0.8


def test_a_missing_number_is_not_zero(rng):
    labels = rng.integers(2, size=300)
    trained = Trained(beside(100.0 * labels, rng.normal(labels, 0.2)), labels)
    assert trained.score([[np.nan, 1.0]], 1) == 1


def test_a_tiny_table_that_fooled_every_member_is_still_believed():
    table, labels = np.arange(10.0)[:, None] ** 1.1, np.arange(10) % 2
    assert Trained(table, labels).score(table, labels, since_label=0) >= 0.8
