"""Control charts of each field and of the predictions, which need no labels.

The stream is cut into windows of events. For each field a window gives a few statistics, from a
sample of its events. Each has an exponentially weighted mean and variance over the past windows
(Roberts 1959), which follow a slow drift. A window is *out of control* if a statistic is far from
its mean both for that variance and in itself. Such windows stay out of the means, and a run of them
is an alarm. It ends when the field is back, or when the model has learned the change.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf.features.events import CATEGORY, NUMBER, TAG, TYPE_BITS, Events
from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.hash_table import probe
from streamclf.jit.hashing import GOLDEN_RATIO
from streamclf.jit.prefetch import prefetch
from streamclf.models.base import LEARN, PREDICT

PRESENCE, NUMERIC, REPEATED, MAGNITUDE, NEGATIVE, NOVEL, FLAGGED = range(7)
"""The statistics. All are shares but MAGNITUDE, the mean of log2 |x| over the numbers but zero.

REPEATED counts the values that equal the one before, and NOVEL the categories that are new.
FLAGGED belongs to the predictions, and is the square root of a share, which steadies its variance.
"""
STATISTICS = FLAGGED + 1

WINDOW = 512
RUN = 3
"""So many windows in a row make an alarm."""
FIELDS = 512
"""Only the first so many fields are watched."""

FIELD = struct_dtype(
    key=np.uint64,  # the field's key, with all the type bits set; zero for a vacant slot
    previous=np.float64,  # its latest value
    squares=np.float64,  # this window's sum of the squared magnitudes
    spread=np.float64,  # the usual standard deviation of one magnitude
    new_categories=np.int64,  # how many this window has, each counted once
)
CHART = struct_dtype(
    total=np.float64,  # this window's sum
    count=np.float64,  # and how many values it is over
    mean=np.float64,
    variance=np.float64,
    latest=np.float64,  # the statistic of the latest window that had one
    judged=np.int64,  # how many have been in control
    windows=np.int64,  # how many are in the mean
    settled=np.int64,  # the number of the latest of those
    unsettled=np.int64,  # the number of the window that is to join them next, or zero
    run=np.int64,  # how many in a row have been out of control
    learned_by=np.int64,  # the model has learned that change once it has had so many examples
)
SIGHTING = struct_dtype(tag=np.uint32, first=np.uint32, last=np.uint32)
"""A category's hash, and the numbers of the first and the latest window that had it."""
TOTALS = struct_dtype(
    events=np.int64,
    examples=np.int64,
    sampled=np.int64,  # how many events of this window
    fields=np.int64,
)

_SIGHTING_BITS = 14
_SAMPLING_BITS = np.uint64(61)  # One event in eight, spread so as to miss no periodic pattern.
_LOOK_AHEAD, _FEATURES_A_LINE = 21, 4  # Events 21 apart are mostly sampled alike.
_WARM_UP = 3  # windows
_MEMORY = 12  # A mean covers about so many windows.
_SIGMAS = 4.0
_FEWEST_VALUES = 6  # of a window, for it to have a statistic
_LEAST_SHIFT = 0.4  # of a share
_LEAST_FACTOR = math.log2(1.5)  # Miles to kilometres is 1.6.
_LEAST_STEP = math.log2(30)
_STUCK = 0.9  # of the values equal the one before
_LEAST_FLAGGED_SHIFT = 0.12  # as from 1% to 5%, or from 10% to 19%
_MATURE = 1000  # Until a model has so many examples, its predictions are bound to change.
_RELEARNING = 50_000  # examples from after a field's change; a tenth do for the predictions
_STALE = 8  # A category that has not come in so many windows gives way to another.
_LOG2_UNIT, _LOG2_OF_ONE = 2.0**-52, 1023.0


class Charts(NamedTuple):
    totals: StructArray  # [1]
    fields: StructArray  # [slot]: a hash table
    used: Ints  # [field]: the slots in use
    charts: StructArray  # [slot, statistic]; the last row is the predictions'
    sightings: StructArray  # a cache, by hash


def create() -> Charts:
    slots = 2 * FIELDS
    return Charts(
        np.zeros(1, TOTALS),
        np.zeros(slots, FIELD),
        np.zeros(FIELDS, np.int64),
        np.zeros((slots + 1, STATISTICS), CHART),
        np.zeros(1 << _SIGHTING_BITS, SIGHTING),
    )


