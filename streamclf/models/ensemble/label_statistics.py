"""What the labels alone show: the class priors, whether the classes come mixed, and label noise."""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.models.base import CORRECT

LABEL_ORDER = struct_dtype(
    labels=np.int64,  # how many have been learned
    latest=np.int64,  # the class of the latest
    returns=np.int64,  # how often a class has come back after another
    changes=np.float64,  # the recent share of labels that differ from the one before
)

INITIAL_NOISE = 0.01

_CHANGES_SPAN, _RECENT_SPAN = 200, 1000  # The labels that `changes` and `recent` cover.
_LEAST_CHANGES = 0.5  # Mixed classes change at least this share as often as shuffled ones,
_LARGEST_SKEW = 0.4  # and their recent shares are within this of the priors, in sum.
_CHANGES_BY_LUCK = 4 / _CHANGES_SPAN  # A rare class may miss a whole span.
_NOISE_SPAN = 200  # The labels that the estimate of noise covers.
_NOISE_PRIOR_LABELS = 50  # `INITIAL_NOISE` counts as so many.
_LEAST_NOISE, _MOST_NOISE = 1e-4, 0.5


class LabelStatistics(NamedTuple):
    counts: Floats  # [class]: the weight of its examples, where the mean is one
    recent: Floats  # [class]: its share of the latest labels
    order: StructArray  # [1] of LABEL_ORDER
    noise: Floats  # [regime]: the share of labels that have nothing to do with their event


@inline
def _remaining_share(labels: int, age: int, span: int) -> float:
    """Give what a label of this age counts for, in a mean over the `span` latest of `labels`."""
    return float((1.0 - 1.0 / span) ** min(age, max(labels - span, 0)) / max(min(labels, span), 1))


@inline
def _move_recent_label(statistics: LabelStatistics, step: Struct, age: int) -> None:
    """Correct the recent shares and changes. The label's two neighbours are taken to be typical."""
    recent, order = statistics.recent, statistics.order[0]
    # None are lost: a run of wrong labels had no changes to lose.
    gained = 2.0 * max(recent[step.previous] - recent[step.label], 0.0)
    order.changes += gained * _remaining_share(order.labels, age, _CHANGES_SPAN)
    share = min(_remaining_share(order.labels, age, _RECENT_SPAN), recent[step.previous])
    recent[step.previous] -= share
    recent[step.label] += share


@inline
def count_label(statistics: LabelStatistics, step: Struct, age: int) -> None:
    """Count the label of a step that learns, or that corrects one of this `age`: -1 if long ago."""
    counts, recent, order = statistics.counts, statistics.recent, statistics.order[0]
    returning = counts[step.label] > 0
    counts[step.label] += step.weight
    if step.action & CORRECT:
        counts[step.previous] = max(counts[step.previous] - step.previous_weight, 0.0)
        order.returns += returning
        if age >= 0:
            _move_recent_label(statistics, step, age)
        return
    changed = step.label != order.latest
    order.labels += 1
    order.latest = step.label
    order.changes += (changed - order.changes) / min(order.labels, _CHANGES_SPAN)
    order.returns += changed and returning
    rate = 1.0 / min(order.labels, _RECENT_SPAN)
    for label in range(step.classes):
        # Reaching zero keeps a class that has ended clear of slow, subnormal numbers.
        recent[label] = max(recent[label] * (1.0 - rate) - 1e-30, 0.0)
    recent[step.label] += rate


@routine
def classes_are_mixed(statistics: LabelStatistics, classes: int) -> bool:
    """Say whether the latest labels were a fair mix of them all."""
    order = statistics.order[0]
    repeat = skew = 0.0
    for label in range(classes):
        share = statistics.counts[label] / max(order.labels, 1)
        repeat += share * share
        skew += abs(share - statistics.recent[label])
    changing = order.changes + _CHANGES_BY_LUCK > _LEAST_CHANGES * (1.0 - repeat)
    return bool(order.returns != 0 and changing and skew < _LARGEST_SKEW)


@routine
def shrink_to_priors(counts: Floats, share: float, classes: int, proba: Floats) -> int:
    """Give the priors a `share` of `proba`, and return the likeliest class, or -1."""
    choice, total = -1, 1e-300
    for label in range(classes):
        total += counts[label]
    for label in range(classes):
        rest = (1.0 - share) * proba[label] if share < 1 else 0.0
        proba[label] = rest + share * counts[label] / total
        if proba[label] > (proba[choice] if choice >= 0 else 0):
            choice = label
    return choice


@inline
def allow_for_noise(
    statistics: LabelStatistics, regime: int, classes: int, truth: int, weight: float, proba: Floats
) -> None:
    """Learn the noise by online EM, and move `proba` to the label as far as that may be noise.

    A softmax alone cannot say that every answer, however clear, is wrong one time in ten.
    """
    noise, labels = statistics.noise[regime], statistics.order[0].labels
    by_chance = noise * statistics.counts[truth] / max(labels, 1)
    posterior = by_chance / (by_chance + (1.0 - noise) * proba[truth] + 1e-300)
    noise += (
        (posterior - noise) * weight / (min(labels + _NOISE_PRIOR_LABELS, _NOISE_SPAN) + weight - 1)
    )
    statistics.noise[regime] = min(max(noise, _LEAST_NOISE), _MOST_NOISE)
    for label in range(classes):
        proba[label] += posterior * ((label == truth) - proba[label])
