"""The past of each value of a key: a row of fading sums, in a table that evicts the stalest.

Counts are exponentially weighted by the age of their *event*, however late its label came. So they
do not depend on the order of arrival, and any one event or label can be subtracted again.
"""

import math

import numpy as np

from streamclf.features.derived import catalogue
from streamclf.features.derived.catalogue import HORIZONS, LONG_AGO
from streamclf.jit import Floats, Struct, StructArray, hash_table, inline, kernel, struct_dtype

CLASSES = 4
"""The reports of the first so many class slots are counted each on its own."""
NUMBERS = 8
"""The usual values of so many fields are kept."""

KEY_ROW = struct_dtype(
    key=np.uint64,  # the hash of the field and its value, XOR the tenant
    tenant=np.uint64,
    time=np.float64,  # that of its latest event, to which the sums are faded
    seen=np.int64,  # the tick at which that event came
    total=np.int64,  # how many events it has had
    events=(np.float64, HORIZONS),
    labelled=(np.float64, HORIZONS),
    reports=(np.float64, (CLASSES, HORIZONS)),
    reported=(np.float64, CLASSES),  # the time of the latest event of each class, or zero
    usual=(np.float32, NUMBERS),  # a mean that outliers move little
    spread=(np.float32, NUMBERS),  # the mean distance from it
    recent=(np.float32, NUMBERS),  # the mean of the last few
    measured=(np.uint8, NUMBERS),  # how many numbers those stand on, up to `_USUAL_SPAN`
    latest_label=np.int16,  # a class slot plus one, or zero for none
)
"""Row zero of a table stays blank, and stands for every value that has no past."""

_USUAL_SPAN, _RECENT_SPAN = 40, 3  # in events of the key
_TRUSTED = 4  # From so many numbers on, one that is far from the usual is pulled in (winsorised)
_FAR_SPREADS, _FAR_SCALES = 3.0, 0.03  # to this distance.
_LEAST_SPREAD = 0.005  # of the field's scale, which is the width of its usual range
_RESET_HORIZON = 3  # An event that is older than its row by this horizon means a new clock.
_ROUNDING = 1e-9
_ONE_OFF_AGEING = 4  # A value that came once goes stale so much faster, so floods spare the rest.


@inline
def _weight(age: float, horizon: float) -> float:
    if age <= 0.0:
        return 1.0
    return math.exp(-age / horizon) if age < 30.0 * horizon else 0.0


@inline
def _plus(total: float, weight: float) -> float:
    """What rounding leaves of a sum must be nothing, since trees split between none and any."""
    return total + weight if total + weight > -_ROUNDING * weight or weight > 0 else 0.0


@inline
def count_event(row: Struct, time: float, horizons: Floats) -> None:
    if not row.total or row.time - time > horizons[_RESET_HORIZON]:
        row.time = time
    row.total += 1
    for horizon in range(HORIZONS):
        weight = _weight(abs(time - row.time), horizons[horizon])
        kept, added = (weight, 1.0) if time > row.time else (1.0, weight)
        row.events[horizon] = kept * row.events[horizon] + added
        row.labelled[horizon] *= kept
        for label in range(CLASSES):
            row.reports[label, horizon] *= kept
    row.time = max(row.time, time)


@inline
def count_report(row: Struct, time: float, horizons: Floats, label: int, sign: float) -> None:
    """Count the label of an event at `time`, or with a `sign` of -1 take it back."""
    for horizon in range(HORIZONS):
        weight = sign * _weight(row.time - time, horizons[horizon])
        row.labelled[horizon] = _plus(row.labelled[horizon], weight)
        if label < CLASSES:
            row.reports[label, horizon] = _plus(row.reports[label, horizon], weight)
    if sign > 0:
        note_latest(row, time, label)
    else:
        row.latest_label *= row.latest_label != label + 1
        if label < CLASSES and row.reported[label] == time:
            row.reported[label] = 0.0


