"""Nearest neighbours as the engine sees them: this class owns the arrays and makes room in them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.config.models import KnnConfig
from streamclf.jit import Floats, Ints, Struct, StructArray
from streamclf.jit.arrays import adopt, grown, named
from streamclf.jit.dispatch import Prepared
from streamclf.models.base import PREDICT, Answers, Model, NameLookup, Steps
from streamclf.models.knn import insight, texts
from streamclf.models.knn.query import METRICS, NEIGHBOUR, QUERY, TERM, Search
from streamclf.models.knn.steps import take_steps
from streamclf.models.knn.upkeep import Upkeep
from streamclf.models.knn.votes import VOTES
from streamclf.models.knn.window import (
    BLOCK,
    COLUMNS,
    GAUGE,
    GONE,
    SCALES,
    UNUSED,
    Window,
    in_blocks,
)
from streamclf.models.moments import QUAD, clear_columns, quads_for
from streamclf.persist.state import State

_NO_LISTS = np.zeros((0, 0), NEIGHBOUR)
_FIRST_SLOTS = 1024


class _Saved(NamedTuple):
    learned: Ints
    kinds: NDArray[np.uint8]
    columns: StructArray
    labels: NDArray[np.int32]
    keys: NDArray[np.uint64]
    values: Floats
    postings: StructArray
    sizes: NDArray[np.int32]


class Knn(Model):
    def __init__(self, config: Config) -> None:
        self._settings = config.knn
        self.recent_ids = config.knn.window
        self._classes = 0
        self._weights: dict[int, float] = {}
        self._unknown_fields = list(config.knn.weights)
        self._texts: texts.Texts | None = None
        self._arrange(_blank(0, 1, 0), 1)

    def _arrange(self, saved: _Saved, columns: int) -> None:
        """Lay out the examples for searching, with room for as many again."""
        size, held = self._settings.window, len(saved.labels)
        slots = -(-min(max(2 * held, _FIRST_SLOTS), size) // BLOCK) * BLOCK
        values = grown(saved.values, (slots, columns), np.nan)
        present = ~np.isnan(values[: max(held, 1)])
        gauges = np.zeros(columns, GAUGE)
        gauges["present"] = present.sum(axis=0)
        gauges["origin"] = np.nan_to_num(values[present.argmax(axis=0), np.arange(columns)])
        self._window = Window(
            size=size,
            learned=saved.learned,
            kinds=grown(saved.kinds, (columns,)),
            columns=grown(saved.columns, (quads_for(columns),)),
            labels=grown(saved.labels, (slots,)),
            keys=grown(saved.keys, (slots,)),
            values=values,
            gauges=gauges,
            rough=in_blocks(values - gauges["origin"]),
            quads=np.zeros(columns, QUAD),
        )
        self._weigh()
        self._search = _scratch(self._settings, slots, columns)
        self._upkeep = Upkeep(self._settings, self._window)
        self._texts = (
            texts.index(saved.postings, saved.sizes, slots) if len(saved.postings) else None
        )
        self._kernel = Prepared(take_steps)

    def _saved(self) -> _Saved:
        window = self._window
        held = min(int(window.learned[0]), window.size)
        labels, keys, values = window.labels[:held], window.keys[:held], window.values[:held]
        text = texts.in_use(self._texts, held)
        return _Saved(window.learned, window.kinds, window.columns, labels, keys, values, *text)

    def _weigh(self) -> None:
        weights = self._window.gauges["weight"]
        weights[:] = 1.0
        weights[list(self._weights)] = list(self._weights.values())

    def resize(self, columns: int, classes: int) -> None:
        self._classes = max(self._classes, classes)
        if columns > len(self._window.kinds):
            # Up to an eighth more, or a trickle of new fields would copy the window each time.
            stride = 1 << (columns.bit_length() - 4) if columns > 128 else 1
            self._arrange(self._saved(), -(-columns // stride) * stride)

    def bind_names(self, names: NameLookup) -> None:
        weights = self._settings.weights
        if weights:
            self._weights = {at: weights[name] for name in weights for at in names.columns(name)}
            self._unknown_fields = [name for name in weights if not names.columns(name)]
            self._weigh()

    def run(self, steps: Steps, answers: Answers) -> None:
        self._take(steps, answers.proba, _NO_LISTS)

    def neighbours(self, steps: Steps) -> StructArray:
        """Take the steps, and return the k nearest of each. A list that is short ends in `GONE`."""
        lists = np.zeros((len(steps.head), self._settings.k), NEIGHBOUR)
        lists["label"] = GONE
        self._take(steps, np.empty((len(steps.head), self._classes)), lists)
        return lists

    def _take(self, steps: Steps, proba: Floats, lists: StructArray) -> None:
        done = 0
        while True:
            upkeep = self._upkeep
            tables = self._window, self._search, upkeep.sketch, self._texts, upkeep.forest
            done = self._kernel.call(*steps, proba, lists, done, upkeep.due, *tables)
            if done == len(steps.head):
                return
            self._make_room(steps.head[done])

    def _make_room(self, step: Struct) -> None:
        window = self._window
        if window.learned[0] == len(window.labels) < window.size:
            self._arrange(self._saved(), len(window.kinds))
        elif step.action & PREDICT and window.learned[0] >= self._upkeep.due:
            self._upkeep.run(window, self._search.query)
        else:
            slots = len(window.labels)
            self._texts = texts.index(*texts.in_use(self._texts, slots), slots)
            self._kernel.reset()  # The code for text is compiled only once there is some.

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        window = self._window
        window.labels[np.isin(window.labels, classes)] = GONE
        window.kinds[list(columns)] = UNUSED
        clear_columns(window.columns, list(columns))
        window.gauges["present"][list(columns)] = 0
        window.values[:, list(columns)] = window.rough[:, list(columns)] = np.nan
        if len(columns):
            self._upkeep = Upkeep(self._settings, window)

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        head = steps.head[index : index + 1].copy()
        head["action"] = PREDICT
        nearest = self.neighbours(steps._replace(head=head))[0].tolist()
        keys, classes = self._window.keys, names.classes
        neighbours = [
            {"id": names.event(int(keys[slot])), "distance": distance, "label": classes[label]}
            for distance, _, slot, label in nearest
            if label != GONE
        ]
        return {"neighbors": neighbours}

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return insight.describe(self._window, names)

    def report(self) -> dict[str, Any]:
        if not self._unknown_fields or self._window.learned[0] == 0:
            return {}
        name = self._unknown_fields[0]
        return {
            "warnings": [
                f"knn.weights names {name!r}, but no example has such a number or category"
            ]
        }

    @property
    def nbytes(self) -> int:
        return self.state().nbytes

    def state(self) -> State:
        return State(arrays=self._arrays())

    def restore(self, state: State) -> None:
        self._adopt_arrays(state.arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return named("knn", self._saved())

    def _adopt_arrays(self, state: Mapping[str, NDArray[Any]]) -> None:
        columns = len(self._window.kinds)
        held = min(int(state["knn.learned"].sum()), self._settings.window)
        if held != state["knn.labels"].size:
            raise ValueError("the window has the wrong length")
        saved = adopt("knn", _blank(held, columns, state["knn.postings"].size), state)
        if ((saved.labels < GONE) | (saved.labels >= self._classes)).any():
            raise ValueError("the window has a label out of range")
        if (saved.postings["group"] > saved.learned[0] // texts.GROUP).any():
            raise ValueError("a text has no example")
        self._arrange(saved, columns)


def _blank(held: int, columns: int, postings: int) -> _Saved:
    return _Saved(
        learned=np.zeros(1, np.int64),
        kinds=np.zeros(columns, np.uint8),
        columns=np.zeros(quads_for(columns), COLUMNS),
        labels=np.zeros(held, np.int32),
        keys=np.zeros(held, np.uint64),
        values=np.zeros((held, columns)),
        postings=np.zeros(postings, texts.POSTING),
        sizes=np.zeros(held, np.int32),
    )


def _scratch(settings: KnnConfig, slots: int, columns: int) -> Search:
    metric: str = settings.metric
    if metric == "minkowski":
        metric = {1.0: "manhattan", 2.0: "euclidean"}.get(settings.p, metric)
    queries = np.zeros(1, QUERY)
    query = queries[0]
    query.metric, query.p, query.k = METRICS.index(metric), settings.p, settings.k
    query.scale, query.vote = SCALES.index(settings.scale), VOTES.index(settings.vote)
    query.text_weight = settings.text_weight
    return Search(
        query=queries,
        terms=np.zeros(columns + 1, TERM),
        nearest=np.zeros(settings.k, NEIGHBOUR),
        distances=np.zeros(slots, np.float32),
        text_gaps=np.zeros(slots, np.float32),
    )
