"""Skips fits that would buy nothing.

When a forest is adopted, it and the one before are scored on the examples that came during its fit,
which neither has seen. If it is clearly no better, the next fit is skipped; if that happens again,
the next three; and then seven. A rest ends early if the forest gets worse, or new fields come.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Struct, struct_dtype
from streamclf.models.base import Steps

REST = struct_dtype(
    length=np.int64,  # how many fits it skips
    skipped=np.int64,
    loss=np.float64,  # these two are from the forest's appraisal when the rest began
    columns=np.int64,
)

APPRAISED_EXAMPLES = 2048
"""A forest is scored on no more of the latest."""

_LONGEST_REST = 7
_WORTHWHILE = 0.01  # A fit must gain this share of the entropy of the labels.
_NEARLY_PERFECT = 4  # A forest whose whole loss is under so many such gains.
_SURPRISE = 3.0  # In nats: what one more example might have changed, such as one of a rare class.
_DRIFT_ERRORS = 3.0  # Two standard errors of the difference between two like samples.


class Appraisal(NamedTuple):
    """How a forest did on some examples."""

    losses: Floats  # [example]: its log loss, times its weight
    entropy: float  # of their labels
    columns: int  # how many they have among them


def appraise(examples: Steps, log_odds: Floats) -> Appraisal:
    """Score a forest's `log_odds`, which are by example and class."""
    labels, weights = examples.head["label"], examples.head["weight"]
    losses = np.log(np.exp(log_odds).sum(axis=1)) - log_odds[np.arange(len(labels)), labels]
    masses = np.bincount(labels, weights)
    shares = masses[masses > 0] / masses.sum()
    columns = int(np.count_nonzero(np.bincount(examples.values["column"])))
    return Appraisal(losses * weights / weights.mean(), -(shares * np.log(shares)).sum(), columns)


def plan_rest(rest: Struct, old: Appraisal, new: Appraisal, is_growing: bool) -> None:
    """Say how many fits to skip, now that a `new` forest has replaced an `old` one.

    While the sample `is_growing`, gains too small to measure add up, so only a forest that has
    next to no loss left may rest.
    """
    gains = old.losses if is_growing else old.losses - new.losses
    most_gain = gains.mean() + _standard_error(gains) + _SURPRISE / len(gains)
    is_idle = most_gain < _WORTHWHILE * new.entropy * (_NEARLY_PERFECT if is_growing else 1)
    rest.length = min(2 * rest.length + 1, _LONGEST_REST) if is_idle else 0
    rest.skipped, rest.loss, rest.columns = 0, new.losses.mean(), new.columns


def has_changed(rest: Struct, now: Appraisal) -> bool:
    """Say whether the stream is no longer the one on which the rest began."""
    margin = _WORTHWHILE * now.entropy + _DRIFT_ERRORS * _standard_error(now.losses)
    return bool(now.losses.mean() > rest.loss + margin or now.columns > rest.columns)


def _standard_error(numbers: Floats) -> float:
    return float(numbers.std() / math.sqrt(len(numbers)))
