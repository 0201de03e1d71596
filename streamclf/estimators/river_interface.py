"""What the three classifiers share: River's interface, on an engine."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from river import base

from streamclf.config import Config
from streamclf.config.sources import put, validate
from streamclf.engine import Engine
from streamclf.engine.interactive import PENDING, Interactive
from streamclf.errors import UserError
from streamclf.estimators import frames
from streamclf.estimators.sparse_dicts import SparseDicts, sparse_columns
from streamclf.features import weights
from streamclf.features.classes import TOO_MANY_CLASSES, UNLISTED_CLASS
from streamclf.persist.snapshot import Snapshot
from streamclf.records.batch import Batch
from streamclf.records.decode import from_objects
from streamclf.records.labels import is_blank, spell_number
from streamclf.records.sparse import SAMPLE_ROWS, SPARSE
from streamclf.results import Outcome

if TYPE_CHECKING:
    import pandas as pd

PYTHON = "python"
"""Where in a model file's extras a classifier keeps what the engine does not."""
_TABLE_ROWS = 8
"""Once so many examples have had the same keys, they are no sparse data."""
_VOCABULARY = 200
"""With no more sparse names than this, the textbook's settings do as well as any."""

Example = tuple[Any, Any, float]
"""An example is a dictionary, its label and its weight."""


