"""The nearest-neighbour members: their votes, and the feature weights that they learn."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Table, inline, kernel, layout
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.blend.cells import KNOWN, NUMBER, admit, encode
from streamclf.models.blend.members import HORIZONS, KNN, hedged
from streamclf.models.blend.memory import BLOCK, VACANT, Memory, relabel, remember, window_slot
from streamclf.models.blend.search import (
    CAP,
    LANES,
    Search,
    choose,
    distance_of,
    place_of,
    scan,
    slot_of,
)
from streamclf.models.stacker import Evidence

RELEVANCE = layout(weight=np.float64, log=np.float64)

_ALL = len(HORIZONS)
_NEAR, _WIDE = 8, 20  # neighbours in a vote
_PULLS = 5  # neighbours of the example's class, and of others, that move the weights
_FIRST_RATE, _LAST_RATE = 0.2, 0.025
_CLEAR = 0.8  # a margin beyond which there is too little to learn to be worth the time
_KEEP = 1 - 3e-5
_LIMIT = 6.0  # on the logarithm of a weight
_AGE = 1.5  # the levels that a step of age counts for, at a weight of one


class Metric(NamedTuple):
    fields: Table  # [column]
    age: Table  # [1]: how old an example is counts as one more field, so drift is learned too
    vocabulary: Table


@kernel
def consult_neighbours(
    head: Table,
    values: Table,
    cells: Table,
    memo: NDArray[np.int16],
    memory: Memory,
    metric: Metric,
    search: Search,
) -> None:
    """Take screened steps: fill their `cells` and their evidence, and learn.

    The numbers in `values` are replaced by their levels.
    """
    for index in range(len(head)):
        step = head[index]
        for at in range(step.first, step.last):
            encode(values[at], memory.scales, metric.vocabulary, cells[at])
        event = cells[step.first : step.last]
        _heed(event, metric.fields)
        predicting, learning = step.action & PREDICT, step.action & LEARN
        if predicting or (learning and step.origin >= 0):
            unit = scan(memory.codes, event, metric.fields, search)
            ageing = unit * _AGE * metric.age[0].weight
            choose(search, window_slot(memory, 0), ageing)
            if predicting:
                for member in range(2 * _ALL + 2):
                    _vote(memory, search, member, memo[index], step.classes)
            if learning:
                _reweigh(memory, metric, search, event, step.label, unit)
        if learning:
            for at in range(step.first, step.last):
                if cells[at].kind != NUMBER:
                    admit(values[at], metric.vocabulary, cells[at])
            remember(memory, step, values, cells, search.sample)
        elif step.action & CORRECT:
            relabel(memory, step)
        for at in range(step.first, step.last):
            if cells[at].kind == NUMBER:
                values[at].value = cells[at].code


@inline
def _heed(event: Table, fields: Table) -> None:
    total = 0.0
    for at in range(len(event)):
        total += fields[event[at].column].weight
    for at in range(len(event)):
        share = np.float32(fields[event[at].column].weight * (len(event) / total))
        event[at].heed = min(0.4 + math.sqrt(share), 1.2)


@inline
def _vote(memory: Memory, search: Search, member: int, evidence: Evidence, classes: int) -> None:
    """A near vote all but follows the nearest; a wide one tapers off towards its farthest."""
    horizon, wide = member >> 1, member & 1
    keys, votes = search.nearest[horizon], search.votes
    least, most = distance_of(keys[0]) + 1.0, distance_of(keys[_WIDE]) + 2.0
    for label in range(classes):
        votes[label] = 0.0
    for rank in range(_WIDE if wide else _NEAR):
        label = memory.labels[slot_of(memory, keys[rank])]
        distance = distance_of(keys[rank]) + 1.0
        if label != VACANT:
            votes[label] += most - distance if wide else (least / distance) ** 8
    total = 1e-300
    for label in range(classes):
        if horizon == _ALL and votes[label] > 0:
            # The archive favours small classes; each example stands for those that it dropped.
            held = memory.classes[label]
            stands_for = max(held.learned / (held.windowed + held.archived), 1.0)
            votes[label] *= stands_for if wide else math.sqrt(stands_for)
        total += votes[label]
    for label in range(classes):
        evidence[label, KNN + member] = hedged(votes[label] * (1.0 / total))


@inline
def _reweigh(
    memory: Memory, metric: Metric, search: Search, event: Table, label: int, unit: float
) -> None:
    """Draw the nearest examples of the same class in, and push those of other classes out."""
    keys = search.nearest[_ALL - 1]
    hits, misses, chosen = 0, 0, 0
    to_hits = to_misses = 1.0
    for rank in range(LANES):
        other = memory.labels[slot_of(memory, keys[rank])]
        hit = other == label and hits < _PULLS
        miss = other != label and other != VACANT and misses < _PULLS
        hits, to_hits = hits + hit, to_hits + hit * distance_of(keys[rank])
        misses, to_misses = misses + miss, to_misses + miss * distance_of(keys[rank])
        keys[chosen] = keys[rank]
        chosen += hit or miss
    if not (hits and misses):
        return
    margin = (to_misses * hits - to_hits * misses) / (to_misses * hits + to_hits * misses)
    if margin > _CLEAR:
        return
    rate = _LAST_RATE + _FIRST_RATE / math.sqrt(1.0 + memory.cursor[0].stored / 100)
    rate *= unit * math.sqrt(len(event)) / (1.0 + math.exp(4.0 * margin))
    pull, age_pull = search.pull, 0.0
    for at in range(len(event)):
        pull[at] = 0.0
    for rank in range(chosen):
        slot = slot_of(memory, keys[rank])
        share = -rate / to_hits if memory.labels[slot] == label else rate / to_misses
        age_pull += share * _AGE * place_of(keys[rank])
        for at in range(len(event)):
            cell = event[at]
            gap = abs(np.int64(memory.codes[slot // BLOCK, cell.column, slot % BLOCK]) - cell.code)
            pull[at] += share * min(gap if cell.kind == NUMBER else gap * CAP, CAP)
    _nudge(metric.age[0], age_pull * metric.age[0].weight)
    mean = search.total_gain[0] / unit / len(event)
    for at in range(len(event)):
        if event[at].kind <= KNOWN:
            field = metric.fields[event[at].column]
            # A light field moves a little more than its share, or noise would never quite go.
            _nudge(field, pull[at] * math.sqrt(field.weight * math.sqrt(field.weight * mean)))


@inline
def _nudge(relevance: Any, pull: float) -> None:
    log = _KEEP * relevance.log + min(max(pull, -0.25), 0.25)
    relevance.log = min(max(log, -_LIMIT), _LIMIT)
    relevance.weight = math.exp(np.float32(relevance.log))
