"""Nearest neighbours at four horizons, each with a near and a wide vote.

This member also encodes the values for the others, because the quantile transforms are fitted to
its examples and the gates come from its feature weights.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Floats, Ints, Struct, StructArray, inline, kernel
from streamclf.jit.arrays import grown, with_slack
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import CORRECT, LEARN, NO_LABELS, PREDICT, NameLookup
from streamclf.models.ensemble.members.encoded_values import CATEGORY_SLOTS, NUMBER
from streamclf.models.ensemble.members.interface import (
    Logit,
    Member,
    Regime,
    ScreenedRun,
    smoothed_logit,
)
from streamclf.models.ensemble.members.neighbors.category_table import (
    CACHED_CATEGORY,
    WAYS,
    count_category,
    encode_category,
)
from streamclf.models.ensemble.members.neighbors.example_memory import (
    ARCHIVE,
    BLOCK,
    CLASS_HOLDING,
    MEMORY_POSITION,
    MISSING,
    SLOTS,
    VACANT,
    WINDOW,
    ExampleMemory,
    rebuild_codes,
    relabel,
    store_example,
    window_slot,
)
from streamclf.models.ensemble.members.neighbors.feature_weights import (
    AGE_GAP,
    FEATURE_WEIGHT,
    NEUTRAL,
    WEIGHTING_PROGRESS,
    FeatureWeights,
    set_gates,
    update_feature_weights,
)
from streamclf.models.ensemble.members.neighbors.horizon_search import (
    HORIZONS,
    SearchBuffers,
    distance_of,
    measure_distances,
    new_search_buffers,
    rank_nearest,
    slot_of,
)
from streamclf.models.ensemble.members.neighbors.nearest_examples import find_nearest_examples
from streamclf.models.ensemble.members.neighbors.quantiles import QUANTILE_TRANSFORM, quantile_code
from streamclf.models.erased import Erased
from streamclf.models.explainable import NEIGHBORS, Reasons, name_neighbors
from streamclf.models.stacker import Logits
from streamclf.persist.state import State

_WHOLE_MEMORY = len(HORIZONS)  # The number of the last horizon.
_NEAR, _WIDE = 8, 20  # How many neighbours each vote has.
_NEAR_POWER = 8  # A near vote falls with this power of the distance.
_USUAL_SAMPLE = 128  # A column's usual value is the median of about so many examples.

_WHILE_LABELS_COME = {Regime.LIVE: 0.08, Regime.RARE_CLASS: 0.0}


class NeighborsMember(Member):
    """Owns the example memory and the feature weights, and writes a logit for each vote."""

    name = "neighbors"
    logits = (
        *(
            Logit(f"knn_{horizon}_{vote}", _WHILE_LABELS_COME)
            for horizon in HORIZONS
            for vote in ("near", "wide")
        ),
        Logit(
            "knn_all_near",
            _WHILE_LABELS_COME | {Regime.RARE_CLASS: 0.5, Regime.SHUFFLED: 0.3, Regime.SORTED: 0.3},
            detects_rare_classes=True,
        ),
        Logit("knn_all_wide", _WHILE_LABELS_COME | {Regime.SHUFFLED: 0.4, Regime.SORTED: 0.4}),
    )
    encodes_values = True

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self.memory = ExampleMemory(
            codes=np.zeros((SLOTS // BLOCK, 0, BLOCK), np.int16),
            values=np.zeros((SLOTS, 0)),
            labels=np.full(SLOTS, VACANT, np.int16),
            keys=np.zeros(SLOTS, np.uint64),
            weights=np.zeros(SLOTS, np.float32),
            serials=np.zeros(SLOTS, np.int64),
            transforms=np.zeros(0, QUANTILE_TRANSFORM),
            categories=np.zeros(CATEGORY_SLOTS, CACHED_CATEGORY),
            classes=np.zeros(0, CLASS_HOLDING),
            position=np.zeros(1, MEMORY_POSITION),
        )
        self.weights = FeatureWeights(
            np.zeros(0, FEATURE_WEIGHT), np.full(1, NEUTRAL), np.zeros(1, WEIGHTING_PROGRESS)
        )
        self.resize(0, 0)

    def resize(self, columns: int, classes: int) -> None:
        self._columns, room, memory = columns, with_slack(columns), self.memory
        self.memory = memory._replace(
            codes=grown(memory.codes, (SLOTS // BLOCK, room, BLOCK), MISSING),
            values=grown(memory.values, (SLOTS, room), math.nan),
            transforms=grown(memory.transforms, (room,)),
            classes=grown(memory.classes, (classes,)),
        )
        fields = grown(self.weights.fields, (room,))
        fields[len(self.weights.fields) :] = NEUTRAL
        self.weights = self.weights._replace(fields=fields)
        self.search = new_search_buffers(room, classes)

    def run(self, run: ScreenedRun) -> None:
        head, values, _ = run.fields
        outputs = run.encoded, run.scaled, run.answers.logits, self.first_column
        run_neighbors(
            head, run.given.head, values, *outputs, self.memory, self.weights, self.search
        )

    def forget(self, columns: Ints, classes: Ints) -> None:
        memory = self.memory
        memory.codes[:, columns], memory.values[:, columns] = MISSING, math.nan
        memory.transforms[columns] = 0
        memory.categories[np.isin(memory.categories["column"], columns)] = 0
        self.weights.fields[columns] = NEUTRAL
        self._vacate(np.flatnonzero(np.isin(memory.labels, classes)))
        memory.classes[classes] = 0

    def erase(self, erased: Erased) -> None:
        self._vacate(np.flatnonzero(erased.among(self.memory.keys, self.memory.values)))
        self._count_holdings()

    def _vacate(self, slots: Ints) -> None:
        memory = self.memory
        memory.codes[slots // BLOCK, :, slots % BLOCK] = MISSING
        memory.values[slots], memory.labels[slots] = math.nan, VACANT

    def _count_holdings(self) -> None:
        labels, holdings = self.memory.labels, self.memory.classes
        for part, held in ("archived", labels[:ARCHIVE]), ("windowed", labels[ARCHIVE:]):
            holdings[part] = np.bincount(held[held != VACANT], minlength=len(holdings))

    def explain(self, run: ScreenedRun, rivals: Ints, names: Sequence[NameLookup]) -> list[Reasons]:
        head, memory = run.fields.head, self.memory
        head["action"] = 0  # So the values are only encoded.
        self.run(run)
        slots, distances = np.full((len(head), NEIGHBORS), -1), np.zeros((len(head), NEIGHBORS))
        search, ranks = (memory, self.weights.fields, self.search), np.zeros(NEIGHBORS, np.int64)
        find_nearest_examples(head, run.encoded, *search, slots, distances, ranks)
        found = slots >= 0
        examples = memory.keys[slots[found]], distances[found], memory.labels[slots[found]]
        return [{"neighbors": own} for own in name_neighbors(found.nonzero()[0], *examples, names)]

    def usual_values(self, columns: Ints) -> Floats:
        slots = ARCHIVE + np.flatnonzero(self.memory.labels[ARCHIVE:] != VACANT)
        sample = self.memory.values[np.ix_(slots[:: 1 + len(slots) // _USUAL_SAMPLE], columns)]
        present = np.count_nonzero(~np.isnan(sample), axis=0)
        usual, common = np.full(len(columns), math.nan), np.flatnonzero(2 * present > len(sample))
        usual[common] = np.sort(sample, axis=0)[present[common] // 2, common]
        return usual

    def column_weights(self) -> Floats:
        categories, seen = self.memory.categories, self.memory.transforms["seen"] > 0
        seen[categories["column"][categories["uses"] > 0]] = True
        return np.where(seen, self.weights.fields["weight"], math.nan)[: self._columns]

    @property
    def nbytes(self) -> int:
        examples = min(int(self.memory.position["stored"][0]), SLOTS)
        return examples * (8 * self._columns + 30) + self._columns * QUANTILE_TRANSFORM.itemsize

    def state(self) -> State:
        """Save the slots too: they decide what is evicted next, and who shares a bucket."""
        memory, columns = self.memory, self._columns
        slots = np.flatnonzero(memory.labels != VACANT)
        category_slots = np.flatnonzero(memory.categories["uses"])
        return State(
            parameters=_parameters(),
            arrays={
                "slots": slots,
                "values": memory.values[slots, :columns],
                "labels": memory.labels[slots],
                "keys": memory.keys[slots],
                "example_weights": memory.weights[slots],
                "serials": memory.serials[slots],
                "position": memory.position,
                "class_counts": memory.classes["learned"].copy(),
                "transforms": memory.transforms[:columns],
                "category_slots": category_slots,
                "categories": memory.categories[category_slots],
                "field_weights": self.weights.fields[:columns],
                "age_weight": self.weights.age,
                "weighting_progress": self.weights.progress,
            },
        )

    def restore(self, state: State) -> None:
        state.require("neighbour memory", 1, **_parameters())
        memory, columns, classes = self.memory, self._columns, len(self.memory.classes)
        slots = _in_range("slot", state.array("slots", np.int64), SLOTS)
        memory.values[slots, :columns] = state.array("values", np.float64, (len(slots), columns))
        labels = state.array("labels", np.int16, slots.shape)
        memory.labels[slots] = _in_range("class", labels, classes)
        memory.keys[slots] = state.array("keys", np.uint64, slots.shape)
        memory.weights[slots] = state.array("example_weights", np.float32, slots.shape)
        memory.serials[slots] = state.array("serials", np.int64, slots.shape)
        state.load_into("position", memory.position)
        state.load_into("class_counts", memory.classes["learned"])
        self._count_holdings()
        state.load_into("transforms", memory.transforms[:columns])
        used = _in_range("category slot", state.array("category_slots", np.int64), CATEGORY_SLOTS)
        memory.categories[used] = state.array("categories", CACHED_CATEGORY, used.shape)
        _in_range("column", memory.categories["column"][used], columns)
        state.load_into("field_weights", self.weights.fields[:columns])
        state.load_into("age_weight", self.weights.age)
        state.load_into("weighting_progress", self.weights.progress)
        if len(slots):
            rebuild_codes(memory)


def _parameters() -> dict[str, int]:
    """Give the constants that say what a slot stands for."""
    return {
        "window": WINDOW,
        "archive": ARCHIVE,
        "category_slots": CATEGORY_SLOTS,
        "category_ways": WAYS,
    }


def _in_range(what: str, indexes: NDArray[Any], end: int) -> NDArray[Any]:
    if ((indexes < 0) | (indexes >= end)).any():
        raise ValueError(f"the neighbour memory has a {what} out of range")
    return indexes


@monomorphic
@kernel
def run_neighbors(
    head: StructArray,
    given: StructArray,
    values: StructArray,
    encoded: StructArray,
    scaled: StructArray,
    logits: NDArray[np.int16],
    first_column: int,
    memory: ExampleMemory,
    weights: FeatureWeights,
    search: SearchBuffers,
) -> None:
    """Fill each step's `encoded` and `scaled` values and its logits, and learn its label."""
    for index in range(len(head)):
        step = head[index]
        for at in range(step.first, step.last):
            scaled[at] = values[at]
            _encode(memory, scaled[at], encoded[at])
        event = encoded[step.first : step.last]
        set_gates(event, weights.fields)
        predicting, learning = step.action & PREDICT, step.action & LEARN
        if predicting or (learning and step.origin >= 0):
            measure_distances(memory.codes, event, weights.fields, search)
            # The short horizons have no say once teaching is over.
            first = _WHOLE_MEMORY * (not learning and given[index].since_label >= NO_LABELS)
            rank_nearest(search, window_slot(memory, 0), AGE_GAP * weights.age[0].weight, first)
            if predicting:
                _cast_votes(memory, search, first)
                _count_votes(
                    memory, search.votes, first, logits[index, : step.classes], first_column
                )
            if learning:
                update_feature_weights(weights, memory, search, event, step)
        if learning:
            for at in range(step.first, step.last):
                if encoded[at].kind != NUMBER:
                    count_category(memory.categories, values[at], encoded[at])
            store_example(memory, step, values, encoded, search.sample)
        elif step.action & CORRECT:
            relabel(memory, step)


