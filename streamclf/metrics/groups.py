"""Scores for the commonest values of `metrics.by`, in a table of a fixed size.

The values compete for its rows as in Misra and Gries (1982), "Finding repeated elements", within
small sets. A value's counts run from when it last got its row, so a common one's are whole.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import (
    Bytes,
    Floats,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    struct_dtype,
)
from streamclf.jit.arrays import grown
from streamclf.metrics.scores import class_scores, ratio
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.persist.state import State
from streamclf.records.batch import Cells, field_key
from streamclf.records.ids import id_is_too_long, write_id

SHOWN = 100
"""A metrics record has so many groups."""
_SHARED = 256  # Another shard gets so many.
_SETS, _WAYS = 128, 16
_LEAST_PROBA = float(np.finfo(np.float64).eps)
_SUPPORT, _PICKS, _HITS = range(3)
_SUMS = ("scored", "weight", "answered", "loss")

GROUP = struct_dtype(
    code=np.uint32,  # the events' `group`, or zero in a vacant row
    claim=np.int64,  # its events, less those of the values that found no room in its set
    events=np.int64,
    record=np.int64,  # the row of the batch that has its name, plus one, until that is read
    scored=np.float64,  # these four are as in `accumulators.SUMS`
    weight=np.float64,
    answered=np.float64,
    loss=np.float64,
)


class GroupSummary(NamedTuple):
    """One shard's counts for one value."""

    value: str
    events: int
    sums: list[float]
    classes: dict[str, list[float]]
    """Each class's support, picks and hits."""


@inline
def _find(rows: StructArray, code: int) -> int:
    """Give a group's row, or else the one of its set with the least claim."""
    least = first = (code >> 1) % _SETS * _WAYS
    for at in range(first, first + _WAYS):
        if rows[at].code == code:
            return at
        least = at if rows[at].claim < rows[least].claim else least
    return least


@inline
def _count_event(rows: StructArray, by_class: Floats, names: Bytes, code: int, record: int) -> None:
    at = _find(rows, code)
    row = rows[at]
    if row.code != code and row.claim:
        for rival in rows[at - at % _WAYS :][:_WAYS]:
            rival.claim -= 1
        return
    if row.code != code:
        row.code, row.events, row.record = code, 0, record + 1
        row.scored = row.weight = row.answered = row.loss = 0.0
        for place in range(names.shape[1]):
            names[at, place] = 0
        for slot in range(by_class.shape[1]):
            for part in range(3):
                by_class[at, slot, part] = 0.0
    row.claim, row.events = row.claim + 1, row.events + 1


@inline
def _score(
    row: Struct, by_class: Floats, label: int, choice: int, proba: Floats, weight: float
) -> None:
    """Add a score, or with a negative `weight` take one out."""
    row.scored, row.weight = row.scored + (1 if weight > 0 else -1), row.weight + weight
    by_class[label, _SUPPORT] += weight
    if choice >= 0:
        row.answered += weight
        row.loss -= weight * np.log(max(proba[label], _LEAST_PROBA))
        by_class[choice, _PICKS] += weight
        by_class[choice, _HITS] += weight * (label == choice)


@kernel
def _evaluate(
    rows: StructArray,
    by_class: Floats,
    names: Bytes,
    steps: StructArray,
    routes: StructArray,
    proba: Floats,
) -> None:
    for number, step in enumerate(steps):
        code = int64(step.group)
        if code and step.action & PREDICT:
            _count_event(rows, by_class, names, code, int64(routes[number].row))
        if not code or not step.action & (LEARN | CORRECT) or step.origin < 0:
            continue
        at, choice, answer = _find(rows, code), int64(steps[step.origin].choice), proba[step.origin]
        if rows[at].code != code:
            continue
        if step.action & CORRECT:
            if by_class[at, step.previous, _SUPPORT] <= 0:  # It was scored before this row began.
                continue
            withdrawn = -step.previous_weight
            _score(rows[at], by_class[at], int64(step.previous), choice, answer, withdrawn)
        _score(rows[at], by_class[at], int64(step.label), choice, answer, step.weight)


@kernel
def _read_names(rows: StructArray, names: Bytes, records: Cells, key: np.uint64) -> None:
    for at in range(len(rows)):
        record, rows[at].record = rows[at].record, 0
        if not record:
            continue
        for cell in records.cells[records.starts[record - 1] : records.starts[record]]:
            if cell.key == key and not id_is_too_long(records.text, cell):
                write_id(names[at], int64(0), records.text, cell)


