"""The running counts behind the metrics, and the kernel that keeps them."""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.features.events import check_slots
from streamclf.jit import Bytes, Floats, Ints, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import copied, grown
from streamclf.metrics.verdicts import verdict
from streamclf.models.base import ABSENT, CORRECT, LEARN, PREDICT
from streamclf.persist.state import State

SUMS = struct_dtype(
    scored=np.int64,  # predictions that have met a label
    right=np.int64,
    majority=np.int64,  # how often the commonest label so far was right
    no_change=np.int64,  # how often the previous label was
    answered=np.int64,  # the scored events that had a prediction
    loss=np.float64,  # the sum of their log losses
    abstained=np.int64,  # null predictions, scored or not
)
_STATUS = struct_dtype(
    known=np.int64,  # how many classes have an example
    commonest=np.int64,  # the class that has been scored most, or -1
    latest=np.int64,  # the class that was scored last, or -1
    reference=np.int64,  # the class whose odds rank the events: the first that was scored
    written=np.int64,  # how many scores have been written to `recent`
)
SCORE = struct_dtype(
    odds=np.float64,  # of the reference class
    loss=np.float64,
    label=np.int16,
    choice=np.int16,  # -1 for a null prediction
    majority=np.bool_,  # whether each baseline was right
    no_change=np.bool_,
    is_reference=np.bool_,
)
"""One scored prediction."""

# Odds are binned by their float's exponent and first seven bits: 128 bins for each doubling.
_DOUBLINGS = 64
_BIN_BITS = 7
BINS = 2 * _DOUBLINGS << _BIN_BITS
_SHIFT = 52 - _BIN_BITS
_LOWEST_BIN = (1023 - _DOUBLINGS) << _BIN_BITS
_EPSILON = float(np.finfo(np.float64).eps)  # as in scikit-learn's log loss


class Accumulators(NamedTuple):
    sums: StructArray  # [1]
    status: StructArray  # [1]
    learned: Ints  # [class]: examples in the model
    support: Ints  # [class]: scored events
    confusion: Ints  # [label, choice]
    odds: Ints  # [whether the label is the reference, bin]
    recent: StructArray  # a ring of the latest `SCORE`s


def create(recent: int) -> Accumulators:
    status = np.zeros(1, _STATUS)
    status["commonest"] = status["latest"] = status["reference"] = -1
    learned, support = np.zeros((2, limits.CLASSES), np.int64)
    confusion, odds = np.zeros((0, 0), np.int64), np.zeros((2, BINS), np.int64)
    ring = np.zeros(recent, SCORE)
    return Accumulators(np.zeros(1, SUMS), status, learned, support, confusion, odds, ring)


def copy(counts: Accumulators) -> Accumulators:
    return Accumulators(*map(copied, counts))


def resized(counts: Accumulators, classes: int) -> Accumulators:
    return counts._replace(confusion=grown(counts.confusion, (classes, classes)))


def recent_scores(counts: Accumulators) -> StructArray:
    """Give a view of the part of the ring that is filled."""
    return counts.recent[: counts.status[0].written]


def forget(counts: Accumulators, slots: list[int]) -> None:
    """Drop classes. Their events stay in the sums."""
    counts.learned[slots] = counts.support[slots] = 0
    counts.confusion[slots] = counts.confusion[:, slots] = 0
    counts.status["known"] = np.count_nonzero(counts.learned)
    for name in ("label", "choice"):
        counts.recent[name][np.isin(counts.recent[name], slots)] = -1
    if counts.status[0].reference in slots:
        counts.status["reference"], counts.odds[:] = -1, 0


def joined(counts: Accumulators, other: Accumulators, slots: Ints, classes: int) -> Accumulators:
    """Add up two shards' scores. The other's class `c` is `slots[c]`; the last slot is -1."""
    counts = resized(copy(counts), classes)
    for name in SUMS.names or ():
        counts.sums[name] += other.sums[name]
    theirs = np.flatnonzero(slots >= 0)
    ours = slots[theirs]
    counts.support[ours] += other.support[theirs]
    counts.confusion[np.ix_(ours, ours)] += other.confusion[np.ix_(theirs, theirs)]
    recent = recent_scores(other).copy()
    recent["label"], recent["choice"] = slots[recent["label"]], slots[recent["choice"]]
    status, reference = counts.status[0], slots[other.status[0].reference]
    if status.reference < 0:
        status.reference = reference
    if status.reference == reference:
        counts.odds[:] += other.odds
    else:
        counts.odds[:] += other.odds[::-1, ::-1]
        recent["odds"], recent["is_reference"] = 1 / recent["odds"], ~recent["is_reference"]
    recent = np.concatenate([recent_scores(counts), recent], dtype=SCORE)
    status.written = len(recent)
    return counts._replace(recent=recent)


