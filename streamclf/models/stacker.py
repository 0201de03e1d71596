"""Blends members: a softmax over their evidence, one weight a member, learned by AdaGrad.

Evidence is a log-probability up to a constant, and lives in an event's memo as `[class, member]`,
so a late label teaches the stacker from what the members said at the time. A *lane* is one set of
weights, for one kind of event.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamclf.jit import Floats, inline, routine

Evidence = NDArray[np.int16]

UNIT = 1024.0
"""Evidence is kept in steps of 1 / UNIT nats, so it spans 32 nats either way."""

_LEAST_SCORE = -80.0  # A known class never gets a probability of exactly zero.
_ACCURACY_FADE = 1e-3


class Stacker(NamedTuple):
    weight: Floats  # [lane, member]
    rate: Floats  # [lane, member]; zero holds a weight still
    energy: Floats  # [lane, member]: the fading sum of squared gradients
    right: Floats  # [member]: the fading count of labels that it would have picked alone
    judged: Floats  # [member]: the same of labels on which it had an opinion
    work: Floats  # [member]: scratch, zero between calls
    first: int  # the memo column of the first member
    keep: float  # the share of the energy that outlives a label
    damping: float  # added to the energy, to soften the first steps


def new_stacker(
    weights: ArrayLike, rate: ArrayLike, first: int = 0, keep: float = 0.999, damping: float = 1e-3
) -> Stacker:
    """`weights` are the initial ones, by member or by lane and member."""
    weight = np.array(weights, np.float64, ndmin=2)
    rates = np.zeros_like(weight) + np.asarray(rate)
    right, judged, work = (np.zeros(weight.shape[1]) for _ in range(3))
    return Stacker(weight, rates, np.zeros_like(weight), right, judged, work, first, keep, damping)


def standings(
    stacker: Stacker, names: Sequence[str], lane: int = 0
) -> dict[str, dict[str, float | None]]:
    """Each member's recent accuracy and its weight, for a metrics record."""
    columns = zip(names, stacker.right, stacker.judged, stacker.weight[lane], strict=True)
    return {
        name: {"accuracy": float(right / judged) if judged else None, "weight": float(weight)}
        for name, right, judged, weight in columns
    }


@inline
def quantise(nats: float) -> np.int16:
    return np.int16(min(max(nats * UNIT, -32767.0), 32767.0))


@routine
def mix(
    stacker: Stacker, lane: int, evidence: Evidence, known: Floats, classes: int, proba: Floats
) -> int:
    """Fill `proba[:classes]` and return the likeliest class, or -1 if there is none.

    A class takes part if its entry in `known` is positive; the others get zero.
    """
    weight, first = stacker.weight[lane], np.uint64(stacker.first)
    choice, best = -1, -math.inf
    for c in range(classes):
        score = 0.0
        for m in range(np.uint64(len(weight))):
            score += weight[m] * evidence[c, first + m]
        proba[c] = score
        if known[c] > 0 and score > best:
            choice, best = c, score
    total = 0.0
    for c in range(classes):
        proba[c] = math.exp(max((proba[c] - best) / UNIT, _LEAST_SCORE)) if known[c] > 0 else 0.0
        total += proba[c]
    if choice >= 0:
        for c in range(classes):
            proba[c] /= total
    return choice


@routine
def adjust(
    stacker: Stacker, lane: int, evidence: Evidence, proba: Floats, classes: int, label: int
) -> None:
    """Move the lane's weights down the log loss of `proba`, which `mix` made from `evidence`."""
    if label >= classes or proba[label] <= 0:
        return
    weight, energy, rate = stacker.weight[lane], stacker.energy[lane], stacker.rate[lane]
    gradient, first = stacker.work, np.uint64(stacker.first)
    for c in range(classes):
        error = (proba[c] - (c == label)) / UNIT
        for m in range(np.uint64(len(weight))):
            gradient[m] += error * evidence[c, first + m]
    for m in range(len(weight)):
        energy[m] = stacker.keep * energy[m] + gradient[m] * gradient[m]
        weight[m] -= rate[m] * gradient[m] / math.sqrt(energy[m] + stacker.damping)
        gradient[m] = 0.0


@routine
def judge(stacker: Stacker, evidence: Evidence, known: Floats, classes: int, label: int) -> None:
    """Score each member alone. One that gave every class the same evidence had no opinion."""
    if label >= classes or known[label] <= 0:
        return
    for m in range(len(stacker.right)):
        rival, least = -32768, 32767
        for c in range(classes):
            if known[c] > 0 and c != label:
                rival = max(rival, evidence[c, stacker.first + m])
                least = min(least, evidence[c, stacker.first + m])
        own = evidence[label, stacker.first + m]
        if least <= rival and not least == rival == own:
            stacker.right[m] += (own > rival) - _ACCURACY_FADE * stacker.right[m]
            stacker.judged[m] += 1.0 - _ACCURACY_FADE * stacker.judged[m]
