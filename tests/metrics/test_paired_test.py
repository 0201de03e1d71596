"""The interval holds its level when errors come in bursts."""

import numpy as np

from streamclf.metrics import accumulators, scores
from streamclf.metrics.paired_test import BlockScores, differences

NAMES = ("a", "b")


def run_of(right):
    """Give the scores of a run with these hits, whole and without each block."""
    counts, blocks, due = accumulators.resized(accumulators.create(1), 2), BlockScores(), 1
    hits = np.cumsum(right)
    while True:
        done = min(due, len(right))
        counts.sums["weight"], counts.sums["right"] = done, hits[done - 1]
        if done < due:
            return scores.lifetime(counts, NAMES, -1), blocks.leaving_out(counts, NAMES, -1)
        due = blocks.mark(counts, done)


def better(first, second):
    (a, a_parts), (b, b_parts) = run_of(first), run_of(second)
    return differences((a, b), list(zip(a_parts, b_parts, strict=True)))["accuracy"]["better"]


def bursts(rng, accuracy):
    return np.repeat(rng.random(200) < accuracy, 50)


def test_runs_that_are_equally_good_seldom_differ(rng):
    """A test that took the events to be independent would find a difference in 78% of these."""
    found = [better(bursts(rng, 0.8), bursts(rng, 0.8)) for _ in range(40)]
    assert found.count(None) >= 35


def test_a_true_difference_is_found_and_a_handful_of_events_shows_none(rng):
    assert better(bursts(rng, 0.6), bursts(rng, 0.9)) == "other"
    assert better(rng.random(10_000) < 0.83, rng.random(10_000) < 0.8) == "base"
    assert better([0, 0, 0], [1, 1, 1]) is None
