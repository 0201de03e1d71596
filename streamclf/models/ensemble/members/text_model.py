"""The text model as a member. It is built at the first text learned, so tables never pay for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.config import Config
from streamclf.jit import Ints
from streamclf.models.base import LEARN, NameLookup, Steps
from streamclf.models.ensemble.members.interface import Logit, Member, ScreenedRun
from streamclf.models.erased import Erased
from streamclf.models.explainable import Reasons
from streamclf.models.stacker import MemberReport
from streamclf.models.text import TextModel
from streamclf.models.text.refinement import LOGIT_NAMES, Refinement
from streamclf.persist.state import State


def _first_text_example(steps: Steps) -> int | None:
    head = steps.head
    if not np.count_nonzero(head["last_token"]):  # Tables are spared the rest, at every step.
        return None
    examples = (head["action"] & LEARN > 0) & (head["first_token"] < head["last_token"])
    return int(examples.argmax()) if examples.any() else None


class TextMember(Member):
    """Stacks its logits by itself, and hands the ensemble the probabilities.

    Those are from words, refined by character n-grams and by vectors.
    """

    name = "text"
    logits = tuple(Logit(f"text_{name}", {}) for name in (*TextModel.logit_names, *LOGIT_NAMES))
    reads_text = True

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self._config, self._classes = config, 0
        self._model: TextModel | None = None
        self._refinement: Refinement | None = None
        self._names: NameLookup | None = None

    def _build(self) -> TextModel:
        self._model = TextModel(self._config, self.first_column)
        self._model.resize(0, self._classes)
        if self._names:
            self._model.bind_names(self._names)
        return self._model

    def _build_refinement(self) -> Refinement:
        self._refinement = Refinement(self.first_column + len(TextModel.logit_names))
        self._refinement.resize(self._classes)
        return self._refinement

    def bind_names(self, names: NameLookup) -> None:
        self._names = names
        if self._model:
            self._model.bind_names(names)

    def resize(self, columns: int, classes: int) -> None:
        self._classes = classes
        if self._model:
            self._model.resize(columns, classes)
        if self._refinement:
            self._refinement.resize(classes)

    def cut_before(self, steps: Steps) -> int:
        return 0 if self._model else _first_text_example(steps) or 0

    def run(self, run: ScreenedRun) -> None:
        if self._model is None and _first_text_example(run.given) is not None:
            self._build()
        if self._model:
            self._model.run(run.given, run.answers)
            run.has_text_answers = True
        if self._model or np.count_nonzero(run.given.head["vectors"]):
            refinement = self._refinement or self._build_refinement()
            refinement.run(run.given, run.answers, run.has_text_answers)

    def forget(self, columns: Ints, classes: Ints) -> None:
        if self._model:
            self._model.forget([], classes.tolist())
        if self._refinement:
            self._refinement.forget(classes)

    def erase(self, erased: Erased) -> None:
        if self._model:
            self._model.erase(erased)
        if self._refinement:
            self._refinement.erase(erased)

    def explain(self, run: ScreenedRun, rivals: Ints, names: Sequence[NameLookup]) -> list[Reasons]:
        head = run.given.head
        explained: list[Reasons] = [{} for _ in names]
        if self._model:
            for at in np.flatnonzero(head["first_token"] < head["last_token"]).tolist():
                explained[at] = self._model.explain_rivals(run.given, at, rivals[at], names[at])
        if self._refinement:
            for at in np.flatnonzero(head["vectors"]).tolist():
                step = run.given._replace(head=head[at : at + 1])
                self._refinement.run(step, run.answers, has_word_answers=False)
                explained[at]["neighbors"] = self._refinement.neighbors(step, names[at])
        return explained

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return self._model.describe(names) if self._model else {}

    def report(self) -> MemberReport:
        rows = dict(self._model.report()["members"]) if self._model else {}
        return rows | (self._refinement.report() if self._refinement else {})

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self._model, self._refinement) if part)

    def state(self) -> State:
        parts = {"model": self._model.state()} if self._model else {}
        if self._refinement and self._refinement.has_learned:
            parts["refinement"] = self._refinement.state()
        return State(parts=parts)

    def restore(self, state: State) -> None:
        state.require("text member", 1)
        if "model" in state.parts:
            self._build().restore(state.parts["model"])
        if "refinement" in state.parts:
            self._build_refinement().restore(state.parts["refinement"])
