"""The running counts behind the metrics, and the kernel that keeps them."""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.features.events import check_slots
from streamclf.jit import (
    Bytes,
    Floats,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import copied, grown
from streamclf.jit.dispatch import monomorphic
from streamclf.metrics import learning_curve
from streamclf.metrics.verdicts import judge
from streamclf.models.base import ABSENT, CORRECT, LEARN, PREDICT
from streamclf.persist.state import State

SUMS = struct_dtype(
    scored=np.int64,  # predictions that have met a label
    abstained=np.int64,  # null predictions, scored or not
    weight=np.float64,  # of the scored events; each of the rest counts them by weight too
    right=np.float64,
    majority=np.float64,  # how often the commonest label so far was right
    no_change=np.float64,  # how often the previous label was
    answered=np.float64,  # the scored events that had a prediction
    loss=np.float64,  # the sum of their log losses
)
_STATUS = struct_dtype(
    known=np.int64,  # how many classes have an example
    commonest=np.int64,  # the class that has been scored most, or -1
    latest=np.int64,  # the class that was scored last, or -1
    reference=np.int64,  # the class whose odds rank the events: the positive, or the first scored
    written=np.int64,  # how many scores have been written to `recent`
    points=np.int64,  # how many the learning curve has
)
SCORE = struct_dtype(
    key=np.uint64,  # the hash of the event's id, by which a correction finds it
    odds=np.float64,  # of the reference class
    loss=np.float64,
    weight=np.float64,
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
CONFIDENCE_BINS = 1000
_LEAST_PROBA = 1e-150  # The odds of two such probabilities are still finite.
_ROUNDING = 1e-9
_EPSILON = float(np.finfo(np.float64).eps)  # as in scikit-learn's log loss


_WHOLE = ("sums", "status", "confusion", "odds", "confidence")  # These are saved as they are.


class Accumulators(NamedTuple):
    sums: StructArray  # [1]
    status: StructArray  # [1]
    learned: Ints  # [class]: examples in the model
    support: Floats  # [class]: the weight of the scored events
    confusion: Floats  # [label, choice]
    odds: Floats  # [whether the label is the reference, bin]
    confidence: Floats  # [whether the choice was right, bin of its probability]
    curve: StructArray  # the learning curve
    recent: StructArray  # a ring of the latest `SCORE`s
    spare: StructArray  # scratch for one more


def create(recent: int) -> Accumulators:
    status = np.zeros(1, _STATUS)
    status["commonest"] = status["latest"] = status["reference"] = -1
    return Accumulators(
        sums=np.zeros(1, SUMS),
        status=status,
        learned=np.zeros(limits.CLASSES, np.int64),
        support=np.zeros(limits.CLASSES),
        confusion=np.zeros((0, 0)),
        odds=np.zeros((2, BINS)),
        confidence=np.zeros((2, CONFIDENCE_BINS)),
        curve=np.zeros(learning_curve.POINTS, learning_curve.CURVE_POINT),
        recent=np.zeros(recent, SCORE),
        spare=np.zeros(1, SCORE),
    )


def copy(counts: Accumulators) -> Accumulators:
    return Accumulators(*map(copied, counts))


def resized(counts: Accumulators, classes: int) -> Accumulators:
    return counts._replace(confusion=grown(counts.confusion, (classes, classes)))


def recent_scores(counts: Accumulators) -> StructArray:
    """Give a view of the part of the ring that is filled."""
    return counts.recent[: counts.status[0].written]


def curve_points(counts: Accumulators) -> StructArray:
    return counts.curve[: counts.status[0].points]


def odds_of_bins() -> Floats:
    """Give the odds in the middle of each bin."""
    lowest = np.arange(_LOWEST_BIN, _LOWEST_BIN + BINS, dtype=np.int64) << _SHIFT
    return (lowest + (1 << _SHIFT - 1)).view(np.float64)


def forget(counts: Accumulators, slots: list[int]) -> None:
    """Drop classes. Their events stay in the sums."""
    counts.learned[slots] = counts.support[slots] = 0
    counts.confusion[slots] = counts.confusion[:, slots] = 0
    counts.status["known"] = np.count_nonzero(counts.learned)
    for name in ("label", "choice"):
        counts.recent[name][np.isin(counts.recent[name], slots)] = -1
    if counts.status[0].reference in slots:
        counts.status["reference"], counts.odds[:] = -1, 0


def rank_by(counts: Accumulators, positive: int) -> None:
    """Make `positive` the reference class, and carry over what can be of the odds so far."""
    status, recent = counts.status[0], recent_scores(counts)
    if status.reference == positive:
        return
    if not counts.support[positive]:  # Every event so far was of another class, and ranked so.
        answered = counts.odds.sum()
        counts.odds[:], counts.odds[0, 0] = 0, answered
        recent["odds"], recent["is_reference"] = _LEAST_PROBA, False
    elif np.count_nonzero(counts.support) == 2:
        counts.odds[:] = counts.odds[::-1, ::-1].copy()
        recent["odds"], recent["is_reference"] = 1 / recent["odds"], ~recent["is_reference"]
    else:
        counts.odds[:], status.written = 0, 0
    status.reference = positive


def joined(counts: Accumulators, other: Accumulators, slots: Ints, classes: int) -> Accumulators:
    """Add up two shards' scores. The other's class `c` is `slots[c]`; the last slot is -1."""
    counts = resized(copy(counts), classes)
    for name in SUMS.names or ():
        counts.sums[name] += other.sums[name]
    counts.confidence[:] += other.confidence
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
    arrays = {name: getattr(counts, name) for name in _WHOLE} | {"recent": recent_scores(counts)}
    arrays |= {"learned": counts.learned[:classes], "support": counts.support[:classes]}
    arrays |= {"curve": curve_points(counts)}
    shape = {"doublings": _DOUBLINGS, "bin_bits": _BIN_BITS, "recent": len(counts.recent)}
    return State(parameters=shape, arrays=arrays)


def restore(saved: State, classes: int, recent: int | None = None) -> Accumulators:
    """Reverse `state`. The ring starts empty if `recent` asks for another length."""
    saved.require("table of scores", 1, doublings=_DOUBLINGS, bin_bits=_BIN_BITS)
    scores = saved.array("recent", SCORE, defaults={"weight": 1.0})
    length = saved.parameters["recent"]
    counts = resized(create(length if recent is None else recent), classes)
    for name in _WHOLE:
        saved.load_into(name, getattr(counts, name))
    curve = saved.array("curve", learning_curve.CURVE_POINT)
    counts.curve[: len(curve)], counts.status["points"] = curve, len(curve)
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
def odds_of(proba: Floats, reference: int) -> float:
    """Give the odds of one class against the rest, which are finite and above zero."""
    rest = 0.0
    for slot in range(len(proba)):
        rest += proba[slot] if slot != reference else 0.0
    return float(max(proba[reference], _LEAST_PROBA) / max(rest, _LEAST_PROBA))


@inline
def _fill(score: Struct, reference: int, label: int, choice: int, proba: Floats) -> None:
    score.label, score.choice, score.is_reference = label, choice, label == reference
    score.loss, score.odds = 0.0, 1.0
    if choice >= 0:
        score.odds = odds_of(proba, reference)
        score.loss = -math.log(max(proba[label], _EPSILON))


@inline
def _plus(count: float, weight: float) -> float:
    """Add a weight, which may be negative. What only rounding has left is zero."""
    return count + weight if count + weight > _ROUNDING * count else 0.0


@inline
def _add(counts: Accumulators, score: Struct, proba: Floats, sign: int) -> None:
    """Add a score to the lifetime counts, or with a `sign` of -1 take it out again."""
    sums, status, label, choice = counts.sums[0], counts.status[0], score.label, score.choice
    weight = sign * score.weight
    if choice >= 0:
        bin_ = (int64(np.float64(score.odds).view(np.int64)) >> _SHIFT) - _LOWEST_BIN
        row, bin_ = int64(score.is_reference), max(0, min(BINS - 1, bin_))
        counts.odds[row, bin_] = _plus(counts.odds[row, bin_], weight)
        row, bin_ = int64(label == choice), int64(proba[choice] * CONFIDENCE_BINS)
        bin_ = max(0, min(CONFIDENCE_BINS - 1, bin_))
        counts.confidence[row, bin_] = _plus(counts.confidence[row, bin_], weight)
        counts.confusion[label, choice] = _plus(counts.confusion[label, choice], weight)
    sums.scored += sign
    sums.weight += weight
    sums.right += weight * (label == choice)
    sums.answered += weight * (choice >= 0)
    sums.loss += weight * score.loss
    sums.majority = _plus(sums.majority, weight * score.majority)
    sums.no_change = _plus(sums.no_change, weight * score.no_change)
    counts.support[label] = _plus(counts.support[label], weight)
    if status.commonest < 0 or counts.support[label] > counts.support[status.commonest]:
        status.commonest = label


@inline
def _score(counts: Accumulators, step: Struct, choice: int, proba: Floats) -> None:
    status, label = counts.status[0], int64(step.label)
    score = counts.recent[status.written % len(counts.recent)]
    status.written += 1
    status.reference = label if status.reference < 0 else status.reference
    score.key, score.weight = step.key, step.weight
    score.majority, score.no_change = label == status.commonest, label == status.latest
    _fill(score, status.reference, label, choice, proba)
    _add(counts, score, proba, int64(1))
    status.latest = label
    if learning_curve.is_due(counts.curve, status.points, counts.sums[0].scored):
        sums, recent = counts.sums[0], counts.recent[: status.written]
        status.points = learning_curve.add_point(counts.curve, status.points, sums, recent)


@routine
def _rescore(counts: Accumulators, step: Struct, choice: int, proba: Floats) -> None:
    """Score a prediction against its corrected label, in place of the withdrawn one.

    What the baselines answered at the time is not kept. They are taken to have said the commonest
    class.
    """
    status, score, length = counts.status[0], counts.spare[0], len(counts.recent)
    commonest, reference = status.commonest, max(status.reference, 0)
    for sign in range(-1, 2, 2):
        label = int64(step.label if sign > 0 else step.previous)
        score.weight = step.weight if sign > 0 else step.previous_weight
        score.majority = score.no_change = label == commonest
        _fill(score, reference, label, choice, proba)
        _add(counts, score, proba, sign)
    score.key = step.key
    for age in range(1, min(status.written, length) + 1):
        if counts.recent[(status.written - age) % length].key == step.key:
            counts.recent[(status.written - age) % length] = score
            break


@inline
def _count_example(counts: Accumulators, label: int, change: int) -> None:
    before = counts.learned[label]
    counts.learned[label] = max(0, before + change)
    counts.status[0].known += int64(counts.learned[label] > 0) - int64(before > 0)


@monomorphic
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
            judge(
                cutoffs[0], counts.learned, status.known, proba[number], classes, step.doubt, route
            )
        elif not step.action:  # A re-send gets the answer of its origin.
            step.choice, route.verdict = steps[step.origin].choice, routes[step.origin].verdict
            step.doubt = steps[step.origin].doubt
            for slot in range(classes):
                proba[number, slot] = proba[step.origin, slot]
        if step.action & LEARN and step.origin >= 0:
            choice = steps[step.origin].choice
            _score(counts, step, choice, proba[step.origin, :classes])
            errors[scored] = choice != step.label
            scored += 1
        if step.action & CORRECT:
            _count_example(counts, step.previous, -1)
            if step.origin >= 0:
                _rescore(counts, step, steps[step.origin].choice, proba[step.origin, :classes])
        if step.action & (LEARN | CORRECT):
            _count_example(counts, step.label, 1)
    return scored
