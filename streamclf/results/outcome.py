"""What a stretch of records gave. Nothing is serialised until it is asked for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from streamclf.features.events import Events
from streamclf.jit import Bytes, Floats, Ints, StructArray
from streamclf.metrics.verdicts import NO_VERDICT, UNSURE
from streamclf.records.batch import Cells
from streamclf.results import json_kernels
from streamclf.results.feedback import LabelStatus
from streamclf.results.strings import Strings, with_key
from streamclf.results.unknown_fields import with_unknown_fields

__all__ = ["Answered", "Outcome", "Strings"]

_NO_STEPS = np.empty(0, np.int64)


class Answered(NamedTuple):
    """A plan that has run, and the events that its rows refer to."""

    events: Events
    steps: StructArray
    routes: StructArray
    proba: Floats


@dataclass
class Outcome:
    """The results of one plan, safe to read on another thread while the engine goes on."""

    classes: tuple[str, ...] = ()
    answered: Answered | None = None
    records_read: Cells | None = None
    """The records of the batch, which have the names of the fields that were unknown."""
    explanations: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The `explain` object of each step that has one."""
    rejected: list[tuple[int, str]] = field(default_factory=list)
    """Rows of the batch, each with a reason that may name a field but never quotes a value."""
    unmatched: list[tuple[str, str]] = field(default_factory=list)
    """The id and label of each feedback that has given up waiting."""
    statuses: tuple[int, Bytes] | None = None
    """A row of the batch, and from there on the code of what became of each feedback, or zero."""
    replication: bytes = b""
    """The messages for the other shards' `Engine.replicate`."""
    retractions: Sequence[Any] = ()
    """The record of each undo or erasure that has been completed."""
    make_metrics: Callable[[], dict[str, Any]] | None = None
    forwarded: Callable[[], list[tuple[str, LabelStatus]]] | None = None
    """It gives the id and the status of each label that came from another shard."""
    kept: Sequence[bytes] | NDArray[Any] | None = None
    """By row of the batch, the JSON that goes into a prediction under `fields`."""
    skipped: Sequence[int] = ()
    """The rows of the batch that held no record, as a deletion does."""
    first_row: int = 0
    """Where the batch begins in its journal entry, which may be taken in pieces."""

    @cached_property
    def metrics(self) -> dict[str, Any] | None:
        """The metrics record, if one fell due at the end of this stretch."""
        return self.make_metrics() if self.make_metrics else None

    @cached_property
    def _steps(self) -> Ints:
        return np.flatnonzero(self.answered.routes["row"] >= 0) if self.answered else _NO_STEPS

    @cached_property
    def rows(self) -> Ints:
        """The row of the batch that each prediction is for."""
        return self.answered.routes["row"][self._steps].astype(int) if self.answered else _NO_STEPS

    @property
    def choice(self) -> Ints:
        """Each prediction's index into `classes`, or -1 where the engine abstained."""
        return (
            self.answered.steps["choice"][self._steps].astype(int) if self.answered else _NO_STEPS
        )

    @property
    def proba(self) -> Floats:
        """[prediction, class]; NaN where the engine abstained or the class had no example yet."""
        if not self.answered:
            return np.empty((0, len(self.classes)))
        proba = self.answered.proba[self._steps]  # Only `ABSENT` has a sign.
        proba[np.signbit(proba) | (self.choice < 0)[:, None]] = np.nan
        return proba

    def feedback(self) -> list[tuple[int, LabelStatus]]:
        """List the rows of the batch that were feedback, each with what became of its label."""
        if self.statuses is None:
            return []
        (first, codes), names = self.statuses, get_args(LabelStatus)
        return [(first + at, names[codes[at] - 1]) for at in np.flatnonzero(codes).tolist()]

    @cached_property
    def ids(self) -> Strings:
        if not len(self.rows) or not self.answered:
            return Strings.of([])
        head = self.answered.events.head
        room = int(head[self.rows[-1]].id_end - head[self.rows[0]].id)
        ids = Strings(np.empty(room, np.uint8), np.empty(len(self.rows) + 1, np.int64))
        json_kernels.write_ids(self.answered.events, self.rows, ids)
        return Strings(ids.data[: ids.offsets[-1]], ids.offsets)

    @cached_property
    def messages(self) -> Strings:
        """The `lines`, for all who need them."""
        return self.lines()

    def lines(self, newline: bool = False) -> Strings:
        """Serialise each prediction record as JSON."""
        if not len(self.rows) or not self.answered:
            return Strings.of([])
        steps, ids, choice = self._steps, self.ids, self.choice
        proba = self.answered.proba.take(steps, axis=0)  # Indexing is several times slower.
        numbers = orjson.dumps(proba.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        pieces = _pieces(self.classes, newline)
        room = 6 * len(ids.data) + len(numbers) + len(steps) * 3 * (len(pieces.data) + 1)
        lines = Strings(np.empty(room, np.uint8), np.empty(len(steps) + 1, np.int64))
        verdicts = self.answered.routes["verdict"][steps]
        padded = np.frombuffer(bytearray().join((numbers, json_kernels.PADDING)), np.uint8)
        json_kernels.write_predictions(ids, choice, verdicts, proba, padded, pieces, lines)
        lines = Strings(lines.data[: lines.offsets[-1]], lines.offsets)
        if self.records_read:
            doubts, source = self.answered.steps["doubt"][steps], self.answered.events
            doubts[choice < 0] = 0  # A model that cannot answer yet knows no field.
            lines = with_unknown_fields(
                lines, 1 + newline, doubts, self.rows, source, self.records_read
            )
        if self.explanations:
            found = map(self.explanations.get, steps.tolist())
            lines = with_key(lines, 1 + newline, b"explain", enumerate(found))
        if self.kept is not None:
            kept = (msgspec.Raw(self.kept[row]) for row in self.rows.tolist())
            lines = with_key(lines, 1 + newline, b"fields", enumerate(kept))
        return lines

    def sole_answer(self) -> dict[str, Any]:
        """Give the `prediction`, `proba` and `verdict` of a plan of one step, with no JSON."""
        assert self.answered
        _, steps, routes, proba = self.answered
        choice, verdict = steps["choice"].item(), routes["verdict"].item()
        shares = zip(self.classes, proba[0].tolist(), strict=True) if choice >= 0 else ()
        answer = {
            "prediction": self.classes[choice] if choice >= 0 else None,
            "proba": {name: share for name, share in shares if math.copysign(1, share) > 0},
        }
        if verdict == NO_VERDICT:
            return answer
        return answer | {"verdict": "unsure" if verdict == UNSURE else self.classes[verdict]}

    def records(self) -> list[dict[str, Any]]:
        return [msgspec.json.decode(line) for line in self.lines().tolist()]


@lru_cache(maxsize=8)
def _pieces(classes: tuple[str, ...], newline: bool) -> Strings:
    end = b"}\n" if newline else b"}"
    return Strings.of([*json_kernels.PIECES, end, *map(msgspec.json.encode, classes)])