class GroupScores:
    """A group whose value is too long to be an id is counted, but never shown."""

    def __init__(self, field: str) -> None:
        self._field, size = field, _SETS * _WAYS
        self._rows, self._by_class = np.zeros(size, GROUP), np.zeros((size, 0, 3))
        self._names = np.zeros((size, limits.ID_BYTES), np.uint8)

    def resize(self, classes: int) -> None:
        classes = max(classes, self._by_class.shape[1])
        self._by_class = grown(self._by_class, (len(self._rows), classes, 3))

    def forget_classes(self, slots: list[int]) -> None:
        self._by_class[:, slots] = 0

    def evaluate(self, steps: StructArray, routes: StructArray, proba: Floats) -> None:
        _evaluate(self._rows, self._by_class, self._names, steps, routes, proba)

    def read_names(self, records: Cells) -> None:
        """Name the groups that the latest steps brought in, from those steps' batch."""
        _read_names(self._rows, self._names, records, field_key(self._field))

    def adopt_scores(self, other: Self) -> None:
        """Take the scores of one that has learned again, which saw no names and fewer events."""
        codes = self._rows["code"], other._rows["code"]
        _, ours, theirs = np.intersect1d(*codes, return_indices=True)
        self.resize(classes := other._by_class.shape[1])
        self._by_class[:] = 0
        self._by_class[ours, :classes] = other._by_class[theirs]
        for name in _SUMS:
            self._rows[name] = 0
            self._rows[name][ours] = other._rows[name][theirs]

    def merge(self, other: Self, slots: Ints) -> None:
        """Add another shard's groups, as far as there is room. Its class `c` is `slots[c]` here."""
        theirs = np.flatnonzero(slots[: other._by_class.shape[1]] >= 0)
        for source in np.flatnonzero(other._rows["code"]).tolist():
            group, rivals = other._rows[source], self._rows[source - source % _WAYS :][:_WAYS]
            at = source - source % _WAYS
            at += int(np.where(rivals["code"] == group.code, -1, rivals["events"]).argmin())
            if self._rows[at].code != group.code:
                if self._rows[at].events >= group.events:
                    continue
                self._rows[at], self._by_class[at], self._names[at] = 0, 0, other._names[source]
                self._rows[at].code = group.code
            for name in ("claim", "events", *_SUMS):
                self._rows[name][at] += group[name]
            self._by_class[at, slots[theirs]] += other._by_class[source, theirs]

    def summary(self, classes: Sequence[str]) -> list[GroupSummary]:
        """Give the commonest groups."""
        named = np.flatnonzero(self._names[:, 0])
        ranked = named[np.argsort(-self._rows["events"][named], kind="stable")[:_SHARED]]
        return [
            GroupSummary(
                name.tobytes().rstrip(b"\0").decode(errors="replace"),
                events,
                sums,
                {
                    label: counts
                    for label, counts in zip(classes, rows, strict=False)
                    if any(counts)
                },
            )
            for name, (events, *sums), rows in zip(
                self._names[ranked],
                self._rows[ranked][["events", *_SUMS]].tolist(),
                self._by_class[ranked].tolist(),
                strict=True,
            )
        ]

    def state(self) -> State:
        """Give the table itself, and no copy, so that `erase_groups` can work on it."""
        arrays = {"rows": self._rows, "by_class": self._by_class, "names": self._names}
        return State(facts={"field": self._field}, arrays=arrays)

    def restore(self, saved: State | None) -> None:
        """Take over a `state`, unless it is of another field."""
        if saved and saved.facts["field"] == self._field:
            saved.require("table of groups", 1)
            saved.load_into("rows", self._rows)
            saved.load_into("names", self._names)
            saved.load_into("by_class", self._by_class)
            self._rows["record"] = 0


def erase_groups(saved: State, codes: NDArray[np.uint32]) -> None:
    """Blank some groups in the `state` of a table."""
    erased = np.isin(saved.arrays["rows"]["code"], codes)
    for array in saved.arrays.values():
        array[erased] = 0


def groups_record(summaries: Sequence[GroupSummary]) -> dict[str, dict[str, Any]]:
    """Give the `by` of a metrics record from the shards' summaries, end to end."""
    shards: dict[str, list[GroupSummary]] = defaultdict(list)
    for summary in summaries:
        shards[summary.value].append(summary)
    ranked = sorted(shards.items(), key=lambda item: (-sum(s.events for s in item[1]), item[0]))
    return {value: _group_record(parts) for value, parts in ranked[:SHOWN]}


def _group_record(parts: Sequence[GroupSummary]) -> dict[str, Any]:
    scored, weight, answered, loss = map(sum, zip(*(part.sums for part in parts), strict=True))
    counts: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for part in parts:
        for label, own in part.classes.items():
            counts[label] += own
    classes = {
        label: class_scores(*own.tolist())
        for label, own in sorted(counts.items())
        if own[_SUPPORT] + own[_PICKS] > 0
    }
    return {
        "events": sum(part.events for part in parts),
        "scored": int(scored),
        "accuracy": ratio(sum(own[_HITS] for own in counts.values()), weight),
        "macro_f1": ratio(sum(own["f1"] for own in classes.values()), len(classes)),
        "log_loss": ratio(loss, answered),
        "classes": classes,
    }