@inline
def _slot_of(state: Charts, key: np.uint64) -> int:
    """Find a field's slot. A new field takes one if there is room, and else gets -1."""
    totals, keys = state.totals[0], state.fields["key"]
    slot = probe(keys, keys, key, (key >> np.uint64(2)) & np.uint64(2 * FIELDS - 1))
    if not keys[slot]:
        if totals.fields == FIELDS:
            return -1
        keys[slot], state.used[totals.fields] = key, slot
        totals.fields += 1
    return int64(slot)


@kernel
def slot_of(state: Charts, key: np.uint64) -> int:
    return _slot_of(state, key)


@inline
def _add(chart: Struct, value: float) -> None:
    chart.total += value
    chart.count += 1


@inline
def _add_number(field: Struct, charts: StructArray, value: float) -> None:
    _add(charts[NEGATIVE], value < 0)
    if value:  # A float's bits are nearly its logarithm.
        magnitude = np.float64(abs(value)).view(np.int64) * _LOG2_UNIT - _LOG2_OF_ONE
        _add(charts[MAGNITUDE], magnitude)
        field.squares += magnitude * magnitude


@inline
def _add_category(state: Charts, field: Struct, chart: Struct, code: float, window: int) -> None:
    hashed = np.uint64(code) * GOLDEN_RATIO
    seen = state.sightings[hashed >> np.uint64(64 - _SIGHTING_BITS)]
    tag = np.uint32(hashed >> np.uint64(16))
    if seen.tag != tag and (not seen.last or seen.last + _STALE < window):
        seen.tag, seen.first, seen.last = tag, window, 0
    is_new = seen.tag != tag or seen.first > chart.settled
    _add(chart, is_new)
    if seen.tag == tag and seen.last != window:
        seen.last = window
        field.new_categories += is_new


@inline
def _sample(state: Charts, features: StructArray, window: int) -> None:
    state.totals[0].sampled += 1
    for feature in features:
        slot = -1 if feature.key == TAG else _slot_of(state, feature.key | TYPE_BITS)
        if slot < 0:
            continue
        kind = feature.key & TYPE_BITS
        field, charts = state.fields[np.uint64(slot)], state.charts[np.uint64(slot)]
        _add(charts[NUMERIC], kind == NUMBER)
        _add(charts[REPEATED], feature.value == field.previous)
        field.previous = feature.value
        if kind == NUMBER:
            _add_number(field, charts, feature.value)
        elif kind == CATEGORY:
            _add_category(state, field, charts[NOVEL], feature.value, window)


@inline
def _least_shift(field: Struct, charts: StructArray, statistic: int) -> float:
    """Give the least change, in the direction of the latest one, that is worth an alarm."""
    chart = charts[statistic]
    rising = chart.latest > chart.mean
    if statistic == PRESENCE:
        return math.inf if rising else max(_LEAST_SHIFT * chart.mean, 0.1)
    if statistic == MAGNITUDE:  # A number that seldom changes, such as the month, moves in steps.
        stepwise = charts[REPEATED].mean > _STUCK
        return float(max(_LEAST_STEP if stepwise else _LEAST_FACTOR, field.spread))
    if statistic == REPEATED:  # Only a value that has stuck.
        return _LEAST_SHIFT if rising and chart.latest > _STUCK else math.inf
    if statistic == NOVEL:  # One new category is only the next month, or the next version.
        return _LEAST_SHIFT if rising and field.new_categories > 1 else math.inf
    return _LEAST_FLAGGED_SHIFT if statistic == FLAGGED else _LEAST_SHIFT


@inline
def _absorb(chart: Struct, value: float) -> None:
    chart.windows += 1
    gap, rate = value - chart.mean, 1 / min(chart.windows, _MEMORY)
    chart.mean += rate * gap
    chart.variance = (1 - rate) * (chart.variance + rate * gap * gap)


