"""The running counts behind the metrics, and the kernel that keeps them."""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.jit import (
    Bytes,
    Floats,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    struct_dtype,
)
from streamclf.jit.arrays import grown
from streamclf.models.base import CORRECT, LEARN, PREDICT

NO_VERDICT, UNSURE = -2, -1

TOTALS = struct_dtype(
    scored=np.int64,
    right=np.int64,
    majority=np.int64,  # how often the commonest label so far was right
    no_change=np.int64,  # how often the previous label was
    answered=np.int64,  # the scored events that had a prediction
    loss=np.float64,
    abstained=np.int64,
)

MARKS = struct_dtype(
    known=np.int64,  # the classes that have an example
    commonest=np.int64,
    latest=np.int64,
    reference=np.int64,  # the class whose odds rank the events: the first that was scored
    written=np.int64,  # to `recent`
)

SCORE = struct_dtype(
    odds=np.float64,
    loss=np.float64,
    label=np.int16,
    choice=np.int16,
    majority=np.bool_,
    no_change=np.bool_,
    is_reference=np.bool_,
)

CUTOFFS = struct_dtype(
    above=np.float64,
    below=np.float64,
    min_examples=np.int64,
    positive=np.int64,  # its class slot, or -1
    expected=np.bool_,  # verdicts are wanted even before two classes are known
)

# Odds are binned by their float's exponent and first seven bits: 128 bins for each doubling.
_DOUBLINGS = 64
_SHIFT = 45
BINS = 2 * _DOUBLINGS << 7
_LOWEST_BIN = (1023 - _DOUBLINGS) << 7
_EPSILON = float(np.finfo(np.float64).eps)


class Tally(NamedTuple):
    totals: StructArray
    marks: StructArray
    learned: Ints  # examples, by class
    support: Ints  # scored events, by class
    confusion: Ints  # [label, choice]
    odds: Ints  # [whether the label is the reference, bin]
    recent: StructArray  # a ring


def create(recent: int) -> Tally:
    marks = np.array([(0, -1, -1, -1, 0)], MARKS)
    learned, support = np.zeros((2, limits.CLASSES), np.int64)
    confusion, odds = np.zeros((0, 0), np.int64), np.zeros((2, BINS), np.int64)
    totals = np.zeros(1, TOTALS)
    return Tally(totals, marks, learned, support, confusion, odds, np.zeros(recent, SCORE))


def resized(tally: Tally, classes: int) -> Tally:
    return tally._replace(confusion=grown(tally.confusion, (classes, classes)))


def forget(tally: Tally, slots: list[int]) -> None:
    """Drop classes. Their events stay in the totals."""
    tally.learned[slots] = tally.support[slots] = 0
    tally.confusion[slots] = tally.confusion[:, slots] = 0
    tally.marks["known"] = np.count_nonzero(tally.learned)
    for name in ("label", "choice"):
        tally.recent[name][np.isin(tally.recent[name], slots)] = -1
    if tally.marks[0].reference in slots:
        tally.marks["reference"], tally.odds[:] = -1, 0


def joined(tally: Tally, other: Tally, slots: Ints, classes: int) -> Tally:
    """Two shards' scores as one. The other's class `c` is `slots[c]`; the last slot is -1."""
    tally = resized(Tally(*(array.copy() for array in tally)), classes)
    for name in TOTALS.names or ():
        tally.totals[name] += other.totals[name]
    theirs = np.flatnonzero(slots >= 0)
    tally.support[slots[theirs]] += other.support[theirs]
    tally.confusion[np.ix_(slots[theirs], slots[theirs])] += other.confusion[np.ix_(theirs, theirs)]
    recent = other.recent[: other.marks[0].written].copy()
    recent["label"], recent["choice"] = slots[recent["label"]], slots[recent["choice"]]
    marks, reference = tally.marks[0], slots[other.marks[0].reference]
    if marks.reference < 0:
        marks.reference = reference
    if marks.reference == reference:
        tally.odds[:] += other.odds
    else:
        tally.odds[:] += other.odds[::-1, ::-1]
        recent["odds"], recent["is_reference"] = 1 / recent["odds"], ~recent["is_reference"]
    recent = np.concatenate([tally.recent[: marks.written], recent], dtype=SCORE)
    marks.written = len(recent)
    return tally._replace(recent=recent)


