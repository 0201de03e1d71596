"""The member that learns what each category, and each pair of them, says of the class.

A manager and a resource may be harmless apart and telling together, and with thousands of each, no
tree has the leaves to say so. Here each such *context* counts its own labels. Its *evidence* for a
class is the log of how much commoner that is there than overall. The evidence is added up, with a
weight for each two columns that is learned by AdaGrad, so fields that say nothing or that repeat
each other count for little. This is context mixing: Mahoney (2005), "Adaptive weighing of context
models for lossless data compression".
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.hashing import mix
from streamclf.jit.simd import Lanes, encoding, filled, load, store, total, where
from streamclf.models.base import CORRECT, LEARN, PREDICT, NameLookup
from streamclf.models.ensemble.members.interface import Logit, Member, Regime, ScreenedRun
from streamclf.models.ensemble.members.pairs.context_table import (
    GROUPS,
    LANES,
    ContextTable,
    add_count,
    claim_context,
    counts_in,
    find_context,
    forget_in_table,
    new_table,
    prefetch_context,
    restored_table,
    table_state,
)
from streamclf.models.stacker import to_logit
from streamclf.persist.state import State

MOST_PAIRED = 10
"""Of an event that has more categories, only the most relevant are paired."""

PAIR_WEIGHT = struct_dtype(
    weight=np.float32,  # beyond a context's equal share of `_INITIAL_WEIGHT`
    squared_gradients=np.float32,
)
_CONTEXT = struct_dtype(
    hashed=np.uint64,
    first=np.int32,  # its two columns, which are the same for a single category
    second=np.int32,
    gate=np.float32,  # how relevant a single category's field seems
)

_WEIGHED_COLUMNS = 64  # Columns that are so far apart share their weights.
_PRIOR_EXAMPLES = 3.0  # A context's counts start from so many examples' worth of the overall ones.
_INITIAL_WEIGHT = 2.0  # Of all an event's contexts together.
_RATE = np.float32(0.07)
_NEGLIGIBLE_ERROR = 0.002  # So little is not worth a step.
_DECAY = np.float32(0.9999)  # The share of AdaGrad's accumulator that outlives an update.
_LEAST_LOG_ODDS = -10.0  # A class that is further behind gets the same logit.


class PairArrays(NamedTuple):
    """What the kernel sees of a `PairsMember`."""

    table: ContextTable
    weights: StructArray  # [column, column] of PAIR_WEIGHT, modulo _WEIGHED_COLUMNS
    superseded: NDArray[np.bool_]  # [column]: its labels come in spells, so counts would mislead
    masses: Floats  # [class]: the weight of its examples that had a category
    scores: Floats  # [class]: scratch, like the rest
    groups: NDArray[np.float32]  # [lane]
    paired: Ints  # [MOST_PAIRED]: which of the single contexts are
    contexts: StructArray  # of _CONTEXT
    evidence: NDArray[np.float32]  # [context, lane]


class PairsMember(Member):
    """It has no opinion on an event without categories, and takes no memory until one comes."""

    name = "pairs"
    logits = (
        Logit(
            name,
            {Regime.LIVE: 0.2, Regime.LATE: 0.25, Regime.RARE_CLASS: 0.2, Regime.SHUFFLED: 0.25},
        ),
    )

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self.arrays = PairArrays(
            table=new_table(with_room=False),
            weights=np.zeros((_WEIGHED_COLUMNS, _WEIGHED_COLUMNS), PAIR_WEIGHT),
            superseded=np.zeros(0, np.bool_),
            masses=np.zeros(0),
            scores=np.zeros(0),
            groups=np.zeros(LANES, np.float32),
            paired=np.zeros(MOST_PAIRED, np.int64),
            contexts=np.zeros(0, _CONTEXT),
            evidence=np.zeros((0, LANES), np.float32),
        )

    def resize(self, columns: int, classes: int) -> None:
        contexts = columns + math.comb(MOST_PAIRED, 2)
        self.arrays = self.arrays._replace(
            superseded=grown(self.arrays.superseded, (columns,)),
            masses=grown(self.arrays.masses, (classes,)),
            scores=np.zeros(classes),
            contexts=np.zeros(contexts, _CONTEXT),
            evidence=np.zeros((contexts, LANES), np.float32),
        )

    def bind_names(self, names: NameLookup) -> None:
        self.arrays.superseded[:] = False
        self.arrays.superseded[list(names.superseded())] = True

    def run(self, run: ScreenedRun) -> None:
        if run.has_categories:
            if not len(self.arrays.table.slots):
                self.arrays = self.arrays._replace(table=new_table())
            head, values, _ = run.fields
            run_pairs(head, values, run.encoded, run.answers.logits, self.first_column, self.arrays)

    def forget(self, columns: Ints, classes: Ints) -> None:
        table, weights, _, masses, *_ = self.arrays
        forget_in_table(table, columns, classes)
        weights[columns % _WEIGHED_COLUMNS] = weights[:, columns % _WEIGHED_COLUMNS] = 0
        masses[classes] = 0

    @property
    def nbytes(self) -> int:
        return 4 * LANES * int(self.arrays.table.used[0]) + self.arrays.weights.nbytes

    def state(self) -> State:
        table, weights, _, masses, *_ = self.arrays
        arrays = {"weights": weights, "masses": masses}
        return State(arrays=arrays, parts={"table": table_state(table)})

    def restore(self, state: State) -> None:
        state.require("category pairs", 1)
        state.load_into("weights", self.arrays.weights)
        state.load_into("masses", self.arrays.masses)
        self.arrays = self.arrays._replace(table=restored_table(state.parts["table"]))


@monomorphic
@kernel
def run_pairs(
    head: StructArray,
    values: StructArray,
    encoded: StructArray,
    logits: NDArray[np.int16],
    column: int,
    pairs: PairArrays,
) -> None:
    """Write the logits of the steps to predict, and learn from the labelled ones."""
    for index in range(len(head)):
        step = head[index]
        event = slice(step.first, step.last)
        contexts = pairs.contexts[: _list_contexts(values[event], encoded[event], pairs)]
        if not (step.action and len(contexts)):
            continue
        classes = int64(step.classes)
        if _score_classes(pairs, contexts, classes):
            for label in range(classes if step.action & PREDICT else 0):
                logits[index, label, column] = to_logit(
                    max(pairs.scores[label] - _LEAST_LOG_ODDS, 0.0)
                )
            if step.action & LEARN and pairs.masses[step.label] > 0:
                _update_weights(pairs, contexts, step)
        if step.action & (LEARN | CORRECT):
            _count_example(pairs, contexts, step)


@inline
def _list_contexts(event: StructArray, encoded: StructArray, pairs: PairArrays) -> int:
    """Fill `contexts` with the event's, the single ones first, and return how many there are."""
    contexts, paired, count, chosen = pairs.contexts, pairs.paired, 0, 0
    for at in range(len(event)):
        if not event[at].categorical or pairs.superseded[event[at].column]:
            continue
        single = contexts[count]
        single.hashed = mix(np.uint64(int64(event[at].value)))
        single.first = single.second = event[at].column
        single.gate, least = encoded[at].gate, chosen
        if chosen == MOST_PAIRED:
            least = 0
            for other in range(MOST_PAIRED):
                least = (
                    other if contexts[paired[other]].gate <= contexts[paired[least]].gate else least
                )
        if chosen < MOST_PAIRED or single.gate > contexts[paired[least]].gate:
            paired[least] = count
        count, chosen = count + 1, min(chosen + 1, MOST_PAIRED)
    for second in range(chosen):
        for first in range(second):
            one, other, both = contexts[paired[first]], contexts[paired[second]], contexts[count]
            both.hashed = one.hashed + other.hashed
            both.first, both.second = min(one.first, other.first), max(one.first, other.first)
            count += 1
    for at in range(count):
        prefetch_context(pairs.table, contexts[at].hashed)
    return count


