"""Two naive Bayes members: one that never forgets, and one that follows the latest examples."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.config.models import NbConfig
from streamclf.jit import Floats, Ints, StructArray, kernel
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import PREDICT, Answers, NameLookup, Steps
from streamclf.models.bayes import BayesModel
from streamclf.models.ensemble.members.encoded_values import CODE_RANGE
from streamclf.models.ensemble.members.interface import (
    Logit,
    Member,
    Regime,
    ScreenedRun,
    smoothed_logit,
)
from streamclf.persist.state import State


class _BayesMember(Member):
    """Runs a `BayesModel`. A saved one keeps the settings that it was trained with."""

    settings: ClassVar[dict[str, float]]
    """`alpha` and `fading` as for `nb`, and the least share of a column's variance in a class."""

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self._config, self._size = config, (0, 0)
        self._proba = np.zeros((0, 0))
        self._build(self.settings)

    def _build(self, settings: dict[str, float]) -> None:
        alpha, fading, floor = (settings[key] for key in ("alpha", "fading", "variance_floor"))
        nb = NbConfig(alpha=alpha, text="multinomial", priors={}, uniform_priors=False, fading=0.0)
        self._settings = dict(settings)
        self._model = BayesModel(self._config.model_copy(update={"nb": nb}), fading, floor)

    def resize(self, columns: int, classes: int) -> None:
        self._size = columns, classes
        self._model.resize(columns, classes)
        self._proba = np.zeros((0, classes))

    def _run(self, steps: Steps, run: ScreenedRun, stride: int) -> None:
        """Run `steps`, which has `stride` steps for each of the run's, the prediction first."""
        if len(self._proba) < len(steps.head):
            self._proba = np.zeros((len(steps.head), self._size[1]))
        logits = run.answers.logits
        self._model.run(steps, Answers(self._proba, logits))
        _write_logits(run.fields.head, self._proba, stride, logits, self.first_column)

    def forget(self, columns: Ints, classes: Ints) -> None:
        self._model.forget(columns.tolist(), classes.tolist())

    @property
    def nbytes(self) -> int:
        return self._model.nbytes

    def state(self) -> State:
        return State(parameters={"settings": self._settings}, parts={"model": self._model.state()})

    def restore(self, state: State) -> None:
        state.require("naive Bayes member", 1)
        if state.parameters["settings"] != self._settings:
            self._build(state.parameters["settings"])
            self._model.resize(*self._size)
        self._model.restore(state.parts["model"])


class LastingBayesMember(_BayesMember):
    """Reads the values as they came, and learns ids too, so that it can describe every field."""

    name = "bayes_lasting"
    logits = (
        Logit(
            name,
            {Regime.LIVE: 0.2, Regime.RARE_CLASS: 0.5, Regime.SHUFFLED: 0.3, Regime.SORTED: 0.3},
            detects_rare_classes=True,
        ),
    )
    settings: ClassVar = {"alpha": 1.0, "fading": 0.0, "variance_floor": 1e-3}

    def run(self, run: ScreenedRun) -> None:
        self._run(run.paired, run, stride=2)

    def describe(self, names: NameLookup) -> dict[str, Any]:
        return self._model.describe(names)


class FadingBayesMember(_BayesMember):
    """Remembers about twenty examples a class. It reads quantile codes, which tame outliers."""

    name = "bayes_fading"
    logits = (Logit(name, {Regime.LIVE: 0.08, Regime.RARE_CLASS: 0.0}),)
    settings: ClassVar = {"alpha": 1.0, "fading": 0.05, "variance_floor": 1e-3}

    def run(self, run: ScreenedRun) -> None:
        self._run(Steps(run.fields.head, run.scaled, run.fields.tokens), run, stride=1)

    def state(self) -> State:
        state = super().state()
        state.parameters["code_range"] = CODE_RANGE
        return state

    def restore(self, state: State) -> None:
        state.require("fading naive Bayes", 1, code_range=CODE_RANGE)
        super().restore(state)


@monomorphic
@kernel
def _write_logits(
    head: StructArray, proba: Floats, stride: int, logits: NDArray[np.int16], column: int
) -> None:
    for index in range(len(head)):
        if head[index].action & PREDICT:
            for label in range(head[index].classes):
                logits[index, label, column] = smoothed_logit(proba[stride * index, label])
