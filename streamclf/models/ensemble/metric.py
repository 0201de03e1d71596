"""Learns how much each field should count in a distance.

After each search, the nearest examples of the true class are drawn in, and those of other classes
pushed out. An example's age counts as one more field, so the pace of drift is learned too.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.models.ensemble.cells import KNOWN, NUMBER
from streamclf.models.ensemble.members import HORIZONS
from streamclf.models.ensemble.memory import BLOCK, VACANT, Memory
from streamclf.models.ensemble.search import CAP, LANES, Search, distance_of, place_of, slot_of

RELEVANCE = struct_dtype(weight=np.float64, log=np.float64)
NEUTRAL = (1.0, 0.0)
PROGRESS = struct_dtype(lessons=np.int64, lately=np.float64, usually=np.float64)
"""The lessons since the last fresh start, and how often the nearest example has been wrong."""

AGE = 1.5
"""The levels that a step of age counts for, at a weight of one."""

_WINDOW = len(HORIZONS) - 1
_PULLS = 5  # neighbours of the true class, and of others, that move the weights
_FIRST_RATE, _LAST_RATE = 0.2, 0.025
_CLEAR = 0.8  # a margin beyond which there is too little to learn to be worth the time
_KEEP = 1 - 3e-5
_LIMIT = 6.0  # on the logarithm of a weight
_SHOCK = 0.25  # a rise in the share of errors that only a change of concept explains


class Metric(NamedTuple):
    fields: StructArray  # [column]
    age: StructArray  # [1]
    progress: StructArray  # [1]


def empty_metric() -> Metric:
    return Metric(np.zeros(0, RELEVANCE), np.array([NEUTRAL], RELEVANCE), np.zeros(1, PROGRESS))


def resized_metric(metric: Metric, columns: int) -> Metric:
    fields = grown(metric.fields, (columns,))
    fields[len(metric.fields) :] = NEUTRAL
    return metric._replace(fields=fields)


@inline
def set_heed(event: StructArray, fields: StructArray) -> None:
    """Pass the weights on to the network, softened, since it can find what they have missed."""
    total = 0.0
    for at in range(len(event)):
        total += fields[event[at].column].weight
    for at in range(len(event)):
        share = np.float32(fields[event[at].column].weight * (len(event) / total))
        event[at].heed = min(0.4 + math.sqrt(share), 1.2)


@inline
def reweigh(metric: Metric, memory: Memory, search: Search, event: StructArray, label: int) -> None:
    """Learn from the latest search, which was for `event`. Reorders its `nearest`."""
    nearest = memory.labels[slot_of(memory, search.nearest[_WINDOW, 0])]
    _watch_for_shock(metric, memory.classes, nearest != label)
    hits, misses, to_hits, to_misses = _gather(memory, search, label)
    margin = (to_misses * hits - to_hits * misses) / (to_misses * hits + to_hits * misses)
    if not (hits and misses and margin < _CLEAR):
        return
    rate = _LAST_RATE + _FIRST_RATE / math.sqrt(1.0 + metric.progress[0].lessons / 100)
    rate *= search.units[0].level * math.sqrt(len(event)) / (1.0 + math.exp(4.0 * margin))
    pull, age_pull = search.pull, 0.0
    for at in range(len(event)):
        pull[at] = 0.0
    for rank in range(hits + misses):
        key = search.nearest[_WINDOW, rank]
        slot = slot_of(memory, key)
        share = -rate / to_hits if memory.labels[slot] == label else rate / to_misses
        age_pull += share * AGE * place_of(key)
        for at in range(len(event)):
            cell = event[at]
            gap = abs(np.int64(memory.codes[slot // BLOCK, cell.column, slot % BLOCK]) - cell.code)
            pull[at] += share * min(gap if cell.kind == NUMBER else gap * CAP, CAP)
    _nudge(metric.age[0], age_pull * metric.age[0].weight)
    mean = search.units[0].weight / len(event)
    for at in range(len(event)):
        if event[at].kind <= KNOWN:
            field = metric.fields[event[at].column]
            # A light field moves a little more than its share, or noise would never quite go.
            _nudge(field, pull[at] * math.sqrt(field.weight * math.sqrt(field.weight * mean)))


@inline
def _gather(memory: Memory, search: Search, label: int) -> tuple[int, int, float, float]:
    """Move the neighbours that pull to the front; returns their counts and summed distances."""
    keys = search.nearest[_WINDOW]
    hits = misses = 0
    to_hits = to_misses = 1.0
    for rank in range(LANES):
        key = keys[hits + misses] = keys[rank]
        other = memory.labels[slot_of(memory, key)]
        hit = (other == label) & (hits < _PULLS)
        miss = (other != label) & (other != VACANT) & (misses < _PULLS)
        hits, to_hits = hits + hit, to_hits + hit * distance_of(key)
        misses, to_misses = misses + miss, to_misses + miss * distance_of(key)
    return hits, misses, to_hits, to_misses


@inline
def _watch_for_shock(metric: Metric, classes: StructArray, wrong: bool) -> None:
    """Start nearly afresh when errors leap towards chance, so that lost fields can come back."""
    progress = metric.progress[0]
    progress.lessons += 1
    progress.lately += (wrong - progress.lately) / min(progress.lessons, 100) + 1e-30
    progress.usually += (wrong - progress.usually) / min(progress.lessons, 2000) + 1e-30
    if progress.lately > progress.usually + _SHOCK and progress.lately > 0.7 * _chance(classes):
        progress.lessons = 0
        for column in range(len(metric.fields)):
            _nudge(metric.fields[column], -0.75 * metric.fields[column].log, _LIMIT)


@inline
def _chance(classes: StructArray) -> float:
    """How often two examples from the window differ in class."""
    total = same = 1e-9
    for label in range(len(classes)):
        total += classes[label].windowed
        same += classes[label].windowed * classes[label].windowed
    return 1.0 - same / (total * total)


@inline
def _nudge(relevance: Struct, pull: float, most: float = 0.25) -> None:
    log = _KEEP * relevance.log + min(max(pull, -most), most)
    relevance.log = min(max(log, -_LIMIT), _LIMIT)
    relevance.weight = math.exp(np.float32(relevance.log))