@routine
def _plot(totals: Struct, field: Struct, charts: StructArray, statistic: int) -> None:
    """Judge a window's statistic. The window before joins the mean if both are in control.

    It waits so long because a change mostly begins inside a window, and shows only in the next.
    """
    chart = charts[statistic]
    if chart.count < (WINDOW if statistic == FLAGGED else _FEWEST_VALUES):
        chart.run = 0
        return
    before, chart.latest = chart.latest, chart.total / chart.count
    chart.latest = math.sqrt(chart.latest) if statistic == FLAGGED else chart.latest
    limit = max(_SIGMAS * math.sqrt(chart.variance), _least_shift(field, charts, statistic))
    if chart.windows >= _WARM_UP and abs(chart.latest - chart.mean) > limit:
        if not chart.run:  # The labels of earlier events come first, if they ever do.
            awaited = min(max(totals.events - totals.examples, 0), totals.examples)
            needed = _RELEARNING // 10 if statistic == FLAGGED else _RELEARNING
            chart.learned_by = totals.examples + awaited + needed
        chart.run, chart.unsettled = chart.run + 1, 0
        if totals.examples < chart.learned_by:
            return
        chart.windows = chart.judged = 0
    chart.judged += 1
    if chart.unsettled and (statistic != NOVEL or chart.judged > 3):  # At first all is new.
        _absorb(chart, before)
    chart.settled = max(chart.settled, chart.unsettled)
    chart.run, chart.unsettled = 0, totals.events // WINDOW
    if statistic == MAGNITUDE:
        spread = math.sqrt(max(field.squares / chart.count - chart.latest**2, 0.0))
        field.spread += (spread - field.spread) / min(chart.windows + 1, _MEMORY)


@routine
def _close_window(state: Charts) -> None:
    totals = state.totals[0]
    for at in range(totals.fields + 1):
        slot = state.used[at] if at < totals.fields else 2 * FIELDS
        field, charts = state.fields[slot % (2 * FIELDS)], state.charts[slot]
        if at < totals.fields:
            charts[PRESENCE].total, charts[PRESENCE].count = charts[NUMERIC].count, totals.sampled
        for statistic in range(STATISTICS):
            _plot(totals, field, charts, statistic)
            charts[statistic].total = charts[statistic].count = 0.0
        field.squares, field.new_categories = 0.0, 0
    totals.sampled = 0


@inline
def _catch_up(
    totals: Struct, flagged: Struct, events: int, examples: int, answers: int, hits: int
) -> None:
    totals.events, totals.examples = events, examples
    flagged.total += hits
    flagged.count += answers


@inline
def _is_sampled(event: int) -> bool:
    return not np.uint64(event) * GOLDEN_RATIO >> _SAMPLING_BITS


@monomorphic
@kernel
def observe(
    state: Charts, source: Events, steps: StructArray, routes: StructArray, positive: int
) -> None:
    """Watch the events that a run of steps has predicted.

    The predictions' chart is of the class `positive`, or without one, of the second of two classes.
    """
    totals, flagged = state.totals[0], state.charts[2 * FIELDS, FLAGGED]
    # Counts are kept in registers: in `state`, each event would wait for the one before.
    events, examples, watched = totals.events, totals.examples, positive if positive >= 0 else 1
    answers = hits = 0
    for number in range(np.uint64(len(steps))):
        step, row = steps[number], routes[number].row
        examples += step.action & LEARN != 0
        if not step.action & PREDICT or row < 0:
            continue
        if examples >= _MATURE and (positive >= 0 or step.classes == 2):
            answers, hits = answers + 1, hits + (step.choice == watched)
        # By now the events have left the cache. Heads are asked for first, and then features.
        if _is_sampled(events + 2 * _LOOK_AHEAD):
            prefetch(source.head, np.uint64(row + 2 * _LOOK_AHEAD))
            prefetch(source.head, np.uint64(row + 2 * _LOOK_AHEAD + 1))
        if _is_sampled(events + _LOOK_AHEAD) and row + _LOOK_AHEAD < len(source.head):
            coming = source.head[row + _LOOK_AHEAD]
            for at in range(coming.first, coming.last, _FEATURES_A_LINE):
                prefetch(source.features, np.uint64(at))
        if _is_sampled(events):
            event = source.head[row]
            _sample(state, source.features[event.first : event.last], events // WINDOW + 1)
        events += 1
        if events % WINDOW == 0:
            _catch_up(totals, flagged, events, examples, answers, hits)
            answers = hits = 0
            _close_window(state)
    _catch_up(totals, flagged, events, examples, answers, hits)
