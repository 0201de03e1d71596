"""Counts, error-driven counts, linear weights and recent examples, blended by a stacker."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.config import Config
from streamclf.jit import arrays
from streamclf.models.base import PREDICT, Answers, Model, NameLookup, Steps
from streamclf.models.stacker import new_stacker, standings
from streamclf.models.text import lexicon, reasons
from streamclf.models.text.lexicon import CELL, ENTRY, HEADER, PAIR
from streamclf.models.text.memory import MEMBERS, WINDOW, new_desk, new_memory
from streamclf.models.text.steps import AGED, FADE_EVERY, FINISHED, run
from streamclf.persist.state import State

_WEIGHTS = (0.0, 0.15, 0.45, 0.55, 0.35, 0.25, 1.0, 1.0)
_RATES = (0.2, 0.07, 0.14, 0.14, 0.14, 0.14, 0.25, 0.1)
_FADE = 0.75


class TextModel(Model):
    """A `Model` of the steps' tokens. A step that has none teaches it nothing."""

    logit_names = MEMBERS
    recent_ids = WINDOW

    def __init__(self, config: Config) -> None:
        self._memory = new_memory()
        self._stacker = new_stacker(_WEIGHTS, _RATES, keep=0.9999, damping=1.0)
        self._desk = new_desk(0)
        self._lexicon = lexicon.rebuilt(np.zeros(0, ENTRY), np.zeros(0, CELL), self._every_class())

    def resize(self, columns: int, classes: int) -> None:
        if classes > len(self._memory.examples):
            grown = {
                name: arrays.grown(array, (classes, *array.shape[1:]))
                for name, array in self._by_class().items()
            }
            self._memory = self._memory._replace(**grown)
            self._desk = new_desk(classes)

    def bind_names(self, names: NameLookup) -> None:
        """Nothing here depends on a name."""

    def run(self, steps: Steps, answers: Answers) -> None:
        index = 0
        while True:
            index, reason = run(
                self._lexicon, self._memory, self._stacker, self._desk, steps, answers, index
            )
            if reason == FINISHED:
                return
            if reason == AGED:
                self._age()
            else:
                self._rebuild(self._lexicon.entries, self._every_class(), spare=reason)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        if not len(classes):
            return
        kept = self._every_class()
        kept[list(classes)] = False
        self._rebuild(self._lexicon.entries, kept)
        for array in self._by_class().values():
            array[~kept] = 0
        self._memory.window["mass"][~kept[self._memory.window["label"]]] = 0

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        head = steps.head[index : index + 1].copy()
        head["action"], step = PREDICT, head[0]
        shape = (1, len(self._memory.examples))
        answers = Answers(np.zeros(shape), np.zeros((*shape, len(self.logit_names)), np.int16))
        self.run(steps._replace(head=head), answers)
        if np.count_nonzero(answers.proba) < 2:
            return {"words": [], "neighbors": []}
        winner, second = np.argsort(-answers.proba[0], kind="stable")[:2].tolist()
        tokens = steps.tokens[step.first_token : step.last_token][: limits.TOKENS]
        blend = self._stacker.weight[0]
        return reasons.explain(
            self._lexicon, self._memory, self._desk, blend, tokens, (winner, second), names
        )

    def describe(self, names: NameLookup) -> dict[str, Any]:
        known, examples = self._lexicon.vocabulary.tolist(), self._memory.examples
        text = {
            "examples": {
                name: int(n) for name, n in zip(names.classes, examples, strict=False) if n
            },
            "words": known[0] + known[HEADER],
            "pairs": known[PAIR] + known[PAIR + HEADER],
        }
        return {"fields": {}, "text": text, **self.report()}

    def report(self) -> dict[str, Any]:
        members = standings(self._stacker, MEMBERS).items()
        return {"members": {name: row for name, row in members if row["accuracy"] is not None}}

    @property
    def nbytes(self) -> int:
        return self.state().nbytes

    def state(self) -> State:
        return State(arrays=self._arrays())

    def restore(self, state: State) -> None:
        self._adopt_arrays(state.arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        entries, cells = lexicon.packed(self._lexicon)
        return (
            {"text.entries": entries, "text.cells": cells}
            | arrays.named("text", self._memory)
            | arrays.named("text.stacker", self._stacker)
        )

    def _adopt_arrays(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._memory = arrays.adopt("text", self._memory, state)
        self._stacker = arrays.adopt("text.stacker", self._stacker, state)
        classes, labels = len(self._memory.examples), self._memory.window["label"]
        if labels.min() < 0 or labels.max() >= max(classes, 1):
            raise ValueError("text.window names a class that does not exist")
        self._lexicon = lexicon.unpacked(state["text.entries"], state["text.cells"], classes)

    def _by_class(self) -> dict[str, NDArray[Any]]:
        names = ("examples", "bias", "words", "hard")
        return {name: getattr(self._memory, name) for name in names}

    def _every_class(self) -> NDArray[np.bool_]:
        return np.ones(len(self._memory.examples), np.bool_)

    def _rebuild(self, entries: NDArray[Any], kept: NDArray[np.bool_], spare: int = 0) -> None:
        self._lexicon = lexicon.rebuilt(entries, self._lexicon.cells, kept, spare)

    def _age(self) -> None:
        """Fade the counts when that is due, and drop features if there are too many."""
        memory, learned = self._memory, int(self._memory.clock[0].learned)
        if learned % FADE_EVERY == 0:
            cells = self._lexicon.cells[: self._lexicon.fill[0].end]
            seen = self._lexicon.entries["seen"]
            for counts in (cells["count"], cells["hard"], seen, memory.words, memory.hard):
                counts *= _FADE
        while lexicon.crowded(self._lexicon):
            self._rebuild(lexicon.worthier(self._lexicon, learned), self._every_class())