@inline
def note_latest(row: Struct, time: float, label: int) -> None:
    row.latest_label = label + 1
    if label < CLASSES:
        row.reported[label] = max(row.reported[label], time)


@inline
def count_number(row: Struct, number: int, value: float, scale: float) -> None:
    measured = min(row.measured[number] + 1, _USUAL_SPAN)
    row.measured[number] = measured
    row.recent[number] += (value - row.recent[number]) / min(measured, _RECENT_SPAN)
    gap = value - row.usual[number]
    if measured > _TRUSTED:
        far = _FAR_SPREADS * row.spread[number] + _FAR_SCALES * scale
        gap = min(max(gap, -far), far)
    row.usual[number] += gap / measured
    if measured > 1:
        row.spread[number] += (abs(gap) - row.spread[number]) / (measured - 1)


@inline
def uncount_event(row: Struct, time: float, horizons: Floats) -> None:
    """Take an event back. Its numbers cannot be subtracted, so the row's are all forgotten."""
    row.total = max(row.total - 1, 0)
    for horizon in range(HORIZONS):
        left = row.events[horizon] - _weight(row.time - time, horizons[horizon])
        row.events[horizon] = max(left, 0.0)
    for number in range(NUMBERS):
        row.usual[number] = row.spread[number] = row.recent[number] = 0.0
        row.measured[number] = 0


@inline
def read_counts(row: Struct, wanted: Struct, now: float, span: float, prior: float) -> float:
    """Give a statistic of a row's events or labels, over the horizon `span`.

    A share is drawn towards the `prior`, as by one more event. With a negative prior, as when
    silence has a meaning, it is a share of all events, and not only of those that are labelled.
    """
    statistic, horizon, label = wanted.statistic, wanted.horizon, wanted.subject
    if statistic == catalogue.TOTAL:
        return float(row.total)
    if statistic == catalogue.GAP:
        return float(abs(now - row.time)) if row.total else LONG_AGO
    if statistic == catalogue.SINCE_REPORTED:
        return float(abs(now - row.reported[label])) if row.reported[label] else LONG_AGO
    weight = _weight(now - row.time, span)
    if statistic == catalogue.EVENTS:
        return float(weight * row.events[horizon])
    reports: float = weight * row.reports[label, horizon]
    if statistic == catalogue.REPORTS:
        return reports
    among: float = weight * (row.events[horizon] if prior < 0 else row.labelled[horizon])
    return (reports + max(prior, 0.0)) / (among + 1.0)


@inline
def read_numbers(row: Struct, wanted: Struct, value: float, scale: float) -> float:
    """Give a statistic of a row's numbers and this event's `value`, or NaN if it has none."""
    statistic, number = wanted.statistic, wanted.subject
    measured, usual = row.measured[number], float(row.usual[number])
    if not measured:
        return math.nan
    if statistic == catalogue.USUAL:
        return usual
    if statistic == catalogue.RATIO:
        return value / usual if usual > 1e-6 * scale else math.nan
    # The field's own scale stands in for the spread of a key that has had few numbers.
    spread = row.spread[number] + scale * (_LEAST_SPREAD + 0.15 / measured**2)
    new = row.recent[number] if statistic == catalogue.TREND else value
    return float((new - (row.recent[number] if statistic == catalogue.CHANGE else usual)) / spread)


def survivors(rows: StructArray, ticks: int, room: int) -> StructArray:
    """Give the `room` rows that were seen most recently, in their order."""
    age = (ticks - rows["seen"]) * np.where(rows["total"] > 1, 1, _ONE_OFF_AGEING)
    kept: StructArray = rows[np.sort(np.argsort(age, kind="stable")[:room])]
    return kept


@kernel
def index_rows(rows: StructArray, index: StructArray) -> None:
    for row in range(1, len(rows)):
        key = rows[row].key
        hash_table.point(index, hash_table.locate(index, rows, key, key), key, row)
