"""Naive Bayes as the engine sees it: this class owns the arrays and makes room in them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Struct
from streamclf.jit.arrays import adopt, grown, named
from streamclf.jit.dispatch import Prepared
from streamclf.models.base import Answers, Model, NameLookup, Steps
from streamclf.models.bayes import counts, insight
from streamclf.models.bayes.numbers import CELL, COLUMNS
from streamclf.models.bayes.scores import LEAST_ALPHA, ROWS
from streamclf.models.bayes.steps import HEAVIEST, KIND, Bayes, Rules, take_steps
from streamclf.models.bayes.words import BERNOULLI, STYLES, Words, words_of
from streamclf.models.moments import QUAD, clear_columns, quads_for
from streamclf.persist.state import State

_FLOOR = 1e-12
_FADING_FLOOR = 1e-4  # A fading variance shrinks without end while its class stays constant.


class NaiveBayes(Model):
    """`fading` overrides the setting; no class's variance is less than `floor` of its column's."""

    def __init__(
        self, config: Config, fading: float | None = None, floor: float | None = None
    ) -> None:
        self._settings = config.nb
        self._style = STYLES.index(config.nb.text)
        fading = config.nb.fading if fading is None else fading
        self._rules = Rules(
            alpha=max(config.nb.alpha, LEAST_ALPHA),
            fading=float(fading),
            sharpest=1 / (floor or (_FADING_FLOOR if fading else _FLOOR)),
            fixed=np.zeros(0),
            unfixed=max(1.0 - sum(config.nb.priors.values()), 1e-9),
            scores=np.zeros((ROWS, 0)),
            quads=np.zeros(0, QUAD),
        )
        self._model = Bayes(np.zeros(0, KIND), np.zeros(0, COLUMNS), np.zeros((0, 0), CELL))
        self._categories = counts.empty(0, 0)
        self._words: Words | None = None
        self._kernel = Prepared(take_steps)
        self._unknown_classes = list(config.nb.priors)

    def resize(self, columns: int, classes: int) -> None:
        old = self._model
        columns, classes = max(columns, len(self._rules.quads)), max(classes, len(old.kinds))
        self._model = Bayes(
            kinds=grown(old.kinds, (classes,)),
            columns=grown(old.columns, (quads_for(columns),)),
            cells=grown(old.cells, (classes, quads_for(columns))),
        )
        self._model.kinds["weight"][len(old.kinds) :] = 1.0
        fixed = grown(self._rules.fixed, (classes,), float(self._settings.uniform_priors))
        self._rules = self._rules._replace(
            fixed=fixed, scores=np.zeros((ROWS, classes)), quads=np.zeros(columns, QUAD)
        )
        self._categories = counts.resized(self._categories, columns, classes)
        if self._words and classes > len(old.kinds):
            self._set_words(counts.resized(self._words.counts, 1, classes))

    def bind_names(self, names: NameLookup) -> None:
        if self._settings.priors:
            self._rules.fixed[:] = 0
            self._unknown_classes = []
        for label, prior in self._settings.priors.items():
            if (slot := names.slot(label)) is None:
                self._unknown_classes.append(label)
            elif slot < len(self._rules.fixed):
                self._rules.fixed[slot] = prior

    def run(self, steps: Steps, answers: Answers) -> None:
        self._take(steps, answers.proba)

    def _take(self, steps: Steps, proba: NDArray[np.float64]) -> None:
        done = 0
        while True:
            tables = self._model, self._rules, self._categories, self._words
            done = self._kernel.call(*steps, proba, done, *tables)
            if done == len(steps.head):
                return
            self._make_room(steps.head[done])

    def _make_room(self, step: Struct) -> None:
        weights = self._model.kinds["weight"]
        if not weights[step.label] < HEAVIEST:
            return self._lighten(step.label)
        self._categories = counts.with_room(self._categories, int(step.last - step.first), weights)
        tokens = int(step.last_token - step.first_token)
        if tokens or self._words:
            table = self._words.counts if self._words else counts.empty(1, len(weights))
            self._set_words(counts.with_room(table, tokens, weights))

    def _lighten(self, label: int) -> None:
        """Count a fading class in units of its newest example again."""
        weights = self._model.kinds["weight"]
        for table in [self._categories, *([self._words.counts] if self._words else [])]:
            entries = counts.filled(table)
            entries["count"][entries["label"] == label] /= weights[label]
            table.totals[:, label] /= weights[label]
        weights[label] = 1.0

    def _set_words(self, table: counts.Counts) -> None:
        if self._words is None:
            self._kernel.reset()  # The code for text is compiled only once there is some.
        self._words = words_of(table, self._style)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        model = self._model
        clear_columns(model.columns, list(columns))
        clear_columns(model.cells, list(columns))
        model.cells[list(classes)] = 0
        model.kinds[list(classes)] = 0
        model.kinds["weight"][list(classes)] = 1.0
        self._categories = counts.without(self._categories, columns, classes)
        if self._words and len(classes):
            self._set_words(counts.without(self._words.counts, [], classes))

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        if np.count_nonzero(self._model.kinds["examples"]) < 2:
            return {"features": [], "words": []}
        step = steps._replace(head=steps.head[index : index + 1])
        return insight.explain(step, self._take, names, repeats_count=self._style != BERNOULLI)

    def describe(self, names: NameLookup) -> dict[str, Any]:
        described = {"fields": insight.fields(self._model, self._categories, self._rules, names)}
        if self._words:
            described["text"] = insight.text(self._words, self._model.kinds, names)
        if self._settings.priors or self._settings.uniform_priors:
            described["fixed_priors"] = insight.priors(self._model, self._take, names)
        return described

    def report(self) -> dict[str, Any]:
        kinds = self._model.kinds["examples"]
        if not self._unknown_classes or kinds.sum() < 100:
            return {}
        label = self._unknown_classes[0]
        return {"warnings": [f"nb.priors names the class {label!r}, which no label has spelled"]}

    @property
    def nbytes(self) -> int:
        return self.state().nbytes

    def state(self) -> State:
        return State(arrays=self._arrays())

    def restore(self, state: State) -> None:
        self._adopt_arrays(state.arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        state = named("bayes", self._model) | counts.saved("categories", self._categories)
        return state | (counts.saved("words", self._words.counts) if self._words else {})

    def _adopt_arrays(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._model = adopt("bayes", self._model, state)
        self._categories = counts.restored("categories", self._categories, dict(state))
        if "words.entries" in state:
            like = counts.empty(1, len(self._model.kinds))
            self._set_words(counts.restored("words", like, dict(state)))
