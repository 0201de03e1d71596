"""What the three classifiers share: River's interface, on an engine."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamclf.config import Config
from streamclf.config.sources import put, validate
from streamclf.engine import Engine
from streamclf.engine.interactive import Interactive
from streamclf.errors import UserError
from streamclf.estimators.frames import batches
from streamclf.features import weights
from streamclf.features.classes import TOO_MANY_CLASSES, UNLISTED_CLASS
from streamclf.persist.snapshot import Snapshot
from streamclf.records.decode import from_objects
from streamclf.records.labels import is_blank, spell_number
from streamclf.results import Outcome

if TYPE_CHECKING:
    import pandas as pd

PYTHON = "python"
"""Where in a model file's extras a classifier keeps what the engine does not."""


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

    def _adopt(self, engine: Engine, own: Mapping[str, Any]) -> None:
        """Take an engine over, with what `_own_state` gave when it was saved."""
        self._engine, self._interactive = engine, Interactive(engine, own.get("unasked"))
        self._labels: list[Any] = list(own.get("labels", engine.learner.classes.names))
        """The caller's own object for each class slot."""
        self._slots: dict[Hashable, int] = {}
        self._note_absent()

    def _own_state(self) -> dict[str, Any]:
        return {"labels": self._labels, "unasked": self._interactive.unasked}

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn an example, which counts for `w` of them."""
        weight = 1.0 if w == 1.0 else weights.checked(w)
        if not weight:
            return
        slot = self._slots[y] if y in self._slots else self._slot_of(y)
        if slot < 0:
            return
        self._interactive.learn_one(_record(x), slot, weight)
        if slot in self._absent:
            self._absent.remove(slot)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        proba = self._interactive.predict_one(_record(x)).proba
        if not self._absent:
            return dict(zip(self._labels, proba, strict=True))
        return {y: proba[slot] for slot, y in enumerate(self._labels) if slot not in self._absent}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        choice = self._interactive.predict_one(_record(x)).choice[0]
        return self._labels[choice] if choice >= 0 and self._labels else None

    def explain_one(self, x: Any) -> dict[str, Any]:
        """Give the neighbours, features and words behind a prediction, as `--explain` does."""
        batch = from_objects([_record(x)])
        (outcome,) = _checked(self._interactive.predict_many([batch], 1, explain=True))
        return outcome.explanations[0]

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series", w: Any = 1.0) -> None:  # noqa: N803
        """Do `learn_one` on each row, with a weight for each or one for all.

        A bad weight raises at once, and a bad row once the rest are learned.
        """
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows and y has {len(y)}; give one label a row")
        if np.ndim(w) and len(w) != len(y):
            raise ValueError(f"y has {len(y)} rows and w has {len(w)}; give one weight a row")
        each = np.broadcast_to(list(map(weights.checked, w if np.ndim(w) else [w])), len(y))
        labels = y.tolist() if hasattr(y, "tolist") else list(y)
        slots = {label: self._slot_of(label) for label in dict.fromkeys(labels)}
        names, field = (*self._engine.learner.classes.names, ""), self._engine.config.fields.label
        given = np.array([slots[label] for label in labels], np.int64)
        outcomes = self._interactive.learn_many(batches(X, field, names, given, each))
        self._note_absent()
        list(_checked(outcomes))

    def _predict_frame(self, X: "pd.DataFrame") -> Iterator[Outcome]:  # noqa: N803
        rows = batches(X, self._engine.config.fields.label)
        return _checked(self._interactive.predict_many(rows, len(X)))

    def predict_proba_many(self, X: "pd.DataFrame") -> "pd.DataFrame":  # noqa: N803
        import pandas as pd

        slots = self._present()
        parts = [outcome.proba[:, slots] for outcome in self._predict_frame(X)]
        proba = np.nan_to_num(np.concatenate(parts or [np.empty((0, len(slots)))]), nan=1.0)
        return pd.DataFrame(proba, getattr(X, "index", None), [self._labels[s] for s in slots])

    def predict_many(self, X: "pd.DataFrame") -> "pd.Series":  # noqa: N803
        import pandas as pd

        only = [self._labels[slot] for slot in self._present()][:1] or [None]
        labels = [*self._labels, *only]  # The engine abstains until it knows two classes.
        choices = [c for outcome in self._predict_frame(X) for c in outcome.choice.tolist()]
        return pd.Series([labels[choice] for choice in choices], getattr(X, "index", None))

    def save(self, path: Path | str) -> None:
        """Write a model file, for `streamclf.load` and for the commands."""
        plain = [y.item() if isinstance(y, np.generic) else y for y in self._labels]
        labels = [y if isinstance(y, int | float) else str(y) for y in plain]
        self._interactive.snapshot({PYTHON: self._own_state() | {"labels": labels}}).save(path)

    def __getstate__(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in self._KEYS}
        engine = self._interactive.snapshot({}).encode()
        return {"parameters": parameters, "engine": engine, **self._own_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["parameters"])
        self._adopt(Engine.restore(Snapshot.decode(state["engine"]), Config(), adopt=True), state)

    def _present(self) -> list[int]:
        slots: list[int] = np.flatnonzero(self._engine.evaluator.learned).tolist()
        return slots

    def _note_absent(self) -> None:
        """List the class slots that have no example, which answers leave out."""
        self._absent = sorted(set(range(len(self._labels))) - set(self._present()))

    def _slot_of(self, y: Any) -> int:
        """Give the slot of a label, or -1 if it stands for none."""
        name = spell_number(float(y)) if isinstance(y, float) else str(y).strip()
        if y is None or is_blank(name):
            return -1
        if not self._engine.config.labels.allows(name):
            raise ValueError(UNLISTED_CLASS)
        classes = self._engine.learner.classes
        if classes.full and classes.find(name) < 0:
            self._slots = {}  # Some classes are about to lose their slots.
        if (slot := self._interactive.class_slot(name)) < 0:
            raise ValueError(TOO_MANY_CLASSES)
        if slot not in self._slots.values():
            self._labels[slot : slot + 1] = [y]
        self._slots[y] = slot
        self._note_absent()
        return slot


def _record(x: Any) -> Any:
    return {"text": x} if type(x) is str else x


def _checked(batches: Iterable[list[Outcome]]) -> Iterator[Outcome]:
    """Give each batch's outcomes in turn, and raise ValueError at the first bad row."""
    first = 0
    for outcomes in batches:
        for outcome in outcomes:
            for row, reason in outcome.rejected:
                raise ValueError(f"row {first + row}: {reason}")
        first += sum(len(outcome.rows) for outcome in outcomes)
        yield from outcomes
