"""Nearest neighbours as the engine sees them: this class owns the arrays and makes room in them."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from streamclf import limits
from streamclf.config import Config
from streamclf.config.models import KnnConfig
from streamclf.errors import UserError
from streamclf.jit import Floats, Struct, StructArray
from streamclf.jit.arrays import grown, with_slack
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import PREDICT, Answers, NameLookup, Steps
from streamclf.models.erased import Erased
from streamclf.models.explainable import (
    Explainable,
    Predictions,
    Reasons,
    name_neighbors,
    name_rivals,
)
from streamclf.models.knn import inspection, inverted_index
from streamclf.models.knn.indexes import SearchIndexes
from streamclf.models.knn.query import KNN_NEIGHBOUR, KNN_QUERY, METRICS, QUERY_TERM, KnnSearch
from streamclf.models.knn.saved_state import WindowContents
from streamclf.models.knn.steps import run_steps
from streamclf.models.knn.votes import VOTES, vote_each
from streamclf.models.knn.window import (
    BLOCK,
    FORGOTTEN,
    SCALES,
    UNUSED,
    WINDOW_COLUMN,
    SlidingWindow,
    in_blocks,
    oldest_first,
)
from streamclf.models.moments import PACKED_NUMBERS, clear_columns, packs_for
from streamclf.models.tunable import Choices, Combination, Grid, Tunable
from streamclf.persist.state import State

_VERSION = 1
_FIRST_SLOTS = 1024  # A larger window starts with so many slots, and doubles them as it fills.
_EXACT_COLUMNS = 128  # Above so many columns, the window is widened by more than it is asked.
_NO_NEIGHBOURS = np.zeros((0, 0), KNN_NEIGHBOUR)

_TUNED_WINDOWS = (100, 300, 1000, 3000, 10_000)
_MAX_TUNED_K = 25


class Knn(Tunable, Explainable):
    """A k-nearest-neighbours classifier over a sliding window of examples."""

    lenient_settings: ClassVar[Mapping[str, Any]] = {"k": 1, "window": 10_000}

    def __init__(self, config: Config) -> None:
        self._config = config.knn
        self.recent_ids = config.knn.window
        self._classes = 0
        self._max_tokens = inverted_index.MAX_TOKENS
        self._weights: dict[int, float] = {}
        self._unknown_fields = list(config.knn.weights)
        self._texts: inverted_index.InvertedIndex | None = None
        self._lay_out(WindowContents.empty(), 1)

    def _lay_out(self, contents: WindowContents, width: int) -> None:
        """Arrange the examples for searching, with `width` columns and slots for as many again."""
        size, held = self._config.window, len(contents.labels)
        slots = -(-min(max(2 * held, _FIRST_SLOTS), size) // BLOCK) * BLOCK
        values = grown(contents.values, (slots, width), np.nan)
        present = ~np.isnan(values[: max(held, 1)])
        columns = np.zeros(width, WINDOW_COLUMN)
        columns["present"] = present.sum(axis=0)
        columns["origin"] = np.nan_to_num(values[present.argmax(axis=0), np.arange(width)])
        self._window = SlidingWindow(
            size=size,
            learned=np.array([contents.learned], np.int64),
            kinds=grown(contents.kinds, (width,)),
            moments=grown(contents.moments, (packs_for(width),)),
            labels=grown(contents.labels, (slots,)),
            keys=grown(contents.keys, (slots,)),
            weights=grown(contents.weights, (slots,)),
            values=values,
            columns=columns,
            approx=in_blocks(values - columns["origin"]),
            packs=np.zeros(width, PACKED_NUMBERS),
        )
        self._apply_weights()
        self._search = _new_search(self._config, slots, width)
        self._indexes = SearchIndexes(self._config, self._window)
        self._kernel = monomorphic(run_steps)
        self._texts = None
        if len(contents.postings):
            self._index_texts(contents)

    def _index_texts(self, contents: WindowContents) -> None:
        postings, sizes, slots = contents.postings, contents.text_sizes, len(self._window.labels)
        self._texts = inverted_index.build(postings, sizes, slots, self._max_tokens)
        self._kernel = monomorphic(run_steps)  # Its code for text is compiled only now.

    def _contents(self) -> WindowContents:
        window, learned = self._window, int(self._window.learned[0])
        held = min(learned, window.size)
        labels, keys = window.labels[:held], window.keys[:held]
        weights, values = window.weights[:held], window.values[:held]
        texts = inverted_index.in_use(self._texts, held)
        return WindowContents(
            learned, window.kinds, window.moments, labels, keys, weights, values, *texts
        )

    def _apply_weights(self) -> None:
        weights = self._window.columns["weight"]
        weights[:] = 1.0
        weights[list(self._weights)] = list(self._weights.values())

    def resize(self, columns: int, classes: int) -> None:
        self._classes = max(self._classes, classes)
        if columns > len(self._window.kinds):
            room = with_slack(columns) if columns > _EXACT_COLUMNS else columns
            self._lay_out(self._contents(), room)

    def bind_names(self, names: NameLookup) -> None:
        weights = self._config.weights
        if weights:
            self._weights = {at: weights[name] for name in weights for at in names.columns(name)}
            self._unknown_fields = [name for name in weights if not names.columns(name)]
            self._apply_weights()

    def run(self, steps: Steps, answers: Answers) -> None:
        self._run(steps, answers.proba, _NO_NEIGHBOURS)

    def neighbours(self, steps: Steps) -> StructArray:
        """Run the steps, and give the k nearest of each. A short list ends in `FORGOTTEN`."""
        neighbours = np.zeros((len(steps.head), self._config.k), KNN_NEIGHBOUR)
        neighbours["label"] = FORGOTTEN
        self._run(steps, np.empty((len(steps.head), self._classes)), neighbours)
        return neighbours

    def _run(self, steps: Steps, proba: Floats, neighbours: StructArray) -> None:
        (head, values, tokens), done = steps, 0
        while True:
            indexes = self._indexes
            tables = self._window, self._search, indexes.quantised, self._texts, indexes.trees
            done = self._kernel(head, values, tokens, proba, neighbours, done, indexes.due, *tables)
            if done == len(head):
                return
            self._make_room(head[done])

    def _make_room(self, step: Struct) -> None:
        """Do what the kernel stopped at this step for."""
        window = self._window
        if window.learned[0] == len(window.labels) < window.size:
            self._lay_out(self._contents(), len(window.kinds))
        elif step.action & PREDICT and window.learned[0] >= self._indexes.due:
            self._indexes.update(window, self._search.query)
        else:
            self._index_texts(self._contents())

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        window, columns = self._window, list(columns)
        window.labels[np.isin(window.labels, classes)] = FORGOTTEN
        window.kinds[columns] = UNUSED
        clear_columns(window.moments, columns)
        window.columns["present"][columns] = 0
        window.values[:, columns] = window.approx[:, columns] = np.nan
        if columns:
            self._indexes = SearchIndexes(self._config, window)

    def erase(self, erased: Erased) -> None:
        held = self._contents()
        if (gone := erased.among(held.keys, held.values)).any():
            saved = self.state()
            kept, arrays = ~gone[oldest_first(held.learned, len(gone))], saved.arrays
            arrays["tokens"] = arrays["tokens"][np.repeat(kept, arrays["text_sizes"])]
            for name in ("labels", "keys", "weights", "values", "text_sizes"):
                arrays[name] = arrays[name][kept]
            self.restore(saved)

    def explain_all(self, made: Predictions) -> list[Reasons]:
        explained = name_rivals(made.rivals(), made.names[0])
        nearest = self.neighbours(made.steps._replace(head=made.steps.head.copy()))
        found = nearest["label"] != FORGOTTEN
        slots, distances, labels = (nearest[name][found] for name in ("slot", "distance", "label"))
        examples = np.nonzero(found)[0], self._window.keys[slots], distances, labels
        for reasons, own in zip(explained, name_neighbors(*examples, made.names), strict=True):
            reasons["neighbors"] = own
        return explained

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return inspection.describe(self._window, names)

    def report(self) -> dict[str, Any]:
        if not self._unknown_fields or self._window.learned[0] == 0:
            return {}
        name = self._unknown_fields[0]
        warning = f"knn.weights names {name!r}, but no example has such a number or category"
        return {"warnings": [warning]}

    @property
    def nbytes(self) -> int:
        window = self._window
        held = min(int(window.learned[0]), window.size)
        by_slot = window.labels, window.keys, window.weights, window.values
        examples = sum(rows[:held].nbytes for rows in by_slot)
        tokens = int(self._texts.span[0].tokens) if self._texts else 0
        return examples + window.moments.nbytes + 4 * (held + tokens)

    def state(self) -> State:
        parameters = {"window": self._config.window, "max_tokens": self._max_tokens}
        return State(_VERSION, parameters, arrays=self._contents().arrays())

    def restore(self, state: State) -> None:
        state.require("KNN model", _VERSION)
        # An event's text must be cut where the examples' were, or a copy would not match.
        self._max_tokens = min(int(state.parameters["max_tokens"]), limits.TOKENS)
        if self._max_tokens < 1:
            raise ValueError("max_tokens is out of range")
        width = len(self._window.kinds)
        self._lay_out(WindowContents.read(state, self._config.window, width, self._classes), width)

    @classmethod
    def grid(cls, given: Grid, examples: Steps, as_stream: bool) -> Grid:
        size, default = len(examples.head), KnnConfig()
        windows = [window for window in _TUNED_WINDOWS if window < size] if as_stream else []
        if not as_stream or size <= _TUNED_WINDOWS[-1]:
            windows.append(max(size, default.window))
        ks = range(1, min(size, _MAX_TUNED_K) + 1)
        usual: Grid = {
            "metric": [metric for metric in METRICS if metric != "minkowski"],
            "vote": VOTES,
            "window": sorted(windows, key=lambda window: abs(window - default.window)),
            "k": sorted(ks, key=lambda k: (abs(k - default.k), -k)),
        }
        grid = {key: given.get(key, values) for key, values in usual.items()}
        if min(grid["k"]) > max(grid["window"]):
            raise UserError("every k is larger than every window; lower --k or raise --window")
        return grid

    @classmethod
    def grouped(cls, grid: Grid) -> list[list[Combination]]:
        """One search, for the largest k, answers for every k and vote."""
        groups = (
            [
                {"metric": metric, "vote": vote, "window": window, "k": k}
                for vote, k in product(grid["vote"], grid["k"])
                if k <= window
            ]
            for metric, window in product(grid["metric"], grid["window"])
        )
        return [group for group in groups if group]

    @classmethod
    def settings_for(cls, group: Sequence[Combination]) -> Combination:
        return max(group, key=lambda combination: combination["k"])

    @classmethod
    def capacity(cls, combination: Combination) -> int:
        return int(combination["window"])

    def choose_each(self, steps: Steps, group: Sequence[Combination]) -> Choices:
        rules = np.array([(each["k"], VOTES.index(each["vote"])) for each in group])
        choices = np.empty((len(group), len(steps.head)), np.int16)
        vote_each(self.neighbours(steps), rules, np.empty(self._classes), choices)
        return choices


def _new_search(config: KnnConfig, slots: int, columns: int) -> KnnSearch:
    """Make a query with these settings, and buffers for a window of this shape."""
    metric: str = config.metric
    if metric == "minkowski":
        metric = {1.0: "manhattan", 2.0: "euclidean"}.get(config.p, metric)
    queries = np.zeros(1, KNN_QUERY)
    query = queries[0]
    query.metric, query.p, query.k = METRICS.index(metric), config.p, config.k
    query.scale, query.vote = SCALES.index(config.scale), VOTES.index(config.vote)
    query.text_weight, query.weigh_words = config.text_weight, config.weigh_words
    return KnnSearch(
        query=queries,
        terms=np.zeros(columns + 1, QUERY_TERM),
        nearest=np.zeros(config.k, KNN_NEIGHBOUR),
        distances=np.zeros(slots, np.float32),
        text_gaps=np.zeros(slots, np.float32),
    )
