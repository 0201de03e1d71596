"""How much a label for an event is worth: margin sampling (Scheffer et al. 2001), less for age."""

import numpy as np

from streamclf.jit import Floats
from streamclf.results import Outcome

_HALF_WORTH_LABELS = 10
"""An event is worth half as much once so many labels have come after it, as streams drift."""
_LEAST = 1e-300


def uncertainty(outcome: Outcome) -> Floats:
    """Give, for each prediction, the ratio of its second probability to its first; one for none."""
    assert outcome.answered
    steps = np.flatnonzero(outcome.answered.routes["row"] >= 0)
    first, second = np.zeros((2, len(steps)))
    for column in np.take(outcome.answered.proba, steps, axis=0).T:
        second = np.fmax(second, np.fmin(first, column))
        first = np.fmax(first, column)
    guessed = (outcome.choice < 0) | (first <= 0)
    return np.where(guessed, 1.0, second / np.maximum(first, _LEAST))


def worth(uncertainties: Floats, labels_since: Floats) -> Floats:
    return uncertainties / (1 + np.maximum(labels_since, 0) / _HALF_WORTH_LABELS)
