"""The blend's kernels against slow and obvious versions of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from streamclf.jit import kernel
from streamclf.models.base import LEARN, PREDICT, STEP
from streamclf.models.ensemble import calibration, cells, inputs, memory, network, scales, search
from streamclf.models.ensemble.members import HORIZONS, MEMO_WIDTH, NETWORK
from streamclf.models.ensemble.memory import ARCHIVE, BLOCK, MISSING, SLOTS, WINDOW
from streamclf.models.ensemble.metric import RELEVANCE
from streamclf.models.ensemble.scales import HALF, KNOTS
from streamclf.models.stacker import UNIT
from tests.models.ensemble.driver import Trained, clusters


@kernel
def look(codes, event, weights, scratch, newest, ageing):
    search.scan(codes, event, weights, scratch)
    search.choose(scratch, newest, ageing)


@kernel
def fit_and_level(scale, sample, values, levels):
    scales.refit(scale[0], sample, len(sample))
    for at in range(len(values)):
        levels[at] = scales.level(scale[0], values[at])


def levels_of(sample, values):
    levels = np.zeros(len(values), np.int64)
    fit_and_level(np.zeros(1, scales.SCALE), sample.copy(), values, levels)
    return levels


@pytest.mark.parametrize("columns", [1, 7, 300])
def test_the_search_matches_a_sort_of_exact_distances(columns, rng):
    stored = rng.integers(-2 * HALF, 2 * HALF, (SLOTS, columns))
    event = np.zeros(columns, cells.CELL)
    event["column"], event["code"] = np.arange(columns), stored[5]
    event["kind"][1:] = rng.integers(3, size=columns - 1)
    stored[rng.random(stored.shape) < 0.3] = MISSING
    stored = np.where(rng.random(stored.shape) < 0.2, event["code"], stored)
    weights = np.zeros(columns, RELEVANCE)
    weights["weight"] = rng.lognormal(size=columns)
    codes = stored.reshape(-1, BLOCK, columns).transpose(0, 2, 1).astype(np.int16, order="C")
    scratch, newest = search.new_search(columns, 2), ARCHIVE + 700
    look(codes, event, weights, scratch, newest, 3.0)

    gaps = np.abs(stored - event["code"]) * np.where(event["kind"] == cells.NUMBER, 1, 1 << 16)
    counted = weights["weight"] * (event["kind"] != cells.UNKNOWN) * scratch.units["level"]
    distances = scratch.distances[:SLOTS].astype(np.int64)
    assert_allclose(distances, np.minimum(gaps, search.CAP) @ counted, atol=1.2 * columns)

    window = np.roll(distances[ARCHIVE:], ARCHIVE - newest)
    aged = window + np.arange(WINDOW) * int(3.0 * scratch.units["level"][0] * 256) // 256
    seen = [*(aged[:size] for size in HORIZONS), np.concatenate([window, distances[:ARCHIVE]])]
    for found, candidates in zip(scratch.nearest, seen, strict=True):
        order = np.argsort(candidates, kind="stable")
        _, first_in_lane = np.unique(order % search.LANES, return_index=True)
        assert_array_equal(found % SLOTS, order[np.sort(first_in_lane)])


@pytest.mark.parametrize("distinct", [2, 5, 400])
def test_levels_are_half_rank_and_half_value(distinct, rng):
    sample = rng.choice(rng.lognormal(size=distinct), 512)
    knots = np.unique(sample)
    if len(knots) > KNOTS:
        knots = knots[((np.arange(KNOTS) + 0.5) * len(knots) / KNOTS).astype(int)]
    heights = np.linspace(0, 1, len(knots)) + (knots - knots[0]) / np.ptp(knots) - 1
    values = rng.uniform(knots[0], knots[-1], 200)
    assert_allclose(levels_of(sample, values), HALF * np.interp(values, knots, heights), atol=1)


@pytest.mark.parametrize("unit", [5e-324, 1e-20, 1.0, 1e27])
def test_levels_rise_and_stay_in_range_whatever_the_value(unit, rng):
    values = np.sort([-1e30, 1e30, *rng.standard_cauchy(200) * 50 * unit])
    levels = levels_of(rng.integers(-50, 50, 300) * unit, values)
    assert (np.diff(levels) >= 0).all()
    assert -2 * HALF <= levels[0] < -HALF < HALF < levels[-1] <= 2 * HALF


def test_the_memory_keeps_the_newest_and_the_rare(rng):
    table, _ = clusters(rng, 12_000)
    table[rng.random(table.shape) < 0.2] = np.nan
    table[:, 0] = rng.normal(np.linspace(0, 30, len(table)))  # Its scale has to move.
    labels = np.where(np.arange(len(table)) % 100 == 0, 2, rng.integers(2, size=len(table)))
    state = Trained(table, labels).model.state()
    rows, held = state["memory.keys"].astype(int), state["memory.classes"]
    assert sorted(rows[ARCHIVE:]) == list(range(len(table) - WINDOW, len(table)))
    assert set(np.flatnonzero(labels == 2)) <= set(rows)
    assert_array_equal(state["memory.labels"], labels[rows])
    assert_array_equal(state["memory.values"], table[rows])
    assert_array_equal(held["learned"], np.bincount(labels))
    assert_array_equal(held["windowed"] + held["archived"], np.bincount(labels[rows]))
    codes = state["memory.codes"].transpose(0, 2, 1).reshape(SLOTS, -1)
    assert_array_equal(codes == memory.MISSING, np.isnan(table[rows]))
    assert (np.diff(codes[table[rows, 0].argsort(), 0]) >= 0).all()


def test_the_network_descends_its_gradient(rng):
    net = network.resized_network(network.empty_network(), 1, 5)
    passes = network.new_passes(2, 5)
    net.rows[:], net.output[:] = rng.normal(size=net.rows.shape), rng.normal(0, 0.2, (5, 34))
    net.energy[:] = net.output[:, -1] = 1e4  # So large that every weight has nearly the same rate.
    rows, output = net.rows.astype(float), net.output.astype(float)
    head = np.zeros(1, STEP)
    head["last"], head["classes"], head["label"], head["action"] = 2, 5, 3, PREDICT | LEARN
    event = np.zeros(2, cells.CELL)
    event["heed"], event["code"][0], event["kind"][1], event["entry"][1] = 1, 999, cells.KNOWN, 42
    logits = np.zeros((1, 5, MEMO_WIDTH), np.int16)
    network.consult_network(head, event, logits, net, passes)

    picked = passes.inputs[:5]
    assert picked["amount"][picked["kind"] == inputs.BIN].sum() == pytest.approx(1)
    sums = picked["amount"] @ rows[picked["row"]] * np.sqrt(3 / 7)
    hidden = np.maximum(sums[:32], 0)
    scores = np.array([output[:, :32] @ hidden + output[:, 32], sums[32:42:2], sums[33:42:2]])
    evidence = np.maximum(scores - scores.max(axis=1, keepdims=True) + 8, 0) / 2
    assert_allclose(logits[0, :, NETWORK : NETWORK + 3].T / UNIT, evidence, atol=2e-3)

    errors = softmax(scores, axis=1) - np.eye(5)[3]
    assert_allclose(
        output[:, :32] - net.output[:, :32], 5e-4 * np.outer(errors[0], hidden), 0.01, 1e-6
    )
    for row, amount, kind in picked.tolist():
        direct = errors[1:].T * [1, kind != inputs.BIN]
        gradient = amount * np.concatenate([errors[0] @ output[:, :32] * (hidden > 0), direct.flat])
        assert_allclose((rows - net.rows)[row, :42], 4.5e-3 * gradient, 0.01, 1e-6)


@kernel
def correct_and_learn(knots, proba, labels):
    for row in range(len(labels)):
        sureness = proba[row, 0]
        calibration.calibrate(knots, 0, proba.shape[1], proba[row])
        calibration.recalibrate(knots, sureness, labels[row] == 0)


@pytest.mark.parametrize("boldness", [0.5, 2.0])
def test_calibration_finds_the_true_probability_and_keeps_the_choice(boldness, rng):
    log_odds = rng.uniform(0, 3, 20_000)
    labels = (rng.random(20_000) > expit(log_odds)).astype(int)
    proba = expit(np.outer(boldness * log_odds, [1, -1]))
    correct_and_learn(np.zeros(calibration.KNOTS, calibration.KNOT), proba, labels)
    assert np.abs(proba[:, 0] - expit(log_odds))[10_000:].mean() < 0.02
    assert (proba[:, 0] > proba[:, 1]).all()
    assert_allclose(proba.sum(axis=1), 1)