@inline
def _weight_of(pairs: PairArrays, context: Struct) -> Struct:
    mask = _WEIGHED_COLUMNS - 1
    return pairs.weights[context.first & mask, context.second & mask]


@inline
def _rough_log(lanes: Lanes) -> Lanes:
    """Follow the logarithm by a straight line between each two powers of two."""
    return (encoding(lanes) - np.float32(127 << 23)) * np.float32(math.log(2) / (1 << 23))


@inline
def _score_classes(pairs: PairArrays, contexts: StructArray, classes: int) -> bool:
    """Fill `scores` with log-odds against the likeliest class, and say whether any is known."""
    masses, scores, groups = pairs.masses, pairs.scores, pairs.groups
    sums = filled(np.float32(0), LANES)
    store(groups, (0,), sums)
    for label in range(classes):
        groups[label % GROUPS] += masses[label]
    by_group = load(groups, (0,), LANES)
    rarities = where(by_group > 0, total(by_group) / (by_group * _PRIOR_EXAMPLES), 0)
    share = np.float32(_INITIAL_WEIGHT / len(contexts))
    for at in range(len(contexts)):
        counts = counts_in(pairs.table, find_context(pairs.table, contexts[at].hashed))
        evidence = _rough_log(counts * rarities + 1)
        store(pairs.evidence, (at, 0), evidence)
        sums = sums + evidence * (share + _weight_of(pairs, contexts[at]).weight)
    store(groups, (0,), sums)
    best = -math.inf
    for label in range(classes):
        known = masses[label] > 0
        scores[label] = math.log(masses[label]) + groups[label % GROUPS] if known else -math.inf
        best = max(best, scores[label])
    for label in range(classes):
        scores[label] -= best
    return best > -math.inf


@inline
def _update_weights(pairs: PairArrays, contexts: StructArray, step: Struct) -> None:
    """Move the weights down the log loss of the event that has just been scored."""
    groups = pairs.groups
    store(groups, (0,), filled(np.float32(0), LANES))
    for label in range(step.classes):
        groups[label % GROUPS] += math.exp(pairs.scores[label])
    odds = total(load(groups, (0,), LANES))
    groups[step.label % GROUPS] -= odds
    if -groups[step.label % GROUPS] < _NEGLIGIBLE_ERROR * odds:
        return
    errors = load(groups, (0,), LANES) * np.float32(step.weight / odds)
    for at in range(len(contexts)):
        gradient = total(load(pairs.evidence, (at, 0), LANES) * errors)
        pair = _weight_of(pairs, contexts[at])
        squares = _DECAY * pair.squared_gradients + gradient * gradient + np.float32(1e-30)
        pair.squared_gradients = squares
        pair.weight -= _RATE * gradient / math.sqrt(squares + np.float32(1))


@inline
def _count_example(pairs: PairArrays, contexts: StructArray, step: Struct) -> None:
    table, masses, corrects = pairs.table, pairs.masses, step.action & CORRECT
    if corrects:
        masses[step.previous] = max(masses[step.previous] - step.previous_weight, 0.0)
    masses[step.label] += step.weight
    group, weight = step.label % GROUPS, step.weight
    for context in contexts:
        slot = claim_context(table, context.hashed, context.first, context.second)
        if corrects:
            add_count(table, slot, step.previous % GROUPS, -step.previous_weight)
        add_count(table, slot, group, weight)
