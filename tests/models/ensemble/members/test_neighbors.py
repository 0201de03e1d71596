"""The neighbour member's kernels against slow and obvious versions of them."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from streamclf.config import Config
from streamclf.jit import kernel
from streamclf.jit.simd_int16 import KEY_OFFSET
from streamclf.models.base import PREDICT, Answers
from streamclf.models.ensemble.members.encoded_values import (
    CODE_RANGE,
    ENCODED_VALUE,
    NUMBER,
    UNKNOWN_CATEGORY,
)
from streamclf.models.ensemble.members.interface import ScreenedRun
from streamclf.models.ensemble.members.neighbors import horizon_search as search
from streamclf.models.ensemble.members.neighbors import quantiles
from streamclf.models.ensemble.members.neighbors.example_memory import (
    ARCHIVE,
    BLOCK,
    MISSING,
    SLOTS,
    WINDOW,
)
from streamclf.models.ensemble.members.neighbors.feature_weights import FEATURE_WEIGHT
from streamclf.models.ensemble.members.neighbors.member import NeighborsMember
from tests.models.ensemble.driver import clusters, steps_of


def new_member(columns, classes):
    member = NeighborsMember(Config(), first_column=0)
    member.resize(columns, classes)
    return member


def take(member, steps):
    shape = len(steps.head), steps.head["classes"].max()
    answers = Answers(np.zeros(shape), np.zeros((*shape, len(member.logits)), np.int16))
    encoded = np.zeros(len(steps.values), ENCODED_VALUE)
    run = ScreenedRun(steps, steps, steps, encoded, steps.values.copy(), answers)
    member.run(run)
    return run


def trained_member(table, labels, categorical=()):
    member = new_member(table.shape[1], labels.max() + 1)
    take(member, steps_of(table, labels, labels.max() + 1, categorical=categorical))
    return member


@kernel
def look(codes, event, weights, scratch, newest, ageing):
    search.measure_distances(codes, event, weights, scratch)
    search.rank_nearest(scratch, newest, ageing, 0)


@kernel
def fit_and_encode(transform, sample, values, codes):
    quantiles.refit(transform[0], sample, len(sample))
    for at in range(len(values)):
        codes[at] = quantiles.quantile_code(transform[0], values[at])


def codes_of(sample, values):
    codes = np.zeros(len(values), np.int64)
    fit_and_encode(np.zeros(1, quantiles.QUANTILE_TRANSFORM), sample.copy(), values, codes)
    return codes


@pytest.mark.parametrize("columns", [1, 7, 300])
def test_the_search_matches_a_sort_of_exact_distances(columns, rng):
    stored = rng.integers(-2 * CODE_RANGE, 2 * CODE_RANGE, (SLOTS, columns))
    event = np.zeros(columns, ENCODED_VALUE)
    event["column"], event["code"] = np.arange(columns), stored[5]
    event["kind"][1:] = rng.integers(3, size=columns - 1)
    stored[rng.random(stored.shape) < 0.3] = MISSING
    stored = np.where(rng.random(stored.shape) < 0.2, event["code"], stored)
    weights = np.zeros(columns, FEATURE_WEIGHT)
    weights["weight"] = rng.lognormal(size=columns)
    codes = stored.reshape(-1, BLOCK, columns).transpose(0, 2, 1).astype(np.int16, order="C")
    scratch, newest = search.new_search_buffers(columns, 2), ARCHIVE + 700
    look(codes, event, weights, scratch, newest, 3.0)

    gaps = np.abs(stored - event["code"]) * np.where(event["kind"] == NUMBER, 1, 1 << 16)
    counted = weights["weight"] * (event["kind"] != UNKNOWN_CATEGORY) * scratch.units["per_code"]
    distances = scratch.distances[:SLOTS].astype(np.int64)
    assert_allclose(distances, np.minimum(gaps, search.LARGEST_GAP) @ counted, atol=1.2 * columns)

    window = np.roll(distances[ARCHIVE:], ARCHIVE - newest)
    aged = window + np.arange(WINDOW) * int(3.0 * scratch.units["per_code"][0] * 256) // 256
    seen = [
        *(aged[:size] for size in search.HORIZONS),
        np.concatenate([window, distances[:ARCHIVE]]),
    ]
    for found, candidates in zip(scratch.nearest, seen, strict=True):
        order = np.argsort(candidates, kind="stable")
        _, first_in_bucket = np.unique(order % search.BUCKETS, return_index=True)
        assert_array_equal(found % SLOTS, order[np.sort(first_in_bucket)])


@pytest.mark.parametrize("distinct", [2, 5, 400])
def test_codes_are_half_rank_and_half_value(distinct, rng):
    sample = rng.choice(rng.lognormal(size=distinct), 512)
    knots = np.unique(sample)
    if len(knots) > quantiles.KNOTS:
        knots = knots[
            ((np.arange(quantiles.KNOTS) + 0.5) * len(knots) / quantiles.KNOTS).astype(int)
        ]
    heights = np.linspace(0, 1, len(knots)) + (knots - knots[0]) / np.ptp(knots) - 1
    values = rng.uniform(knots[0], knots[-1], 200)
    assert_allclose(
        codes_of(sample, values), CODE_RANGE * np.interp(values, knots, heights), atol=1
    )


@pytest.mark.parametrize("unit", [5e-324, 1e-20, 1.0, 1e27])
def test_codes_rise_and_stay_in_range_whatever_the_value(unit, rng):
    values = np.sort([-1e30, 1e30, *rng.standard_cauchy(200) * 50 * unit])
    codes = codes_of(rng.integers(-50, 50, 300) * unit, values)
    assert (np.diff(codes) >= 0).all()
    assert -2 * CODE_RANGE <= codes[0] < -CODE_RANGE < CODE_RANGE < codes[-1] <= 2 * CODE_RANGE


def test_the_memory_keeps_the_newest_and_the_rare(rng):
    table, _ = clusters(rng, 12_000)
    table[rng.random(table.shape) < 0.2] = np.nan
    table[:, 0] = rng.normal(np.linspace(0, 30, len(table)))  # Its transform has to move.
    labels = np.where(np.arange(len(table)) % 100 == 0, 2, rng.integers(2, size=len(table)))
    member = trained_member(table, labels)
    memory, rows = member.memory, member.memory.keys.astype(int)
    assert sorted(rows[ARCHIVE:]) == list(range(len(table) - WINDOW, len(table)))
    assert set(np.flatnonzero(labels == 2)) <= set(rows)
    assert_array_equal(memory.labels, labels[rows])
    assert_array_equal(memory.values, table[rows])
    assert_array_equal(memory.classes["learned"], np.bincount(labels))
    held = memory.classes["windowed"] + memory.classes["archived"]
    assert_array_equal(held, np.bincount(labels[rows]))
    codes = memory.codes.transpose(0, 2, 1).reshape(SLOTS, -1)
    assert_array_equal(codes == MISSING, np.isnan(table[rows]))
    assert (np.diff(codes[table[rows, 0].argsort(), 0]) >= 0).all()


def test_restoring_rebuilds_the_codes_and_the_class_counts(rng):
    table, labels = clusters(rng, 5000)
    table[:, 3] = rng.integers(9, size=len(table))
    table[rng.random(table.shape) < 0.2] = np.nan
    member, restored = trained_member(table, labels, categorical=(3,)), new_member(4, 3)
    restored.restore(member.state())
    assert_array_equal(restored.memory.codes, member.memory.codes)
    assert_array_equal(restored.memory.classes, member.memory.classes)


def test_feature_weights_draw_hits_in_and_push_misses_out(rng):
    table = rng.random((360, 3))
    labels = (table[:, 0] + rng.normal(0, 0.3, 360) > 0.5).astype(int)
    member, moves = trained_member(table[:300], labels[:300]), 0
    for row, label in zip(table[300:, None], labels[300:], strict=True):
        memory, before = deepcopy(member.memory), member.weights.fields.copy()
        event = take(member, steps_of(row, 0, 2, PREDICT)).encoded["code"].astype(int)
        keys, unit = member.search.nearest[2].astype(int), member.search.units["per_code"][0]
        slots = ARCHIVE + (keys % SLOTS - memory.position["stored"][0]) % WINDOW
        distances = (keys - KEY_OFFSET) // SLOTS
        codes = memory.codes[slots // BLOCK, :, slots % BLOCK]
        gaps = np.minimum(np.abs(codes - event), search.LARGEST_GAP)
        hits, misses = (np.flatnonzero(memory.labels[slots] == c)[:5] for c in (label, 1 - label))
        to_hits, to_misses = 1 + distances[hits].sum(), 1 + distances[misses].sum()
        near, far = to_hits * len(misses), to_misses * len(hits)
        margin, expected = (far - near) / (far + near), before["log"]
        take(member, steps_of(row, label, 2))
        if len(hits) and len(misses) and margin < 0.8:
            rate = 0.025 + 0.2 / np.sqrt(1 + member.weights.progress["updates"][0] / 100)
            pull = gaps[misses].sum(axis=0) / to_misses - gaps[hits].sum(axis=0) / to_hits
            pull *= rate * unit * np.sqrt(3) * expit(-4 * margin)
            pull *= before["weight"] ** 0.75 * before["weight"].mean() ** 0.25
            expected, moves = (1 - 3e-5) * expected + pull.clip(-0.25, 0.25), moves + 1
        assert_allclose(member.weights.fields["log"], expected, atol=1e-7)
    assert moves > 30
