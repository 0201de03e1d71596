"""Orders events for a model that has yet to meet a second class, and so has no doubts to go by.

Typical events teach most (Hacohen, Dekel and Weinshall 2022), so the very first labels go to those.
But the model answers nothing until it has two classes, and odd events sooner show a rare one.
"""

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.runtime.review.likeness import squared_distances

_TYPICAL = 3


def exploring_order(alike: Floats, oddness: Floats, serials: Ints, count: int) -> list[int]:
    """Choose `count` candidates. `alike` goes on after them, to the labelled events.

    After the typical ones come in turn the most extreme of those unlike any before it, the one that
    is least like any before it, and the newest.
    """
    size = len(oddness)
    labelled = list(range(size, len(alike)))
    chosen = _medoids(alike[:size, :size])[len(labelled) :] if len(labelled) < _TYPICAL else []
    for turn in range(count - len(chosen)):
        nearest = alike[:size, chosen + labelled].max(axis=1)
        novelty = 1 - nearest / np.maximum(np.diag(alike)[:size], 1e-9)
        scores = (oddness * np.square(novelty), -nearest, 1.0 * serials[:size])[turn % 3]
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
    return chosen


def _medoids(alike: Floats) -> list[int]:
    """Give the most typical event of each of a few spectral clusters, the largest first."""
    centred = alike - alike.mean(axis=0) - alike.mean(axis=1)[:, None] + alike.mean()
    spreads, axes = np.linalg.eigh(centred)
    points = (axes * np.sqrt(np.maximum(spreads, 0)))[:, -_TYPICAL:]
    distances, centres = squared_distances(points), [int(np.square(points).sum(axis=1).argmin())]
    while len(centres) < _TYPICAL:
        nearest = distances[centres].min(axis=0)
        centres.append(int(np.minimum(nearest, distances).sum(axis=1).argmin()))
    owners = distances[centres].argmin(axis=0)
    clusters = sorted((np.flatnonzero(owners == at) for at in set(owners)), key=len, reverse=True)
    return [int(own[centred[np.ix_(own, own)].sum(axis=1).argmax()]) for own in clusters]
