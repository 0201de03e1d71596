"""Following events through the example log, so that a label gives way to the one it replaced."""

from dataclasses import dataclass

import numpy as np

from streamclf.engine.retraction.parts import Marks
from streamclf.features.events import UNWEIGHTED
from streamclf.jit import Ints
from streamclf.join.amendments import Relabelling
from streamclf.join.logged_labels import DUE, GIVEN, HELD, LoggedLabels

_Name = tuple[int, int]
"""An event's key and its fingerprint."""
_OF_EVENT, _OF_ROW = ("label", "weight", "labeller"), ("kind", "previous", "previous_weight")


@dataclass(slots=True)
class _Row:
    """A row of the log, in Python's own types. All but its last two fields may be amended."""

    label: int
    weight: float
    labeller: int
    kind: int
    previous: int
    previous_weight: float
    carried: bool
    foreign: bool


@dataclass(slots=True)
class _Standing:
    """One event's label, after the rows so far that are kept."""

    label: int
    weight: float
    was_held: bool = False
    """Its last row was a held label, whether or not that is kept."""
    lost_its_own: bool = False
    """The label that it came with has been taken back."""
    changed: bool = False


class Succession:
    """It is given the generations of a log in order."""

    def __init__(self, default: int) -> None:
        self._default = default
        self._events: dict[_Name, _Standing] = {}
        self.defaulted = 0
        """How many more events now have the default label."""

    def rewrite(self, log: LoggedLabels, places: Ints, dropped: Marks) -> Marks:
        """Amend some rows for the loss of the `dropped` ones, and mark those to be kept."""
        amended = {name: log.head[name] for name in _OF_EVENT} | {n: log.rows[n] for n in _OF_ROW}
        columns = [*amended.values(), log.rows["carried"], log.foreign]
        rows = list(map(_Row, *(column[places].tolist() for column in columns)))
        names = log.head[["key", "fingerprint"]][places].tolist()
        kept = np.ones(len(dropped), np.bool_)
        kept[places] = list(map(self._follow, names, rows, dropped[places].tolist()))
        for name, column in amended.items():
            column[places] = [getattr(row, name) for row in rows]
        # A model file may since have been given another default, which is a newer class.
        slots = np.maximum(log.head["label"], log.rows["previous"]) + 1
        log.rows["classes"] = np.maximum(log.rows["classes"], slots)
        return kept

    def _follow(self, name: _Name, row: _Row, dropped: bool) -> bool:
        standing = self._events.get(name)
        if standing is None or (row.previous < 0 and not (row.kind == DUE and standing.was_held)):
            standing = self._events[name] = _Standing(row.previous, row.previous_weight)
        standing.was_held = row.kind == HELD
        standing.changed |= dropped
        standing.lost_its_own |= dropped and row.carried
        if dropped and row.kind == GIVEN and row.carried and self._default >= 0:
            row.kind, row.labeller = DUE, 0  # It came in a history, where every event is learned.
        elif dropped:
            return False
        if standing.changed:
            self._amend(row, standing)
        if row.label < 0:  # It fell due, and there is no longer a default.
            return False
        if row.label != standing.label:
            standing.label = row.label
            standing.weight = 1.0 if row.weight == UNWEIGHTED else row.weight
        return True

    def _amend(self, row: _Row, standing: _Standing) -> None:
        if row.kind == DUE:
            self.defaulted += standing.label < 0 <= self._default and not row.foreign
            row.label = standing.label if standing.label >= 0 else self._default
            row.weight = standing.weight
        else:
            if row.weight == row.previous_weight:  # It had none of its own.
                row.weight = standing.weight
            row.previous, row.previous_weight = standing.label, standing.weight

    def outcome(self) -> dict[_Name, Relabelling]:
        """Give what each event that has lost a label is left with."""
        return {
            name: Relabelling(standing.label, standing.weight, standing.lost_its_own)
            for name, standing in self._events.items()
            if standing.changed
        }
