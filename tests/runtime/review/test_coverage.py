import numpy as np

from streamclf.runtime.review import coverage


def test_each_choice_is_that_which_leaves_the_least_variance(rng):
    points, size = rng.normal(size=(16, 2)), 12
    prior = np.exp(-np.square(points[:, None] - points).sum(axis=2))

    def variance_left(known):
        noisy = prior[np.ix_(known, known)] + coverage._NOISE * np.eye(len(known))
        return np.diag(prior - prior[:, known] @ np.linalg.inv(noisy) @ prior[known])[:size].sum()

    known = list(range(size, len(points)))
    for _ in range(5):
        known.append(min(set(range(size)) - set(known), key=lambda at: variance_left([*known, at])))
    assert coverage.covering_order(prior, np.ones(size), np.ones(size), 5) == known[-5:]


def test_a_sure_or_a_stale_event_gives_way():
    doubts, freshness = np.array([0.01, 1, 1]), np.array([1, 0.5, 1])
    assert coverage.covering_order(np.eye(3), doubts, freshness, 3) == [2, 1, 0]
