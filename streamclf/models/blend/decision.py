"""The last stage: the members' evidence becomes an answer, and labels teach the stackers."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Floats, Table, inline, kernel, layout, routine
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.blend.members import (
    FADING,
    FIELDS,
    KNN,
    LASTING,
    MEMBERS,
    PRIOR,
    TEXT,
    hedged,
)
from streamclf.models.blend.screen import Screened
from streamclf.models.stacker import Evidence, Stacker, adjust, judge, mix, new_stacker, quantise

LIVE, SETTLED, SORTED = range(3)
"""The lanes: labels are coming; they have stopped; they came in the order of their classes."""

ORDER = layout(labels=np.int64, latest=np.int64, returns=np.int64, changes=np.float64)
"""How often a class has come back after another, and how often of late the label has changed."""

_RATE = 0.07
_LASTING = {"knn_all_near": 0.3, "knn_all_wide": 0.4, "bayes_lasting": 0.3}
_LEARNED = {"network": 0.2, "additive": 0.2, "linear": 0.2}


class Census(NamedTuple):
    counts: Floats  # [class]
    recent: Floats  # [class]: its share of the latest labels
    order: Table  # [1]
    noise: Floats  # [lane]: the share of labels that seem to have nothing to do with their event


class Opinions(NamedTuple):
    """Scratch arrays of probabilities."""

    lasting: Floats  # [half of a step, class]
    fading: Floats  # [step, class]
    again: Floats  # [class]


def new_stackers() -> tuple[Stacker, Stacker]:
    """One over the members, and one over the sources of an event that has fields and text."""
    live = dict.fromkeys(MEMBERS, 0.08) | _LEARNED | {"bayes_lasting": 0.2}
    lanes = live, _LASTING | _LEARNED, _LASTING
    weights = np.array([[lane.get(name, 0.0) for name in MEMBERS] for lane in lanes])
    rates = (weights > 0) * np.array([[_RATE], [_RATE / 2], [0.0]])
    members = new_stacker(weights, rates, KNN, damping=8.0)
    # Fields and text each count the prior, so the second stacker starts by taking one back.
    return members, new_stacker([0.5, 1.0, -0.5], 0.03, FIELDS, keep=0.9999, damping=1.0)


@kernel
def decide(
    head: Table,
    screened: Screened,
    proba: Floats,
    memo: NDArray[np.int16],
    has_text: bool,
    census: Census,
    stackers: tuple[Stacker, Stacker],
    opinions: Opinions,
) -> None:
    """Answer and learn. If `has_text`, the text model's answers are already in `proba`."""
    for index in range(len(head)):
        step, seen = head[index], screened.head[index]
        classes = np.int64(step.classes)
        both = has_text and step.first_token < step.last_token
        if seen.action & PREDICT:
            evidence, answer = memo[index], proba[index]
            for label in range(classes):
                evidence[label, LASTING] = hedged(opinions.lasting[2 * index, label])
                evidence[label, FADING] = hedged(opinions.fading[index, label])
            if both:
                _note_text(census, evidence, classes, answer)
            lane = _lane(census, classes, seen.quiet != 0)
            choice = mix(stackers[0], lane, evidence, census.counts, classes, answer)
            if both:
                _note(answer, classes, evidence, np.int64(FIELDS))
                choice = mix(stackers[1], np.int64(0), evidence, census.counts, classes, answer)
            step.choice = choice if both else _temper(census, lane, classes, answer)
        elif step.action & PREDICT:
            step.choice = screened.whole[index].choice if has_text else -1
            if step.choice < 0:
                step.choice = _priors(census.counts, classes, proba[index])
        row = index if seen.action & PREDICT else step.origin
        if seen.action & LEARN and row >= 0 and census.order[0].returns:
            _teach(stackers, census, memo[row], proba[row], both, step, opinions.again)
        if step.action & (LEARN | CORRECT):
            _count(census, step)


@routine
def _note(proba: Floats, classes: int, evidence: Evidence, member: int) -> None:
    for label in range(classes):
        if proba[label] > 0:
            evidence[label, member] = quantise(math.log(3.0 + proba[label] * 1e12))