@inline
def _encode(memory: ExampleMemory, value: Struct, encoded: Struct) -> None:
    """Fill `encoded` but for its gate. A number in `value` is replaced by its quantile code."""
    encoded.column, encoded.slot = value.column, -1
    if value.categorical:
        encode_category(memory.categories, value.value, encoded)
    else:
        encoded.kind = NUMBER
        encoded.code = quantile_code(memory.transforms[value.column], value.value)
        value.value = encoded.code


@inline
def _cast_votes(memory: ExampleMemory, search: SearchBuffers, first: int) -> None:
    """A near vote all but follows the nearest; a wide one tapers off towards its farthest."""
    newest = window_slot(memory, 0)
    for rank in range(_WIDE):
        for horizon in range(np.uint64(first), np.uint64(_WHOLE_MEMORY + 1)):
            keys = search.nearest[horizon]
            slot, distance = slot_of(newest, keys[rank]), distance_of(keys[rank]) + 1.0
            votes = search.votes[np.uint64(memory.labels[slot] - VACANT), horizon]
            votes[1] += (distance_of(keys[_WIDE]) + 2.0 - distance) * memory.weights[slot]
            if rank < _NEAR:
                nearness = (distance_of(keys[0]) + 1.0) / distance
                votes[0] += nearness**_NEAR_POWER * memory.weights[slot]


@inline
def _count_votes(
    memory: ExampleMemory, votes: Floats, first: int, logits: Logits, first_column: int
) -> None:
    """Write each class's share of each vote as a logit, and clear the votes."""
    for label in range(len(logits)):
        # The archive favours small classes, so an example stands for those it dropped.
        held = memory.classes[label]
        stands_for = max(held.learned / max(held.windowed + held.archived, 1), 1.0)
        votes[label + 1, _WHOLE_MEMORY, 0] *= math.sqrt(stands_for)
        votes[label + 1, _WHOLE_MEMORY, 1] *= stands_for
    for number in range(2 * first, 2 * _WHOLE_MEMORY + 2):
        own, total = votes[:, number >> 1, number & 1], 0.0
        for label in range(len(logits)):
            total += own[label + 1]
        for label in range(len(logits)):
            if own[label + 1]:
                logits[label, first_column + number] = smoothed_logit(own[label + 1] / total)
                own[label + 1] = 0.0