@inline
def _verdict(tally: Tally, cutoffs: Struct, proba: Floats, classes: int) -> int:
    known, positive = tally.marks[0].known, cutoffs.positive
    if known < 2:
        return UNSURE if cutoffs.expected else NO_VERDICT
    if known > 2 or positive < 0 or not tally.learned[positive]:
        return NO_VERDICT
    negative = 0
    for slot in range(classes):
        negative = slot if tally.learned[slot] and slot != positive else negative
    if min(tally.learned[positive], tally.learned[negative]) < cutoffs.min_examples:
        return UNSURE
    if proba[positive] >= cutoffs.above:
        return int(positive)
    return negative if proba[positive] <= cutoffs.below else UNSURE


@inline
def _score(tally: Tally, label: int, choice: int, proba: Floats) -> None:
    totals, marks = tally.totals[0], tally.marks[0]
    score = tally.recent[marks.written % len(tally.recent)]
    marks.written += 1
    marks.reference = label if marks.reference < 0 else marks.reference
    score.label, score.choice, score.is_reference = label, choice, label == marks.reference
    score.majority, score.no_change = label == marks.commonest, label == marks.latest
    score.loss, score.odds = 0.0, 1.0
    if choice >= 0:
        rest = 0.0
        for slot in range(len(proba)):
            rest += proba[slot] if slot != marks.reference else 0.0
        score.odds = max(proba[marks.reference], 1e-150) / max(rest, 1e-150)
        score.loss = -math.log(max(proba[label], _EPSILON))
        bin_ = (int64(np.float64(score.odds).view(np.int64)) >> _SHIFT) - _LOWEST_BIN
        tally.odds[int64(score.is_reference), max(0, min(BINS - 1, bin_))] += 1
        tally.confusion[label, choice] += 1
    totals.scored += 1
    totals.right += label == choice
    totals.answered += choice >= 0
    totals.loss += score.loss
    totals.majority += score.majority
    totals.no_change += score.no_change
    tally.support[label] += 1
    if marks.commonest < 0 or tally.support[label] > tally.support[marks.commonest]:
        marks.commonest = label
    marks.latest = label


@inline
def _count(tally: Tally, label: int, change: int) -> None:
    before = tally.learned[label]
    tally.learned[label] = max(0, before + change)
    tally.marks[0].known += int64(tally.learned[label] > 0) - int64(before > 0)


@kernel
def judge(
    tally: Tally,
    cutoffs: StructArray,
    steps: StructArray,
    routes: StructArray,
    proba: Floats,
    errors: Bytes,
) -> int:
    """Finish the answers of steps that have run, and score those that have met their labels.

    A class with no examples gets the probability -0.0, which keeps it out of the record. Writes
    whether each scored answer was wrong to `errors`, and returns how many there were.
    """
    scored = 0
    for number, step in enumerate(steps):
        route, classes = routes[number], step.classes
        if step.action & PREDICT:
            if tally.marks[0].known < 2:
                step.choice = -1
            tally.totals[0].abstained += step.choice < 0
            for slot in range(classes):
                if not proba[number, slot]:
                    proba[number, slot] = 0.0 if tally.learned[slot] else -0.0
            route.verdict = _verdict(tally, cutoffs[0], proba[number], classes)
        elif not step.action:
            step.choice, route.verdict = steps[step.origin].choice, routes[step.origin].verdict
            for slot in range(classes):
                proba[number, slot] = proba[step.origin, slot]
        if step.action & LEARN and step.origin >= 0:
            choice = steps[step.origin].choice
            _score(tally, step.label, choice, proba[step.origin, :classes])
            errors[scored] = choice != step.label
            scored += 1
        if step.action & CORRECT:
            _count(tally, step.previous, -1)
        if step.action & (LEARN | CORRECT):
            _count(tally, step.label, 1)
    return scored