@inline
def _note_text(census: Census, evidence: Evidence, classes: int, proba: Floats) -> None:
    """Note the text's evidence and the priors, which stand in for classes never seen with text."""
    _note(proba, classes, evidence, np.int64(TEXT))
    _priors(census.counts, classes, proba)
    _note(proba, classes, evidence, np.int64(PRIOR))
    for label in range(classes):
        if evidence[label, TEXT] == 0:
            evidence[label, TEXT] = evidence[label, PRIOR]


@routine
def _priors(counts: Floats, classes: int, proba: Floats) -> int:
    choice, total = -1, 1e-300
    for label in range(classes):
        total += counts[label]
        if counts[label] > (counts[choice] if choice >= 0 else 0):
            choice = label
    for label in range(classes):
        proba[label] = counts[label] / total
    return choice


@routine
def _lane(census: Census, classes: int, quiet: bool) -> int:
    """While no class has ever come back, recent labels say nothing of other events. And unless the
    latest were a fair mix, what learns by gradient descent leans to the last classes.
    """
    order = census.order[0]
    if not order.returns:
        return SORTED
    if not quiet:
        return LIVE
    repeat = skew = 0.0
    for label in range(classes):
        share = census.counts[label] / max(order.labels, 1)
        repeat += share * share
        skew += abs(share - census.recent[label])
    return SETTLED if order.changes > 0.5 * (1.0 - repeat) and skew < 0.4 else SORTED


@inline
def _teach(
    stackers: tuple[Stacker, Stacker],
    census: Census,
    evidence: Evidence,
    given: Floats,
    both: bool,
    step: Any,
    again: Floats,
) -> None:
    """Weights move by what they would answer now, to the evidence that there was at the time."""
    classes, label = np.int64(step.classes), np.int64(step.label)
    lanes = 1 + (_lane(census, classes, np.bool_(True)) == SETTLED)
    for turn in range(lanes + both):
        stacker, lane = (stackers[0], turn) if turn < lanes else (stackers[1], 0)
        mix(stacker, lane, evidence, given, classes, again)
        if turn < lanes and given[label] > 0:
            _excuse(census, lane, classes, label, again)
        adjust(stacker, lane, evidence, again, classes, label)
        if lane == 0:
            judge(stacker, evidence, given, classes, label)


@inline
def _temper(census: Census, lane: int, classes: int, proba: Floats) -> int:
    """Mix in the priors for the labels that are noise, which a softmax alone cannot express."""
    noise, choice, total = census.noise[lane], -1, 1e-300
    for label in range(classes):
        total += census.counts[label]
    for label in range(classes):
        proba[label] += noise * (census.counts[label] / total - proba[label])
        if proba[label] > (proba[choice] if choice >= 0 else 0):
            choice = label
    return choice


@inline
def _excuse(census: Census, lane: int, classes: int, truth: int, proba: Floats) -> None:
    """Learn the noise by online EM, and shrink the errors by the chance that this label is some."""
    noise, labels = census.noise[lane], census.order[0].labels
    by_chance = noise * census.counts[truth] / max(labels, 1)
    blame = by_chance / (by_chance + (1.0 - noise) * proba[truth] + 1e-300)
    census.noise[lane] = min(max(noise + (blame - noise) / min(labels + 50, 200), 1e-4), 0.5)
    for label in range(classes):
        proba[label] += blame * ((label == truth) - proba[label])


@inline
def _count(census: Census, step: Any) -> None:
    census.counts[step.label] += 1.0
    if step.action & CORRECT:
        census.counts[step.previous] = max(census.counts[step.previous] - 1.0, 0.0)
        return
    order = census.order[0]
    order.labels += 1
    order.changes += ((step.label != order.latest) - order.changes) / min(order.labels, 200)
    order.returns += step.label != order.latest and census.counts[step.label] > 1
    order.latest = step.label
    rate = 1.0 / min(order.labels, 1000)
    for label in range(step.classes):
        census.recent[label] = max(census.recent[label] * (1.0 - rate) - 1e-30, 0.0)
    census.recent[step.label] += rate
