"""What the labels alone show: the priors, their order, and how many are noise."""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.models.base import CORRECT
from streamclf.models.ensemble.calibration import KNOT, KNOTS
from streamclf.models.ensemble.members import LASTING, NEAREST
from streamclf.models.stacker import UNIT, Evidence

LANES = LIVE, SCARCE, SETTLED, SORTED = range(4)
"""The stacker's lanes. While labels come: usually, and for an event that resembles a scarce class.
Once they stop: if they were well mixed, and if they came in order of class.
"""

ORDER = struct_dtype(
    labels=np.int64,
    latest=np.int64,
    returns=np.int64,  # how often a class has come back after another
    changes=np.float64,  # the recent share of labels that differ from the one before
)


_SUSPICION = 1.8 * UNIT  # the evidence of a fifth of the votes


class Census(NamedTuple):
    counts: Floats  # [class]
    recent: Floats  # [class]: its share of the latest labels
    order: StructArray  # [1]
    noise: Floats  # [lane]: the share of labels that have nothing to do with their event
    knots: StructArray  # [lane, knot], for calibration


def empty_census() -> Census:
    noise, knots = np.full(len(LANES), 0.01), np.zeros((len(LANES), KNOTS), KNOT)
    return Census(np.zeros(0), np.zeros(0), np.zeros(1, ORDER), noise, knots)


def resized_census(census: Census, classes: int) -> Census:
    counts, recent = grown(census.counts, (classes,)), grown(census.recent, (classes,))
    return census._replace(counts=counts, recent=recent)


@inline
def count_label(census: Census, step: Struct) -> None:
    census.counts[step.label] += 1.0
    if step.action & CORRECT:
        census.counts[step.previous] = max(census.counts[step.previous] - 1.0, 0.0)
        return
    order, changed = census.order[0], step.label != census.order[0].latest
    order.labels += 1
    order.latest = step.label
    order.changes += (changed - order.changes) / min(order.labels, 200)
    order.returns += changed and census.counts[step.label] > 1
    rate = 1.0 / min(order.labels, 1000)
    for label in range(step.classes):
        # Reaching zero keeps a class that has ended clear of slow, subnormal numbers.
        census.recent[label] = max(census.recent[label] * (1.0 - rate) - 1e-30, 0.0)
    census.recent[step.label] += rate


@routine
def live_lane(census: Census, evidence: Evidence, classes: int) -> int:
    """The lane for while labels come.

    Members with short memories always vote against a class that they have hardly seen, and are
    nearly always right. So when those with long ones suspect such a class, other weights judge.
    """
    commonest, scarcest = 0.0, 1.0
    for label in range(classes):
        commonest = max(commonest, census.recent[label])
        if max(evidence[label, NEAREST], evidence[label, LASTING]) > _SUSPICION:
            scarcest = min(scarcest, census.recent[label])
    return SCARCE if scarcest < 0.005 * commonest else LIVE


@routine
def quiet_lane(census: Census, classes: int) -> int:
    """The lane for when labels have stopped.

    Unless the latest were a fair mix of them all, whatever learns by gradient descent leans to the
    last classes, and no score on the stream says how far to trust it.
    """
    order = census.order[0]
    repeat = skew = 0.0
    for label in range(classes):
        share = census.counts[label] / max(order.labels, 1)
        repeat += share * share
        skew += abs(share - census.recent[label])
    mixed = order.returns and order.changes > 0.5 * (1.0 - repeat) and skew < 0.4
    return SETTLED if mixed else SORTED


@routine
def toward_priors(counts: Floats, share: float, classes: int, proba: Floats) -> int:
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
def allow_for_noise(census: Census, lane: int, classes: int, truth: int, proba: Floats) -> None:
    """Learn the lane's noise by online EM, and excuse `proba` as far as this label may be some.

    A softmax alone cannot say that every answer, however clear, is wrong one time in ten.
    """
    noise, labels = census.noise[lane], census.order[0].labels
    by_chance = noise * census.counts[truth] / max(labels, 1)
    excuse = by_chance / (by_chance + (1.0 - noise) * proba[truth] + 1e-300)
    census.noise[lane] = min(max(noise + (excuse - noise) / min(labels + 50, 200), 1e-4), 0.5)
    for label in range(classes):
        proba[label] += excuse * ((label == truth) - proba[label])
