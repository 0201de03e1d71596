"""The text model as the engine sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.config import Config
from streamclf.jit import Ints
from streamclf.jit.arrays import grown
from streamclf.models.base import Answers, NameLookup, Steps
from streamclf.models.erased import Erased
from streamclf.models.example_ring import clear, new_ring, restore_ring, ring_bytes, ring_state
from streamclf.models.explainable import Explainable, Predictions, Reasons, name_rivals
from streamclf.models.stacker import Stacker
from streamclf.models.stacker_log import StackerLog
from streamclf.models.text import explanation, feature_table
from streamclf.models.text.feature_table import HEADER, PAIR, SAVED_CELL, SAVED_FEATURE
from streamclf.models.text.steps import run_text_steps
from streamclf.models.text.text_state import (
    FADE,
    FADE_EVERY,
    MEMBERS,
    TEXT_UPDATE,
    UPDATES,
    WINDOW,
    new_buffers,
    new_statistics,
)
from streamclf.persist.state import State

_REGIME = "text"  # The stacker has only one.
_BY_CLASS = "examples", "bias", "word_totals", "hard_totals"  # The statistics with a row a class.


class TextModel(Explainable):
    """Stacks counts, error-driven counts, linear weights and recent examples, over the tokens.

    A step that has no tokens teaches it nothing. Its logits begin at `first_column`.
    """

    rich_tokens = True
    logit_names = tuple(MEMBERS)
    recent_ids = WINDOW

    def __init__(self, config: Config, first_column: int = 0) -> None:
        columns = {name: first_column + at for at, name in enumerate(MEMBERS)}
        self._stacker = Stacker(columns, {_REGIME: MEMBERS}, decay=0.9999, damping=1.0)
        self._logit_width = first_column + len(columns)
        self._log = StackerLog([""] * first_column + list(MEMBERS), [self._stacker.learned])
        self._updates = new_ring(UPDATES, np.zeros(2 * UPDATES, TEXT_UPDATE))
        self._statistics = new_statistics()
        self._positive_name, self._positive = config.verdicts.positive, -1
        self._buffers = self._spare = new_buffers(0, self._logit_width)
        self._table = feature_table.unpacked(np.zeros(0, SAVED_FEATURE), np.zeros(0, SAVED_CELL), 0)
        feature_table.fade(self._table, np.float32(FADE))  # It compiles now, not while events wait.

    def resize(self, columns: int, classes: int) -> None:
        if classes > len(self._statistics.examples):
            arrays = self._by_class().items()
            larger = {name: grown(array, (classes, *array.shape[1:])) for name, array in arrays}
            self._statistics = self._statistics._replace(**larger)
            self._buffers, self._spare = (new_buffers(classes, self._logit_width) for _ in range(2))

    def bind_names(self, names: NameLookup) -> None:
        slot = names.slot(self._positive_name)
        self._positive = -1 if slot is None else slot

    def run(self, steps: Steps, answers: Answers) -> None:
        index, logs = 0, (self._spare, self._log.arrays, self._updates)
        while True:
            arrays = self._table, self._statistics, self._stacker.arrays, self._buffers
            index, paused = run_text_steps(*arrays, *logs, steps, answers, self._positive, index)
            if not paused:
                return
            self._fade_if_due()
            self._make_room()

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        if not len(classes):
            return
        kept, window = self._every_class(), self._statistics.window
        kept[list(classes)] = False
        self._table = feature_table.rebuilt(self._table, kept)
        for array in self._by_class().values():
            array[~kept] = 0
        window["mass"][~kept[window["label"]]] = 0
        self._log.clear()
        clear(self._updates)

    def erase(self, erased: Erased) -> None:
        window = self._statistics.window
        window[erased.among(window["key"])] = 0

    def explain_all(self, made: Predictions) -> list[Reasons]:
        rivals = made.rivals()
        return [
            reasons | self.explain_rivals(made.steps, at, rivals[at], made.names[at])
            for at, reasons in enumerate(name_rivals(rivals, made.names[0]))
        ]

    def explain_rivals(self, steps: Steps, index: int, rivals: Ints, names: NameLookup) -> Reasons:
        """Give the words that set the first of two classes apart, and the most similar texts."""
        winner, second = rivals.tolist()
        step = steps.head[index]
        tokens = steps.tokens[step["first_token"] : step["last_token"]][: limits.TOKENS]
        if second < 0:
            return {"words": [], "neighbors": []}
        arrays = self._table, self._statistics, self._buffers, self._stacker.arrays.weights[0]
        return explanation.explain(*arrays, tokens, (winner, second), names)

    def describe(self, names: NameLookup) -> dict[str, Any]:
        known = self._table.vocabulary.tolist()
        examples = zip(names.classes, self._statistics.examples, strict=False)
        text = {
            "examples": {name: int(count) for name, count in examples if count},
            "words": known[0] + known[HEADER],
            "pairs": known[PAIR] + known[PAIR + HEADER],
        }
        return {"fields": {}, "text": text, **self.report()}

    def report(self) -> dict[str, Any]:
        members = self._stacker.report(_REGIME).items()
        return {"members": {name: row for name, row in members if row["accuracy"] is not None}}

    @property
    def nbytes(self) -> int:
        fill = self._table.fill[0]
        table = fill.entries * SAVED_FEATURE.itemsize + fill.cells * SAVED_CELL.itemsize
        logs = self._log.nbytes + ring_bytes(self._updates)
        return int(table) + self._statistics.window.nbytes + logs

    def state(self) -> State:
        features, cells = feature_table.packed(self._table)
        return State(
            parameters={"window": WINDOW},
            arrays={"features": features, "cells": cells} | self._statistics._asdict(),
            parts={
                "stacker": self._stacker.state(),
                "log": self._log.state(),
                "updates": ring_state(self._updates),
            },
        )

    def restore(self, state: State) -> None:
        state.require("text model", 1, window=WINDOW)
        classes = len(state.array("examples", np.float64))
        self.resize(0, classes)
        for name, array in self._statistics._asdict().items():
            state.load_into(name, array[:classes] if name in _BY_CLASS else array)
        labels = self._statistics.window["label"]
        if labels.min() < 0 or labels.max() >= max(classes, 1):
            raise ValueError("the window of texts has a class out of range")
        self._stacker.restore(state.parts["stacker"])
        self._log.restore(state.parts.get("log"), classes)
        restore_ring(self._updates, state.parts.get("updates"), classes)
        if (self._updates.examples["length"][: self._updates.position[0].count] != 2).any():
            raise ValueError("an update of the text model lacks a part")
        features, cells = state.array("features", SAVED_FEATURE), state.array("cells", SAVED_CELL)
        self._table = feature_table.unpacked(features, cells, classes)
        self._make_room()  # It may have been saved under higher limits.

    def _by_class(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self._statistics, name) for name in _BY_CLASS}

    def _every_class(self) -> NDArray[np.bool_]:
        return np.ones(len(self._statistics.examples), np.bool_)

    def _fade_if_due(self) -> None:
        statistics = self._statistics
        if statistics.progress[0].learned % FADE_EVERY == 0:
            feature_table.fade(self._table, np.float32(FADE))
            for totals in statistics.word_totals, statistics.hard_totals:
                totals *= FADE

    def _make_room(self) -> None:
        learned = int(self._statistics.progress[0].learned)
        while feature_table.lacks_room(self._table):
            self._table = feature_table.roomier(self._table, self._every_class(), learned)
