"""Naive Bayes as the engine sees it: this class owns the arrays and makes room in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.config import Config
from streamclf.jit import Floats, Struct, StructArray
from streamclf.jit.arrays import grown, with_slack
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import Answers, NameLookup, Steps
from streamclf.models.bayes import count_table, explanation, inspection
from streamclf.models.bayes.bag_of_words import BERNOULLI, STYLES, BagOfWords, new_bag
from streamclf.models.bayes.count_table import COUNT_ENTRY, CountTable
from streamclf.models.bayes.gaussian import CLASS_MOMENTS, POOLED_MOMENTS, derive_precisions
from streamclf.models.bayes.likelihoods import MIN_ALPHA, SCORE_ROWS
from streamclf.models.bayes.saved_state import (
    SAVED_COUNT,
    SAVED_MOMENTS,
    SAVED_POOLED,
    SavedBayes,
    new_class_stats,
)
from streamclf.models.bayes.steps import MAX_WEIGHT, BayesSettings, BayesStats, run_steps
from streamclf.models.explainable import Explainable, Predictions, Reasons
from streamclf.models.moments import PACKED_NUMBERS, clear_columns, pack_into, packs_for, unpack
from streamclf.models.tunable import Grid, Tunable
from streamclf.persist.state import State, converted

_VERSION = 1
_FLOOR = 1e-12  # The default variance floor, as a share of the column's variance.
_FADING_FLOOR = 1e-4  # A fading variance shrinks without end while its class stays constant.
_MIN_FREE_PRIOR = 1e-9  # What the other classes share if the fixed priors add up to one.
_WARN_AFTER = 100  # After so many examples, a class that none has had is probably misspelled.


class BayesModel(Tunable, Explainable):
    """Naive Bayes over numbers, categories and text, with optional exponential fading.

    `fading` overrides the setting. No class's variance is less than `floor` of its column's.
    """

    def __init__(
        self, config: Config, fading: float | None = None, floor: float | None = None
    ) -> None:
        self._config = config.nb
        self._style = STYLES.index(config.nb.text)
        fading = config.nb.fading if fading is None else fading
        self._settings = BayesSettings(
            alpha=max(config.nb.alpha, MIN_ALPHA),
            fading=float(fading),
            max_precision=1 / (floor or (_FADING_FLOOR if fading else _FLOOR)),
            fixed_priors=np.zeros(0),
            free_prior=max(1.0 - sum(config.nb.priors.values()), _MIN_FREE_PRIOR),
            scores=np.zeros((SCORE_ROWS, 0)),
            packs=np.zeros(0, PACKED_NUMBERS),
        )
        self._stats = BayesStats(
            new_class_stats(0), np.zeros(0, POOLED_MOMENTS), np.zeros((0, 0), CLASS_MOMENTS)
        )
        self._categories = count_table.empty(0, 0)
        self._words: BagOfWords | None = None
        self._kernel = monomorphic(run_steps)
        self._unknown_classes = list(config.nb.priors)

    @property
    def _room(self) -> tuple[int, int]:
        """How many columns and classes there is room for."""
        return len(self._settings.packs), len(self._stats.class_stats)

    def resize(self, columns: int, classes: int) -> None:
        before, (had_columns, had_classes) = self._stats, self._room
        columns = max(with_slack(columns), had_columns)
        classes = max(with_slack(classes), had_classes)
        self._stats = BayesStats(
            class_stats=grown(before.class_stats, (classes,)),
            columns=grown(before.columns, (packs_for(columns),)),
            class_moments=grown(before.class_moments, (classes, packs_for(columns))),
        )
        self._stats.class_stats[had_classes:] = new_class_stats(1)
        uniform = float(self._config.uniform_priors)
        self._settings = self._settings._replace(
            fixed_priors=grown(self._settings.fixed_priors, (classes,), uniform),
            scores=np.zeros((SCORE_ROWS, classes)),
            packs=np.zeros(columns, PACKED_NUMBERS),
        )
        self._categories = count_table.resized(self._categories, columns, classes)
        if self._words and classes > had_classes:
            self._set_token_counts(count_table.resized(self._words.counts, 1, classes))

    def bind_names(self, names: NameLookup) -> None:
        fixed_priors = self._settings.fixed_priors
        if self._config.priors:
            fixed_priors[:] = 0
            self._unknown_classes = []
        for label, prior in self._config.priors.items():
            if (slot := names.slot(label)) is None:
                self._unknown_classes.append(label)
            elif slot < len(fixed_priors):
                fixed_priors[slot] = prior

    def run(self, steps: Steps, answers: Answers) -> None:
        self._run(steps, answers.proba)

    def _run(self, steps: Steps, proba: Floats) -> None:
        (head, values, tokens), done = steps, 0
        while True:
            tables = self._stats, self._settings, self._categories, self._words
            done = self._kernel(head, values, tokens, proba, done, *tables)
            if done == len(head):
                return
            self._make_room(head[done])

    def _make_room(self, step: Struct) -> None:
        """Do what the kernel stopped at this step for."""
        weights = self._stats.class_stats["weight"]
        if not weights[step.label] < MAX_WEIGHT:
            return self._rescale(step.label)
        values, tokens = int(step.last - step.first), int(step.last_token - step.first_token)
        self._categories = count_table.with_room(self._categories, values, weights)
        if tokens or self._words:
            self._set_token_counts(count_table.with_room(self._token_counts(), tokens, weights))

    def _rescale(self, label: int) -> None:
        """Count a fading class in units of its newest example again."""
        weights = self._stats.class_stats["weight"]
        for table in self._categories, self._token_counts():
            entries = count_table.in_use(table)
            entries["count"][entries["label"] == label] /= weights[label]
            table.totals[:, label] /= weights[label]
        weights[label] = 1.0

    def _token_counts(self) -> CountTable:
        return self._words.counts if self._words else count_table.empty(1, self._room[1])

    def _set_token_counts(self, table: CountTable) -> None:
        if self._words is None:
            self._kernel = monomorphic(run_steps)  # Its code for text is compiled only now.
        self._words = new_bag(table, self._style)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        stats = self._stats
        clear_columns(stats.columns, columns)
        clear_columns(stats.class_moments, columns)
        stats.class_moments[list(classes)] = 0
        stats.class_stats[list(classes)] = new_class_stats(1)
        self._categories = count_table.without(self._categories, columns, classes)
        if self._words and len(classes):
            self._set_token_counts(count_table.without(self._words.counts, [], classes))

    def explain_all(self, made: Predictions) -> list[Reasons]:
        if np.count_nonzero(self._stats.class_stats["examples"]) < 2:
            return [{"features": [], "words": []} for _ in made.names]
        return explanation.explain(made, self._run, repeats_count=self._style != BERNOULLI)

    def describe(self, names: NameLookup) -> dict[str, Any]:
        stats = self._stats
        fields = inspection.describe_fields(stats, self._categories, self._settings, names)
        described = {"fields": fields}
        if self._words:
            described["text"] = inspection.describe_text(self._words, stats.class_stats, names)
        if self._config.priors or self._config.uniform_priors:
            described["fixed_priors"] = inspection.describe_priors(stats, self._run, names)
        return described

    def report(self) -> dict[str, Any]:
        if not self._unknown_classes or self._stats.class_stats["examples"].sum() < _WARN_AFTER:
            return {}
        label = self._unknown_classes[0]
        return {"warnings": [f"nb.priors names the class {label!r}, which no label has spelled"]}

    @property
    def nbytes(self) -> int:
        counts = self._categories.used[0] + (self._words.counts.used[0] if self._words else 0)
        tables = sum(table.nbytes for table in (*self._stats, self._categories.totals))
        return tables + int(counts) * SAVED_COUNT.itemsize

    def state(self) -> State:
        columns, tokens = self._room[0], self._token_counts()
        saved = SavedBayes(
            class_stats=self._stats.class_stats,
            pooled_moments=unpack(self._stats.columns, SAVED_POOLED, columns),
            class_moments=unpack(self._stats.class_moments, SAVED_MOMENTS, columns),
            category_counts=converted(count_table.in_use(self._categories), SAVED_COUNT, "counts"),
            category_totals=self._categories.totals,
            token_counts=converted(count_table.in_use(tokens), SAVED_COUNT, "counts"),
            token_totals=tokens.totals,
        )
        parameters, facts = {"text": self._config.text}, {"has_text": self._words is not None}
        return State(_VERSION, parameters, facts, saved.trimmed()._asdict())

    def restore(self, state: State) -> None:
        # Bernoulli counts texts where the other styles count tokens.
        state.require("naive Bayes", _VERSION, text=self._config.text)
        saved = SavedBayes.read(state).trimmed()
        (columns, classes), learned = self._room, len(saved.class_stats)
        if len(saved.pooled_moments) > columns or learned > classes:
            raise ValueError("naive Bayes has a column or a class out of range")
        self._stats.class_stats[:learned] = saved.class_stats
        pack_into(self._stats.columns, saved.pooled_moments)
        derive_precisions(self._stats.columns)
        pack_into(self._stats.class_moments[:learned], saved.class_moments)
        self._categories = _table_of(saved.category_counts, saved.category_totals, columns, classes)
        if state.facts["has_text"]:
            self._set_token_counts(_table_of(saved.token_counts, saved.token_totals, 1, classes))

    @classmethod
    def grid(cls, given: Grid, examples: Steps, as_stream: bool) -> Grid:
        has_text = len(examples.tokens) > 0
        has_counts = has_text or examples.values["categorical"].any()
        # Bernoulli text cannot fade.
        styles = ["multinomial", "complement"]
        styles += [] if any(given.get("fading", ())) else ["bernoulli"]
        can_fade = as_stream and not has_text and given.get("text") != ["bernoulli"]
        usual: Grid = {
            "alpha": [1.0, 0.3, 3.0, 0.1, 0.01] if has_counts else [1.0],
            "text": styles if has_text else styles[:1],
            "fading": [0.0, 0.001, 0.003, 0.01, 0.03, 0.1] if can_fade else [0.0],
        }
        return {key: given.get(key, values) for key, values in usual.items()}


def _table_of(counts: StructArray, totals: Floats, columns: int, classes: int) -> CountTable:
    """Index saved counts, in a table with room for so many columns and classes."""
    roomy = np.ascontiguousarray(grown(totals, (columns, classes)))
    return count_table.build(converted(counts, COUNT_ENTRY, "counts"), roomy)
