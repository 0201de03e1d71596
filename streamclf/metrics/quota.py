"""For `verdicts.rate`: which events are among the riskiest share of the stream.

An event is flagged if its rank among the latest events is within the share. Ties are broken by a
hash, which makes the rank a smoothed conformal p-value (Vovk et al. 2005). The share is raised
while flags are owed and lowered while too many have been given, in the manner of adaptive conformal
inference (Gibbs and Candès 2021), so the total stays right under drift.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.hashing import mix
from streamclf.metrics.accumulators import odds_of
from streamclf.metrics.verdicts import FLAGGED, PASSED
from streamclf.models.base import PREDICT, UNKNOWN
from streamclf.persist.state import State

_WINDOW_FLAGS = 50
"""The window is long enough to hold this many flags, within the bounds below."""
_SHORTEST, _LONGEST = 1000, 1 << 16
_FEWEST_RANKED = 20
"""A rank among fewer events says nothing, so `verdicts.above` decides."""
_LEAST_CREDIT, _MOST_CREDIT = 4.0, 30.0
"""The share is doubled when so many flags are owed, and is nothing when so many are overdrawn.

The credit grows by a tenth of the flags that fall due, or a short stream could be far off.
"""
_DRY_FLAGS = 10.0
"""When so many flags in a row have failed to come, the risks from before are obsolete."""

# A risk is kept as a grade: the inverse hyperbolic sine of its log odds, in small steps. Those tell
# probabilities apart even where they round to 1.
_GROUP = 128
_GRADES = _GROUP * _GROUP
_GRADES_A_UNIT = _GRADES / 14  # The log odds are within 346 of zero, and asinh(346) is under 7.
_HASHES = 2.0**64

_LEDGER = struct_dtype(
    added=np.int64,  # how many grades have entered the window
    length=np.int64,  # how many are still in it
    dry=np.int64,  # how many events have come since the last flag
    debt=np.float64,  # how many flags are owed
)


class _RiskWindow(NamedTuple):
    ledger: StructArray  # [1]
    grades: NDArray[np.uint16]  # a ring
    by_grade: Ints  # how many of the window's events have each grade
    by_group: Ints  # and each run of `_GROUP` grades


class Quota:
    """A quota flags about the share `rate` of the events, the riskiest first."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        ring = np.zeros(int(min(max(_WINDOW_FLAGS / rate, _SHORTEST), _LONGEST)), np.uint16)
        counts = np.zeros(_GRADES, np.int64), np.zeros(_GROUP, np.int64)
        self._window = _RiskWindow(np.zeros(1, _LEDGER), ring, *counts)

    def flag(
        self,
        cutoffs: StructArray,
        steps: StructArray,
        routes: StructArray,
        proba: Floats,
        frozen: bool,
    ) -> None:
        """Set the band of each prediction's route. Unless `frozen`, it then joins the window."""
        _flag(self._window, self._rate, cutoffs, steps, routes, proba, frozen)

    @property
    def cutoff(self) -> float | None:
        """The probability that the riskiest share of the window reaches."""
        grades = self._grades()
        if len(grades) < _FEWEST_RANKED:
            return None
        grade = np.quantile(grades, 1 - self._rate, method="higher")
        return 1 / (1 + math.exp(-math.sinh((int(grade) - _GRADES / 2) / _GRADES_A_UNIT)))

    def seed(self, odds: Floats) -> None:
        """Begin from the odds of events that were predicted with no quota, oldest first."""
        self._fill(_grades_of(odds).astype(np.uint16))

    def state(self) -> State:
        arrays = {"ledger": self._window.ledger, "grades": self._grades()}
        return State(parameters={"grades": _GRADES}, arrays=arrays)

    def restore(self, saved: State) -> None:
        saved.require("quota", 1, grades=_GRADES)
        saved.load_into("ledger", self._window.ledger)
        self._fill(saved.array("grades", np.uint16))

    def _grades(self) -> NDArray[np.uint16]:
        ledger, ring = self._window.ledger[0], self._window.grades
        return ring.take(np.arange(ledger.added - ledger.length, ledger.added) % len(ring))

    def _fill(self, grades: NDArray[np.uint16]) -> None:
        window = self._window
        ledger, grades = window.ledger[0], grades[-len(window.grades) :]
        ledger.added, ledger.length = max(ledger.added, len(grades)), len(grades)
        window.grades.put(np.arange(ledger.added - len(grades), ledger.added), grades, "wrap")
        window.by_grade[:] = np.bincount(grades, minlength=_GRADES)
        window.by_group[:] = window.by_grade.reshape(_GROUP, -1).sum(axis=1)


def _grades_of(odds: Any) -> Any:
    return np.arcsinh(np.log(odds)) * _GRADES_A_UNIT + _GRADES / 2


_grade_of = inline(_grades_of)  # Python needs it too, and cannot call what only kernels may.


@inline
def _share_due(ledger: Struct, rate: float) -> float:
    credit = min(_LEAST_CREDIT + rate * ledger.added / 10, _MOST_CREDIT)
    return float(rate * (1 + min(ledger.debt / credit, 1.0)))


@inline
def _count(window: _RiskWindow, grade: int, change: int) -> None:
    window.by_grade[grade] += change
    window.by_group[grade // _GROUP] += change
    window.ledger[0].length += change


@inline
def _rank(window: _RiskWindow, grade: int, step: Struct) -> float:
    """Give the share of the window that is riskier than an event, with a part of its ties."""
    ledger, group, riskier = window.ledger[0], grade // _GROUP, 0
    for higher in range(grade + 1, (group + 1) * _GROUP):
        riskier += window.by_grade[higher]
    for higher in range(group + 1, _GROUP):
        riskier += window.by_group[higher]
    luck = mix(step.key ^ mix(ledger.added)) / _HASHES
    return float((riskier + luck * (window.by_grade[grade] + 1)) / (ledger.length + 1))


@inline
def _admit(window: _RiskWindow, rate: float, grade: int, flagged: bool) -> None:
    ledger, ring = window.ledger[0], window.grades
    ledger.debt = max(-_MOST_CREDIT, min(_MOST_CREDIT, ledger.debt + rate - flagged))
    ledger.dry = 0 if flagged else ledger.dry + 1
    room = min(ledger.dry, len(ring)) if ledger.dry * rate >= _DRY_FLAGS else len(ring)
    while ledger.length >= room:
        _count(window, int64(ring[(ledger.added - ledger.length) % len(ring)]), int64(-1))
    ring[ledger.added % len(ring)] = grade
    ledger.added += 1
    _count(window, grade, int64(1))


@kernel
def _flag(
    window: _RiskWindow,
    rate: float,
    cutoffs: StructArray,
    steps: StructArray,
    routes: StructArray,
    proba: Floats,
    frozen: bool,
) -> None:
    ledger, positive = window.ledger[0], cutoffs[0].positive
    for number, step in enumerate(steps):
        routes[number].band = PASSED
        if not step.action & PREDICT or step.choice < 0 or step.doubt == UNKNOWN:
            continue
        grade = int64(_grade_of(odds_of(proba[number, : step.classes], positive)))
        if ledger.length < _FEWEST_RANKED:
            flagged = proba[number, positive] >= cutoffs[0].above
        else:
            # A frozen quota could never settle a debt, so it takes no notice of one.
            flagged = _rank(window, grade, step) < (rate if frozen else _share_due(ledger, rate))
        routes[number].band = FLAGGED if flagged else PASSED
        if not frozen:
            _admit(window, rate, grade, flagged)