class Classifier(base.Classifier):
    """A subclass lists its parameters in `__init__`, and their settings in `_KEYS`."""

    _MODEL: str
    _KEYS: Mapping[str, str]
    _IF_SPARSE: ClassVar[Mapping[str, Any]] = {}
    """These are the values, for a large sparse vocabulary, of the parameters that are None."""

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

    def _adopt(self, engine: Engine, own: Mapping[str, Any], saved: Snapshot | None = None) -> None:
        """Take an engine over, with what `_own_state` gave when it was `saved`."""
        pending = saved.state.parts.get(PENDING) if saved else None
        self._engine, self._interactive = engine, Interactive(engine, own.get("unasked"), pending)
        self._labels: list[Any] = list(own.get("labels", engine.learner.classes.names))
        """The caller's own object for each class slot."""
        self._slots: dict[Hashable, int] = {}
        self._note_absent()
        self._sample: list[Example] | None = own.get("sample", None if engine.records else [])
        """These are the examples so far, for as long as they could yet turn out to be sparse."""
        self._sparse_columns: Sequence[str] | None = own.get("sparse_columns")
        if "sparse_columns" not in own and SPARSE in (known := engine.learner.encoder.fields()):
            plain = {name for name, is_text in known.items() if not is_text}  # A command wrote it.
            self._sparse_columns = sorted(plain - {SPARSE, *engine.config.fields.declared})
        self._record: Callable[[Any], Any] = _record
        if self._sparse_columns is not None:
            self._record = SparseDicts(self._sparse_columns, engine.config.fields).record

    def _own_state(self) -> dict[str, Any]:
        return {
            "labels": self._labels,
            "unasked": self._interactive.unasked,
            "sparse_columns": self._sparse_columns,
        }

    def _review(self, coming: list[Example], names: Sequence[str] = ()) -> None:
        """Judge again whether the data is sparse, and learn the sample anew if that has changed.

        `names` are the columns of a frame that is known to be sparse.
        """
        past = self._sample or []
        sample, config = past + coming, self._engine.config
        dicts = [x for x, _, _ in sample]
        # The sample is judged while it is tiny, and then each time that it doubles.
        if names or len(sample) <= _TABLE_ROWS or len(sample).bit_count() == 1:
            columns = sparse_columns(dicts, names, config.fields)
            suited = self._suited(config, columns, dicts)
            if columns != self._sparse_columns or suited != config:
                self._adopt(Engine(suited), {"sparse_columns": columns, "sample": None})
                for example in past:
                    with suppress(ValueError):  # It raised when it came.
                        self.learn_one(*example)
        is_table = len(sample) == _TABLE_ROWS and all(x.keys() == dicts[0].keys() for x in dicts)
        self._sample = None if is_table or len(sample) >= SAMPLE_ROWS else sample

    def _suited(self, config: Config, columns: list[str] | None, sample: list[Any]) -> Config:
        """Fill in the parameters that are None, by whether the sample has many sparse names."""
        if not (unset := [name for name in self._IF_SPARSE if getattr(self, name) is None]):
            return config
        has_counts = columns is not None and len(set().union(*sample)) > len(columns) + _VOCABULARY
        section = getattr(config, self._MODEL)
        values = self._IF_SPARSE if has_counts else dict(type(section)())
        section = section.model_copy(update={name: values[name] for name in unset})
        return config.model_copy(update={self._MODEL: section})

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        """River would count empty buffers, and follow the kernels into all of numba."""
        return self._engine.nbytes

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn an example, which counts for `w` of them."""
        weight = 1.0 if w == 1.0 else weights.checked(w)
        if not weight:
            return
        if self._sample is not None and isinstance(x, str | Mapping):
            self._review([(dict(_record(x)), y, weight)])
        slot = self._slots[y] if y in self._slots else self._slot_of(y)
        if slot < 0:
            return
        self._interactive.learn_one(self._record(x), slot, weight)
        if slot in self._absent:
            self._absent.remove(slot)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        proba = self._interactive.predict_one(self._record(x)).proba
        if not self._absent:
            return dict(zip(self._labels, proba, strict=True))
        return {y: proba[slot] for slot, y in enumerate(self._labels) if slot not in self._absent}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        choice = self._interactive.predict_one(self._record(x)).choice[0]
        return self._labels[choice] if choice >= 0 and self._labels else None

    def explain_one(self, x: Any) -> dict[str, Any]:
        """Give the neighbours, features and words behind a prediction, as `--explain` does."""
        batch = from_objects([self._record(x)])
        (outcome,) = _checked(self._interactive.predict_many([batch], 1, explain=True))
        reasons: dict[str, Any] = outcome.records()[0]["explain"]
        return reasons

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series", w: Any = 1.0) -> None:  # noqa: N803
        """Do `learn_one` on each row, with a weight for each or one for all.

        A bad weight raises at once, and a bad row once the rest are learned.
        """
        labels, rows = frames.as_list(y), X.shape[0]
        if rows != len(labels):
            raise ValueError(f"X has {rows} rows and y has {len(labels)}; give one label a row")
        if np.ndim(w) and len(w) != rows:
            raise ValueError(f"y has {rows} rows and w has {len(w)}; give one weight a row")
        given_weights = frames.as_list(w) if np.ndim(w) else [w]
        each = np.broadcast_to(list(map(weights.checked, given_weights)), rows)
        if self._sample is not None and rows:
            if frames.is_sparse(X):
                examples = zip(frames.dictionaries(X), labels, each.tolist(), strict=True)
                coming = list(islice(examples, SAMPLE_ROWS - len(self._sample)))
                self._review(coming, frames.column_names(X))
            else:
                self._sample = None
        slots = {label: self._slot_of(label) for label in dict.fromkeys(labels)}
        names = (*self._engine.learner.classes.names, "")
        given = np.array([slots[label] for label in labels], np.int64)
        outcomes = self._interactive.learn_many(self._batches(X, names, given, each))
        self._note_absent()
        list(_checked(outcomes))

    def _predict_frame(self, X: "pd.DataFrame") -> Iterator[Outcome]:  # noqa: N803
        return _checked(self._interactive.predict_many(self._batches(X), X.shape[0]))

    def _batches(self, frame: Any, *labelled: Any) -> Iterator[Batch]:
        fields, record_of = self._engine.config.fields, None
        if self._sparse_columns is not None:
            record_of = self._record
        elif frames.is_sparse(frame):  # The model has learned a table, which has its zeros.
            known = self._engine.learner.encoder.fields()
            columns = [name for name in frames.column_names(frame) if name in known]
            record_of = SparseDicts(columns, fields).record
        return frames.batches(frame, fields.label, *labelled, record_of=record_of)  # type: ignore[misc]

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
        return {
            "parameters": parameters,
            "engine": engine,
            "sample": self._sample,
        } | self._own_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["parameters"])
        saved = Snapshot.decode(state["engine"])
        self._adopt(Engine.restore(saved, Config(), adopt=True), state, saved)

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
