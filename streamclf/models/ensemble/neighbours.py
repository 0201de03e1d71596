"""The stage of the nearest-neighbour members: encode, search, vote and remember."""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import StructArray, inline, kernel
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.cells import NUMBER, admit, encode
from streamclf.models.ensemble.members import HORIZONS, KNN, hedged
from streamclf.models.ensemble.memory import VACANT, Memory, relabel, remember, window_slot
from streamclf.models.ensemble.metric import AGE, Metric, reweigh, set_heed
from streamclf.models.ensemble.search import Search, choose, distance_of, scan, slot_of
from streamclf.models.stacker import Evidence

_ALL = len(HORIZONS)
_NEAR, _WIDE = 8, 20  # neighbours in a vote


@kernel
def consult_neighbours(
    head: StructArray,
    values: StructArray,
    cells: StructArray,
    logits: NDArray[np.int16],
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
            encode(values[at], memory.scales, memory.vocabulary, cells[at])
        event = cells[step.first : step.last]
        set_heed(event, metric.fields)
        predicting, learning = step.action & PREDICT, step.action & LEARN
        if predicting or (learning and step.origin >= 0):
            scan(memory.codes, event, metric.fields, search)
            choose(search, window_slot(memory, 0), AGE * metric.age[0].weight)
            for member in range(2 * _ALL + 2 if predicting else 0):
                _vote(memory, search, member, logits[index], step.classes)
            if learning:
                reweigh(metric, memory, search, event, step.label)
        if learning:
            for at in range(step.first, step.last):
                if cells[at].kind != NUMBER:
                    admit(values[at], memory.vocabulary, cells[at])
            remember(memory, step, values, cells, search.sample)
        elif step.action & CORRECT:
            relabel(memory, step)
        for at in range(step.first, step.last):
            if cells[at].kind == NUMBER:
                values[at].value = cells[at].code


@inline
def _vote(memory: Memory, search: Search, member: int, evidence: Evidence, classes: int) -> None:
    """A near vote all but follows the nearest; a wide one tapers off towards its farthest."""
    horizon, tapering = member >> 1, member & 1
    keys, votes = search.nearest[horizon], search.votes
    least, most = distance_of(keys[0]) + 1.0, distance_of(keys[_WIDE]) + 2.0
    total = 0.0
    for rank in range(_WIDE if tapering else _NEAR):
        label = memory.labels[slot_of(memory, keys[rank])]
        if label != VACANT:
            distance = distance_of(keys[rank]) + 1.0
            vote = most - distance if tapering else (least / distance) ** 8
            if horizon == _ALL:
                # The archive favours small classes, so an example stands for those it dropped.
                held = memory.classes[label]
                stands_for = max(held.learned / (held.windowed + held.archived), 1.0)
                vote *= stands_for if tapering else math.sqrt(stands_for)
            votes[label] += vote
            total += vote
    for label in range(classes):
        if votes[label]:
            evidence[label, KNN + member] = hedged(votes[label] / total)
            votes[label] = 0.0
