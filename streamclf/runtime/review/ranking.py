"""How much a label for an event is worth: margin sampling (Scheffer et al. 2001), less for age."""

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.results.outcome import Answered

_HALF_WORTH_LABELS = 4
"""An event is worth half as much once so many labels have come after it, as streams drift."""
_LEAST = 1e-300


def uncertainty(answered: Answered, steps: Ints) -> Floats:
    """Give the ratio of each step's second probability to its first, or one if it has no answer."""
    if answered.proba.shape[1] < 2:
        return np.ones(len(steps))
    proba = np.sort(answered.proba.take(steps, axis=0))
    ratios: Floats = proba[:, -2] / np.maximum(proba[:, -1], _LEAST)
    ratios[answered.steps["choice"][steps] < 0] = 1
    return ratios


def freshness(labels_since: Ints) -> Floats:
    """Give the share of its uncertainty that an event is still worth."""
    return 1 / (1 + np.maximum(labels_since, 0) / _HALF_WORTH_LABELS)
