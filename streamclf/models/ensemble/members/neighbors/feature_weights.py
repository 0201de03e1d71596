"""Online feature weighting, which learns how much each field should count in a distance.

After each search, the nearest examples of the true class (*hits*) are drawn in, and those of other
classes (*misses*) pushed out, in the manner of Relief: Kira and Rendell (1992), "A practical
approach to feature selection". An example's age counts as one more field, so the pace of drift is
learned too.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf.jit import Struct, StructArray, inline, int64, struct_dtype
from streamclf.models.ensemble.members.encoded_values import NUMBER, UNKNOWN_CATEGORY
from streamclf.models.ensemble.members.neighbors.example_memory import (
    BLOCK,
    VACANT,
    ExampleMemory,
    window_slot,
)
from streamclf.models.ensemble.members.neighbors.horizon_search import (
    BUCKETS,
    HORIZONS,
    LARGEST_GAP,
    SearchBuffers,
    distance_of,
    place_of,
    slot_of,
)

FEATURE_WEIGHT = struct_dtype(
    weight=np.float64,
    log=np.float64,  # its logarithm, which is what learning moves
)
NEUTRAL = np.array((1.0, 0.0), FEATURE_WEIGHT)
WEIGHTING_PROGRESS = struct_dtype(
    updates=np.int64,  # since the weights were last reset
    recent_error=np.float64,  # how often the nearest example has been wrong, lately
    usual_error=np.float64,  # and over a longer time
)

AGE_GAP = 1.5
"""The gap in codes that a step of age counts for, at a weight of one."""

_WHOLE_WINDOW = len(HORIZONS) - 1  # The horizon whose neighbours move the weights.
_NEIGHBORS = 5  # So many hits, and so many misses, move them.
_FIRST_RATE, _LAST_RATE = 0.2, 0.025  # The learning rate is their sum, and the first part fades
_RATE_SPAN = 100  # with the root of the updates, counted in spans of this many.
_MARGIN_SLOPE = 4.0  # How fast the rate falls as the margin between misses and hits grows.
_CLEAR_MARGIN = 0.8  # Beyond this there is too little to learn to be worth the time.
_DECAY = 1 - 3e-5  # Each update draws the logarithm of a weight this much towards zero,
_LARGEST_STEP = 0.25  # and moves it by no more than this,
_LARGEST_LOG = 6.0  # within these bounds.
_RECENT_SPAN, _USUAL_SPAN = 100, 2000  # The updates that the two error rates cover.
_DRIFT_RISE = 0.25  # Only a change of concept explains such a rise in the error rate,
_NEAR_CHANCE = 0.7  # to such a share of the error rate of guessing.
_RESET_SHARE = 0.75  # So much of each logarithm is then given up.
_LEAST_GATE, _LARGEST_GATE = 0.4, 1.2


class FeatureWeights(NamedTuple):
    fields: StructArray  # [column] of FEATURE_WEIGHT
    age: StructArray  # [1] of FEATURE_WEIGHT
    progress: StructArray  # [1] of WEIGHTING_PROGRESS


@inline
def set_gates(event: StructArray, fields: StructArray) -> None:
    """Pass the weights on to other members, softened, since those can find what these missed."""
    total = 0.0
    for at in range(len(event)):
        total += fields[event[at].column].weight
    for at in range(len(event)):
        share = np.float32(fields[event[at].column].weight * (len(event) / total))
        event[at].gate = min(_LEAST_GATE + math.sqrt(share), _LARGEST_GATE)


@inline
def update_feature_weights(
    weights: FeatureWeights,
    memory: ExampleMemory,
    search: SearchBuffers,
    event: StructArray,
    step: Struct,
) -> None:
    """Learn from the latest search, which was for `event`. Reorders its `nearest`."""
    label, newest = int64(step.label), window_slot(memory, 0)
    nearest = memory.labels[slot_of(newest, search.nearest[_WHOLE_WINDOW, 0])]
    _reset_on_drift(weights, memory.classes, nearest != label)
    hits, misses, to_hits, to_misses = _select_hits_and_misses(memory, search, label)
    margin = (to_misses * hits - to_hits * misses) / (to_misses * hits + to_hits * misses)
    if not (hits and misses and margin < _CLEAR_MARGIN):
        return
    units = search.units[0]
    rate = _LAST_RATE + _FIRST_RATE / math.sqrt(1.0 + weights.progress[0].updates / _RATE_SPAN)
    rate *= units.per_code * math.sqrt(len(event)) / (1.0 + math.exp(_MARGIN_SLOPE * margin))
    rate *= step.weight
    pull, age_pull = search.pull, 0.0
    for at in range(len(event)):
        pull[at] = 0.0
    for rank in range(hits + misses):
        key = search.nearest[_WHOLE_WINDOW, rank]
        slot = slot_of(newest, key)
        share = -rate / to_hits if memory.labels[slot] == label else rate / to_misses
        age_pull += share * AGE_GAP * place_of(key)
        codes = memory.codes[int64(slot) // BLOCK, :, int64(slot) % BLOCK]
        for at in range(len(event)):
            value = event[at]
            stored = np.int64(codes[np.uint64(value.column)])
            gap = abs(stored - value.code)
            pull[at] += share * min(gap if value.kind == NUMBER else gap * LARGEST_GAP, LARGEST_GAP)
    _move(weights.age[0], age_pull * weights.age[0].weight, _LARGEST_STEP)
    mean = units.total_weight / len(event)
    for at in range(len(event)):
        if event[at].kind != UNKNOWN_CATEGORY:
            field = weights.fields[event[at].column]
            # A light field moves a little more than its share, or noise would never quite go.
            scale = math.sqrt(field.weight * math.sqrt(field.weight * mean))
            _move(field, pull[at] * scale, _LARGEST_STEP)


@inline
def _select_hits_and_misses(
    memory: ExampleMemory, search: SearchBuffers, label: int
) -> tuple[int, int, float, float]:
    """Move them to the front of `nearest`, and return their counts and summed distances."""
    keys, newest = search.nearest[_WHOLE_WINDOW], window_slot(memory, 0)
    hits = misses = 0
    to_hits = to_misses = 1.0
    for rank in range(BUCKETS):
        key = keys[hits + misses] = keys[rank]
        other = memory.labels[slot_of(newest, key)]
        hit = (other == label) & (hits < _NEIGHBORS)
        miss = (other != label) & (other != VACANT) & (misses < _NEIGHBORS)
        hits, to_hits = hits + hit, to_hits + hit * distance_of(key)
        misses, to_misses = misses + miss, to_misses + miss * distance_of(key)
    return hits, misses, to_hits, to_misses


@inline
def _reset_on_drift(weights: FeatureWeights, classes: StructArray, wrong: bool) -> None:
    """Start nearly afresh when errors leap towards chance, so that lost fields can come back."""
    progress = weights.progress[0]
    progress.updates += 1
    recent, usual = progress.recent_error, progress.usual_error
    # The tiny terms keep the rates clear of slow, subnormal numbers.
    recent += (wrong - recent) / min(progress.updates, _RECENT_SPAN) + 1e-30
    usual += (wrong - usual) / min(progress.updates, _USUAL_SPAN) + 1e-30
    progress.recent_error, progress.usual_error = recent, usual
    if recent > usual + _DRIFT_RISE and recent > _NEAR_CHANCE * _chance_error(classes):
        progress.updates = 0
        for column in range(len(weights.fields)):
            field = weights.fields[column]
            _move(field, -_RESET_SHARE * field.log, _LARGEST_LOG)


@inline
def _chance_error(classes: StructArray) -> float:
    """Give the probability that two examples from the window differ in class."""
    total = same = 1e-9
    for label in range(len(classes)):
        total += classes[label].windowed
        same += classes[label].windowed * classes[label].windowed
    return 1.0 - same / (total * total)


@inline
def _move(feature: Struct, pull: float, most: float) -> None:
    log = _DECAY * feature.log + min(max(pull, -most), most)
    feature.log = min(max(log, -_LARGEST_LOG), _LARGEST_LOG)
    feature.weight = math.exp(np.float32(feature.log))