def state(counts: Accumulators) -> State:
    classes = len(counts.confusion)
    arrays = counts._asdict() | {"recent": recent_scores(counts)}
    arrays |= {"learned": counts.learned[:classes], "support": counts.support[:classes]}
    shape = {"doublings": _DOUBLINGS, "bin_bits": _BIN_BITS, "recent": len(counts.recent)}
    return State(parameters=shape, arrays=arrays)


def restore(saved: State, classes: int, recent: int | None = None) -> Accumulators:
    """Reverse `state`. The ring starts empty if `recent` asks for another length."""
    saved.require("table of scores", 1, doublings=_DOUBLINGS, bin_bits=_BIN_BITS)
    scores, length = saved.array("recent", SCORE), saved.parameters["recent"]
    counts = resized(create(length if recent is None else recent), classes)
    for name in ("sums", "status", "confusion", "odds"):
        saved.load_into(name, getattr(counts, name))
    saved.load_into("learned", counts.learned[:classes])
    saved.load_into("support", counts.support[:classes])
    for slots in scores["label"], scores["choice"], counts.status["commonest"]:
        check_slots(slots, classes)
    check_slots(counts.status["reference"], classes)
    if len(scores) != min(counts.status[0].written, length):
        raise ValueError("the recent scores do not match their count")
    if len(counts.recent) == length:
        counts.recent[: len(scores)] = scores
    else:
        counts.status["written"] = 0
    return counts


@inline
def _score(counts: Accumulators, label: int, choice: int, proba: Floats) -> None:
    sums, status = counts.sums[0], counts.status[0]
    score = counts.recent[status.written % len(counts.recent)]
    status.written += 1
    status.reference = label if status.reference < 0 else status.reference
    score.label, score.choice, score.is_reference = label, choice, label == status.reference
    score.majority, score.no_change = label == status.commonest, label == status.latest
    score.loss, score.odds = 0.0, 1.0
    if choice >= 0:
        rest = 0.0
        for slot in range(len(proba)):
            rest += proba[slot] if slot != status.reference else 0.0
        score.odds = max(proba[status.reference], 1e-150) / max(rest, 1e-150)
        score.loss = -math.log(max(proba[label], _EPSILON))
        bin_ = (int64(np.float64(score.odds).view(np.int64)) >> _SHIFT) - _LOWEST_BIN
        counts.odds[int64(score.is_reference), max(0, min(BINS - 1, bin_))] += 1
        counts.confusion[label, choice] += 1
    sums.scored += 1
    sums.right += label == choice
    sums.answered += choice >= 0
    sums.loss += score.loss
    sums.majority += score.majority
    sums.no_change += score.no_change
    counts.support[label] += 1
    if status.commonest < 0 or counts.support[label] > counts.support[status.commonest]:
        status.commonest = label
    status.latest = label


@inline
def _count_example(counts: Accumulators, label: int, change: int) -> None:
    before = counts.learned[label]
    counts.learned[label] = max(0, before + change)
    counts.status[0].known += int64(counts.learned[label] > 0) - int64(before > 0)


@kernel
def evaluate(
    counts: Accumulators,
    cutoffs: StructArray,
    steps: StructArray,
    routes: StructArray,
    proba: Floats,
    errors: Bytes,
) -> int:
    """Finish the answers of steps that have run, and score those that have met their labels.

    An answer gets its verdict, and `ABSENT` for each class that has no example. Whether each scored
    answer was wrong goes to `errors`. Returns how many were scored.
    """
    scored, status = 0, counts.status[0]
    for number, step in enumerate(steps):
        route, classes = routes[number], step.classes
        if step.action & PREDICT:
            if status.known < 2:
                step.choice = -1
            counts.sums[0].abstained += step.choice < 0
            for slot in range(classes):
                if not proba[number, slot]:
                    proba[number, slot] = 0.0 if counts.learned[slot] else ABSENT
            route.verdict = verdict(
                cutoffs[0], counts.learned, status.known, proba[number], classes
            )
        elif not step.action:  # A re-send gets the answer of its origin.
            step.choice, route.verdict = steps[step.origin].choice, routes[step.origin].verdict
            for slot in range(classes):
                proba[number, slot] = proba[step.origin, slot]
        if step.action & LEARN and step.origin >= 0:
            choice = steps[step.origin].choice
            _score(counts, step.label, choice, proba[step.origin, :classes])
            errors[scored] = choice != step.label
            scored += 1
        if step.action & CORRECT:
            _count_example(counts, step.previous, -1)
        if step.action & (LEARN | CORRECT):
            _count_example(counts, step.label, 1)
    return scored
