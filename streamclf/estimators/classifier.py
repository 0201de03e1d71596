"""What the three classifiers share: River's interface, on an engine."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamclf.config import Config
from streamclf.config.sources import put, validate
from streamclf.engine import Engine
from streamclf.engine.admission import TOO_MANY_CLASSES, slot_for
from streamclf.engine.single import Single
from streamclf.errors import UserError
from streamclf.estimators.frames import batches
from streamclf.models.base import LEARN, NO_LABELS, PREDICT
from streamclf.persist.snapshot import Snapshot
from streamclf.records.decode import from_objects
from streamclf.records.labels import is_blank, spell_number
from streamclf.results import Outcome

if TYPE_CHECKING:
    import pandas as pd

_IN_STEP = 64  # So many examples without a question between them are a batch, not a stream.


class Classifier(base.MiniBatchClassifier):
    """A subclass lists its parameters in `__init__`, and their settings in `_KEYS`."""

    _MODEL: str
    _KEYS: Mapping[str, str]

    def _start(self, arguments: Mapping[str, Any]) -> None:
        settings: dict[str, Any] = {"model": self._MODEL}
        for parameter, key in self._KEYS.items():
            value = vars(self)[parameter] = arguments[parameter]
            if isinstance(value, Mapping):
                value = {str(name): number for name, number in value.items()}
            if value is not None:
                put(settings, key, value)
        try:
            self._adopt(Engine(validate(settings)), {})
        except UserError as error:
            raise ValueError(str(error)) from None

    def _adopt(self, engine: Engine, habits: Mapping[str, Any]) -> None:
        self._engine = engine
        self._single: Single | None = None
        self._labels: list[Any] = list(habits.get("labels", engine.learner.classes.names))
        self._slots: dict[Hashable, int] = {}
        self._absent: list[int] = []
        self._quiet: int = habits.get("quiet", NO_LABELS)
        self._unasked: int = habits.get("unasked", _IN_STEP)
        # A model that learns from its own answer has to give one.
        self._learning = LEARN | PREDICT * engine.learner.model.learns_from_answers

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Any, y: Any) -> None:
        slot = self._slots[y] if y in self._slots else self._slot_of(y)
        if slot < 0:
            return
        (self._single or self._prepare()).take(_record(x), self._learning, slot, self._quiet)
        if slot in self._absent:
            self._absent.remove(slot)
        self._quiet = 0 if self._unasked < _IN_STEP else NO_LABELS
        self._unasked += 1

    def _ask(self, x: Any) -> Single:
        single = self._single or self._prepare()
        single.take(_record(x), PREDICT, -1, self._quiet)
        self._quiet += 1
        self._unasked = 0
        return single

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        proba = self._ask(x).proba
        if not self._absent:
            return dict(zip(self._labels, proba, strict=True))
        return {y: proba[slot] for slot, y in enumerate(self._labels) if slot not in self._absent}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        choice = self._ask(x).choice[0]
        return self._labels[choice] if choice >= 0 and self._labels else None

    def explain_one(self, x: Any) -> dict[str, Any]:
        """The neighbours, features and words behind a prediction, as in `predict --explain`."""
        self._engine.cursor["since_label"] = self._quiet
        (outcome,) = self._engine.predict(from_objects([_record(x)]), explain=True, live=True)
        _raise_if_rejected([outcome], 0)
        return outcome.explanations[0]

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:  # noqa: N803
        """The same as `learn_one` on each row. A bad row raises once the rest are learned."""
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows and y has {len(y)}; give one label a row")
        labels = y.tolist() if hasattr(y, "tolist") else list(y)
        slots = {label: self._slot_of(label) for label in dict.fromkeys(labels)}
        self._engine.cursor["since_label"], self._single = self._quiet, None
        names, field = (*self._engine.learner.classes.names, ""), self._engine.config.fields.label
        given = np.array([slots[label] for label in labels], np.int64)
        outcomes = [
            (first, self._engine.learn(batch)) for first, batch in batches(X, field, names, given)
        ]
        self._quiet, self._unasked = NO_LABELS, _IN_STEP
        for first, part in outcomes:
            _raise_if_rejected(part, first)

    def _ask_many(self, X: "pd.DataFrame") -> Iterator[Outcome]:  # noqa: N803
        self._engine.cursor["since_label"] = self._quiet + len(X) - 1
        for first, batch in batches(X, self._engine.config.fields.label):
            outcomes = self._engine.predict(batch, live=True)
            _raise_if_rejected(outcomes, first)
            yield from outcomes

    def predict_proba_many(self, X: "pd.DataFrame") -> "pd.DataFrame":  # noqa: N803
        import pandas as pd

        slots = self._present()
        parts = [outcome.proba[:, slots] for outcome in self._ask_many(X)]
        proba = np.nan_to_num(np.concatenate(parts or [np.empty((0, len(slots)))]), nan=1.0)
        return pd.DataFrame(proba, getattr(X, "index", None), [self._labels[s] for s in slots])

    def predict_many(self, X: "pd.DataFrame") -> "pd.Series":  # noqa: N803
        import pandas as pd

        only = [self._labels[slot] for slot in self._present()][:1] or [None]
        labels = [*self._labels, *only]  # The engine abstains until it knows two classes.
        choices = [choice for outcome in self._ask_many(X) for choice in outcome.choice.tolist()]
        return pd.Series([labels[choice] for choice in choices], getattr(X, "index", None))

    def save(self, path: Path | str) -> None:
        """Write a model file, for `streamclf.load` and for the commands."""
        habits = self._habits()
        plain = [y.item() if isinstance(y, np.generic) else y for y in habits["labels"]]
        habits["labels"] = [y if isinstance(y, int | float) else str(y) for y in plain]
        self._snapshot({"python": habits}).save(path)

    def _habits(self) -> dict[str, Any]:
        return {"labels": self._labels, "quiet": self._quiet, "unasked": self._unasked}

    def _snapshot(self, extra: dict[str, Any]) -> Snapshot:
        self._engine.cursor["since_label"] = self._quiet
        return self._engine.snapshot(extra)

    def __getstate__(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in self._KEYS}
        return {"parameters": parameters, "engine": self._snapshot({}).encode(), **self._habits()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["parameters"])
        self._adopt(Engine.restore(Snapshot.decode(state["engine"]), Config(), adopt=True), state)

    def _prepare(self) -> Single:
        self._absent = sorted(set(range(len(self._labels))) - set(self._present()))
        self._single = Single(self._engine)
        return self._single

    def _present(self) -> list[int]:
        slots: list[int] = np.flatnonzero(self._engine.scorer.tally.learned).tolist()
        return slots

    def _slot_of(self, y: Any) -> int:
        """The slot of a label, or -1 if it stands for none."""
        name = spell_number(float(y)) if isinstance(y, float) else str(y).strip()
        if y is None or is_blank(name):
            return -1
        classes = self._engine.learner.classes
        if classes.find(name) < 0:
            if classes.full:
                self._slots = {}
            if slot_for(self._engine, name) < 0:
                raise ValueError(TOO_MANY_CLASSES)
            self._single = None
        slot = classes.find(name)
        if slot not in self._slots.values():
            self._labels[slot : slot + 1] = [y]
        self._slots[y] = slot
        return slot


def _record(x: Any) -> Any:
    return {"text": x} if type(x) is str else x


def _raise_if_rejected(outcomes: list[Outcome], first: int) -> None:
    for outcome in outcomes:
        for row, reason in outcome.rejected:
            raise ValueError(f"row {first + row}: {reason}")
