"""The last stage: the members' evidence becomes an answer, and labels teach the stackers."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, int64, kernel, routine
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble import members
from streamclf.models.ensemble.calibration import calibrate, recalibrate
from streamclf.models.ensemble.census import (
    LIVE,
    SCARCE,
    SETTLED,
    SORTED,
    Census,
    allow_for_noise,
    count_label,
    live_lane,
    quiet_lane,
    toward_priors,
)
from streamclf.models.ensemble.members import FADING, FIELDS, LASTING, PRIOR, TEXT, hedged
from streamclf.models.ensemble.screen import Screened
from streamclf.models.stacker import Evidence, Stacker, adjust, judge, mix, new_stacker, quantise

_ORDERLESS = {"knn_all_near": 0.3, "knn_all_wide": 0.4, "bayes_lasting": 0.3}
_DESCENDING = {"network": 0.2, "additive": 0.2, "linear": 0.2}
_LANES = {
    LIVE: (0.07, dict.fromkeys(members.MEMBERS, 0.08) | _DESCENDING | {"bayes_lasting": 0.2}),
    SCARCE: (
        0.07,
        dict.fromkeys(members.MEMBERS, 0.0) | {"knn_all_near": 0.5, "bayes_lasting": 0.5},
    ),
    SETTLED: (0.035, _ORDERLESS | _DESCENDING),
    SORTED: (0.0, _ORDERLESS),
}
"""Each lane's learning rate, and the members that it hears, with their first weights."""

_FEWEST_LABELS = 20  # On fewer, a run of bad luck could turn every weight negative.


class Stackers(NamedTuple):
    members: Stacker
    sources: Stacker  # for events that have both fields and text


class Opinions(NamedTuple):
    """Scratch arrays of probabilities."""

    lasting: Floats  # [half of a step, class]
    fading: Floats  # [step, class]
    again: Floats  # [class]


def new_stackers() -> Stackers:
    lanes = _LANES.values()
    weights = [[heard.get(name, 0.0) for name in members.MEMBERS] for _, heard in lanes]
    rates = [[rate * (name in heard) for name in members.MEMBERS] for rate, heard in lanes]
    return Stackers(
        new_stacker(weights, rates, members.KNN, damping=8.0),
        # Fields and text each count the prior, so this one starts by taking one of them back.
        new_stacker([0.5, 1.0, -0.5], 0.03, FIELDS, keep=0.9999, damping=1.0),
    )


@kernel
def decide(
    head: StructArray,
    screened: Screened,
    proba: Floats,
    logits: NDArray[np.int16],
    has_text: bool,
    census: Census,
    stackers: Stackers,
    opinions: Opinions,
) -> None:
    """Answer and learn. If `has_text`, the text model's answers are already in `proba`."""
    for index in range(len(head)):
        step, seen = head[index], screened.head[index]
        both = has_text and step.first_token < step.last_token
        if seen.action & PREDICT:
            for label in range(step.classes):
                logits[index, label, LASTING] = hedged(opinions.lasting[2 * index, label])
                logits[index, label, FADING] = hedged(opinions.fading[index, label])
            step.choice = _answer(stackers, census, logits[index], proba[index], both, seen)
        elif step.action & PREDICT:
            step.choice = screened.whole[index].choice if has_text else -1
            if step.choice < 0:
                step.choice = toward_priors(census.counts, 1.0, int64(step.classes), proba[index])
        row = index if seen.action & PREDICT else step.origin
        if seen.action & LEARN and row >= 0 and proba[row, step.label] > 0:
            _teach(stackers, census, logits[row], proba[row], both, step, opinions.again)
        if step.action & (LEARN | CORRECT):
            count_label(census, step)


@inline
def _answer(
    stackers: Stackers, census: Census, evidence: Evidence, proba: Floats, both: bool, step: Struct
) -> int:
    classes, counts = int64(step.classes), census.counts
    # Until some class comes back after another, the latest labels say nothing of other events.
    live = census.order[0].returns and not step.since_label
    lane = live_lane(census, evidence, classes) if live else quiet_lane(census, classes)
    if both:
        _note(proba, classes, evidence, int64(TEXT))
        toward_priors(counts, 1.0, classes, proba)
        _note(proba, classes, evidence, int64(PRIOR))
        for label in range(classes):
            if evidence[label, TEXT] == 0:  # This class never came with text.
                evidence[label, TEXT] = evidence[label, PRIOR]
    mix(stackers.members, lane, evidence, counts, classes, proba)
    if not both:
        choice = toward_priors(counts, census.noise[lane], classes, proba)
        if choice >= 0:
            calibrate(census.knots[lane], choice, classes, proba)
        return choice
    _note(proba, classes, evidence, int64(FIELDS))
    return mix(stackers.sources, int64(0), evidence, counts, classes, proba)


@routine
def _note(proba: Floats, classes: int, evidence: Evidence, source: int) -> None:
    """Keep probabilities as evidence, which is positive for every class that has any."""
    for label in range(classes):
        if proba[label] > 0:
            evidence[label, source] = quantise(math.log(3.0 + proba[label] * 1e12))


@inline
def _teach(
    stackers: Stackers,
    census: Census,
    evidence: Evidence,
    given: Floats,
    both: bool,
    step: Struct,
    again: Floats,
) -> None:
    """Weights move by what they would answer now, to the evidence that there was at the time."""
    classes, label = int64(step.classes), int64(step.label)
    judge(stackers.members, evidence, given, classes, label)
    if not census.order[0].returns or census.order[0].labels < _FEWEST_LABELS:
        return
    for lane in live_lane(census, evidence, classes), quiet_lane(census, classes):
        if lane == SORTED:
            break
        choice = mix(stackers.members, lane, evidence, given, classes, again)
        prior = census.counts[choice] / max(census.order[0].labels, 1)
        sureness = again[choice] + census.noise[lane] * (prior - again[choice])
        recalibrate(census.knots[lane], sureness, choice == label)
        allow_for_noise(census, lane, classes, label, again)
        adjust(stackers.members, lane, evidence, again, classes, label)
    if both:
        judge(stackers.sources, evidence, given, classes, label)
        mix(stackers.sources, int64(0), evidence, given, classes, again)
        adjust(stackers.sources, int64(0), evidence, again, classes, label)
