"""The text model as a member. It is built at the first text learned, so tables never pay for it."""

from typing import Any

from streamclf.config import Config
from streamclf.jit import Ints
from streamclf.models.base import LEARN, NameLookup, Steps
from streamclf.models.ensemble.members.interface import Logit, Member, ScreenedRun
from streamclf.models.erased import Erased
from streamclf.models.stacker import MemberReport
from streamclf.models.text import TextModel
from streamclf.persist.state import State


def _first_text_example(steps: Steps) -> int | None:
    if not len(steps.tokens):
        return None
    head = steps.head
    examples = (head["action"] & LEARN > 0) & (head["first_token"] < head["last_token"])
    return int(examples.argmax()) if examples.any() else None


class TextMember(Member):
    """Stacks its logits by itself, and hands the ensemble the probabilities."""

    name = "text"
    logits = tuple(Logit(f"text_{name}", {}) for name in TextModel.logit_names)
    reads_text = True

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self._config, self._classes = config, 0
        self._model: TextModel | None = None

    def _build(self) -> TextModel:
        self._model = TextModel(self._config, self.first_column)
        self._model.resize(0, self._classes)
        return self._model

    def resize(self, columns: int, classes: int) -> None:
        self._classes = classes
        if self._model:
            self._model.resize(columns, classes)

    def cut_before(self, steps: Steps) -> int:
        return 0 if self._model else _first_text_example(steps) or 0

    def run(self, run: ScreenedRun) -> None:
        if self._model is None and _first_text_example(run.given) is not None:
            self._build()
        if self._model:
            self._model.run(run.given, run.answers)
            run.has_text_answers = True

    def forget(self, columns: Ints, classes: Ints) -> None:
        if self._model:
            self._model.forget([], classes.tolist())

    def erase(self, erased: Erased) -> None:
        if self._model:
            self._model.erase(erased)

    def explain(self, run: ScreenedRun, names: NameLookup) -> dict[str, Any]:
        return self._model.explain(run.given, 0, names) if self._model else {}

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return self._model.describe(names) if self._model else {}

    def report(self) -> MemberReport:
        return dict(self._model.report()["members"]) if self._model else {}

    @property
    def nbytes(self) -> int:
        return self._model.nbytes if self._model else 0

    def state(self) -> State:
        return State(parts={"model": self._model.state()} if self._model else {})

    def restore(self, state: State) -> None:
        state.require("text member", 1)
        if "model" in state.parts:
            self._build().restore(state.parts["model"])
