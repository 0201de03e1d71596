"""The kernels that give an event its derived features, and keep its keys' history.

A derived event is laid out as

    its own features | admitted features | MOMENT | features on trial, in some events

and is stored and sent to other shards like that. So a late label learns what was predicted on.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events
from streamclf.features.derived import catalogue, key_table
from streamclf.features.derived.catalogue import FIELD_SHIFT, HORIZONS, MOMENT_KEY
from streamclf.features.events import Events
from streamclf.features.type_inference import number_hash
from streamclf.jit import (
    Struct,
    StructArray,
    hash_table,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.hashing import mix

# Each watched field has a slot, in the range for what it is watched as.
KEY_SLOTS = range(12)
NUMBER_SLOTS = range(KEY_SLOTS.stop, KEY_SLOTS.stop + key_table.NUMBERS)
TIME_SLOTS = range(NUMBER_SLOTS.stop, NUMBER_SLOTS.stop + 4)
CODE_SLOTS = range(TIME_SLOTS.stop, TIME_SLOTS.stop + 16)
_KEYS, _TIMES, _CODES, SLOTS = KEY_SLOTS.stop, TIME_SLOTS.start, CODE_SLOTS.start, CODE_SLOTS.stop
CLOCK_SLOT = _TIMES
"""This is the slot of `fields.time`."""

WATCHED_FIELD = struct_dtype(
    field=np.uint64,  # its `catalogue.field_bits`, or zero in a vacant slot
    low=np.float64,  # of numbers: most are between these two; of a time: the first and the latest
    high=np.float64,
    mean=np.float64,  # of a number: that of its latest values, whatever their keys
    events=np.int64,  # of a key: how many events had it,
    recurrences=np.int64,  # and how many of those had a past
    # Of a key, for each number: sums for the correlation of each value with the key's recent ones.
    pairs=(np.float64, key_table.NUMBERS),
    products=(np.float64, key_table.NUMBERS),
    squares=(np.float64, key_table.NUMBERS),
    recent_squares=(np.float64, key_table.NUMBERS),
)

CANDIDATE = struct_dtype(
    key=np.uint64,
    unit=np.float64,  # see `catalogue.UNITS`; zero for a feature that is the statistic itself
    slot=np.uint8,  # that of its field
    statistic=np.uint8,
    horizon=np.uint8,
    subject=np.uint8,  # a class slot, or which of the watched numbers
)
"""A feature that can be derived from the watched fields."""

DERIVATION_STATUS = struct_dtype(
    enabled=np.bool_,
    timed=np.bool_,  # the clock is `fields.time` in seconds, or else a count of events
    now=np.float64,  # the clock at the latest event,
    before=np.float64,  # and at the one before
    ticks=np.int64,  # how many events have come, and how many examples on trial
    next_review=np.int64,  # the tick at which the `Deriver` is next needed
    keys=np.int64,  # how many keys are watched
    rows=np.int64,  # how many rows of the table are in use
    admitted=np.int64,  # so many of the candidates come first; the rest are on trial
    stride=np.int64,  # one event in so many gets the features on trial
    issued=np.int64,  # how many of those features have been made
    surveying=np.int64,  # how many more events the sample takes
    sampled=np.int64,  # how much of `Derivation.sample` is filled
    noted=np.int64,  # how much of `Derivation.notes` is
    default=np.int64,  # the class slot of `labels.default`, or -1
    labelled=np.float64,  # how many labels the history has counted,
    reports=(np.float64, key_table.CLASSES),  # and how many of each class
    horizons=(np.float64, HORIZONS),
    class_bits=(np.uint32, limits.CLASSES),  # the subject that stands for each class slot
    slots_by_hash=(np.uint64, 256),  # a bit for each slot whose field's key begins with this byte
)

READING = struct_dtype(
    value=np.float64,  # what the event in hand has in a watched field, or NaN; a time is local
    row=np.int64,  # of a key: the row of that value
)

_ONE, _TOP_BYTE = np.uint64(1), np.uint64(56)
_DAY = 86_400.0
_THURSDAY = 3  # Unix time began on one.
_LATEST_SECONDS = 1e11
_USUAL_STEPS = 8
_REACH = 10.0  # History takes a number as it is up to so many times its usual range away.
_SAMPLE_FEATURES, _NOTES = 1 << 15, 1 << 17
_MEAN_RATE = 1 / 32


class Derivation(NamedTuple):
    status: StructArray  # [1]
    watched: StructArray  # [slot]
    candidates: StructArray
    rows: StructArray  # of `key_table.KEY_ROW`
    by_value: StructArray  # a hash index over `rows`
    sample: StructArray  # the features of the events that the next survey will look at
    # The rest is scratch.
    notes: StructArray  # for each example on trial, a zero key with its step, and then its features
    readings: StructArray  # [slot]
    head: StructArray  # [1]; these two hold the latest derived event
    features: StructArray


def create(enabled: bool) -> Derivation:
    """Make one that watches no field yet."""
    status = np.zeros(1, DERIVATION_STATUS)
    status["enabled"], status["rows"], status["stride"], status["default"] = enabled, 1, 1, -1
    return Derivation(
        status,
        np.zeros(SLOTS, WATCHED_FIELD),
        np.zeros(0, CANDIDATE),
        np.zeros(1, key_table.KEY_ROW),
        hash_table.new_index(1),
        np.empty(_SAMPLE_FEATURES * enabled, events.FEATURE),
        np.empty(_NOTES * enabled, events.FEATURE),
        np.zeros(SLOTS, READING),
        np.zeros(1, events.EVENT),
        np.empty(limits.RECORD_FIELDS * enabled, events.FEATURE),
    )


@inline
def needs_deriver(derivation: Derivation) -> bool:
    """Say whether nothing more can be derived until the `Deriver` has had its turn."""
    status = derivation.status[0]
    return bool(
        status.enabled
        and (
            status.ticks >= status.next_review
            or (status.keys and status.rows + _KEYS > len(derivation.rows))
            or status.noted + 2 * limits.RECORD_FIELDS > len(derivation.notes)
        )
    )


@inline
def count_own(features: StructArray) -> int:
    """Count the features that an event came with."""
    end = len(features)
    while end and catalogue.is_derived(features[end - 1].key):
        end -= 1
    return end


@inline
def moment_at(features: StructArray) -> int:
    """Find an event's `MOMENT`, or give -1 if no history has counted it."""
    for at in range(len(features) - 1, -1, -1):
        if features[at].key == MOMENT_KEY or not catalogue.is_derived(features[at].key):
            return at if features[at].key == MOMENT_KEY else -1
    return -1


@inline
def _seconds(unix_time: float) -> float:
    for _ in range(3):  # It may be in milliseconds, microseconds or nanoseconds.
        unix_time /= 1000.0 if abs(unix_time) > _LATEST_SECONDS else 1.0
    return unix_time


@inline
def _row_key(field: np.uint64, value: float, tenant: np.uint64) -> np.uint64:
    return mix(mix(field) ^ number_hash(value)) ^ tenant


@routine
def read_fields(derivation: Derivation, features: StructArray, tenant: np.uint64) -> float:
    """Fill the readings from an event. Return its `fields.time` in seconds, or NaN."""
    status, readings, time = derivation.status[0], derivation.readings, math.nan
    for reading in readings:
        reading.value, reading.row = math.nan, 0
    for feature in features:
        key, kind = feature.key, feature.key & events.TYPE_BITS
        slots, is_instant = status.slots_by_hash[key >> _TOP_BYTE], catalogue.is_note(key)
        while slots:
            slot = int64(trailing_zeros(slots))
            slots &= slots - _ONE
            if derivation.watched[slot].field != key >> FIELD_SHIFT:
                continue
            if _TIMES <= slot < _CODES and (is_instant or kind == events.NUMBER):
                zone = np.int64(key >> catalogue.SUBJECT_SHIFT & catalogue.SUBJECT_MASK)
                ahead = 60.0 * (zone - catalogue.DAY_MINUTES) if is_instant and zone else 0.0
                readings[slot].value = _seconds(feature.value) + ahead
                time = readings[slot].value - ahead if slot == CLOCK_SLOT else time
            elif kind == events.NUMBER or (kind == events.CATEGORY and slot < _KEYS):
                readings[slot].value = feature.value
    for slot in range(_KEYS):
        if not math.isnan(readings[slot].value):
            key = _row_key(derivation.watched[slot].field, readings[slot].value, tenant)
            found = hash_table.locate(derivation.by_value, derivation.rows, key, key)
            readings[slot].row = max(hash_table.entry_at(derivation.by_value, found), 0)
    return time


@inline
def _clock(status: Struct, time: float, advances: bool) -> float:
    """Give an event's moment. It takes two events in a row to move the clock by over a day."""
    now, before = float(status.now), float(status.before)
    if not status.timed:
        status.now += advances
        return now + 1.0
    if math.isnan(time):
        return now
    if not advances:
        return time
    status.now, status.before = time, now
    if not before or abs(time - now) <= max(_DAY, _USUAL_STEPS * abs(now - before)):
        return time
    return now


@inline
def _statistic(derivation: Derivation, wanted: Struct, now: float) -> float:
    status, reading = derivation.status[0], derivation.readings[wanted.slot]
    value: float = reading.value
    row = derivation.rows[reading.row]
    if math.isnan(value):
        return value
    if wanted.statistic == catalogue.CODE:
        is_code = 0 <= value < 2.0**52 and value == math.floor(value)
        return catalogue.category(wanted.key, np.uint64(value)) if is_code else math.nan
    if wanted.statistic == catalogue.PLAIN:
        return value
    if wanted.statistic == catalogue.HOUR:
        return value % _DAY // 3600.0
    if wanted.statistic == catalogue.WEEKDAY:
        return (value // _DAY + _THURSDAY) % 7.0
    if wanted.statistic == catalogue.LATEST_LABEL:
        bits = np.uint64(status.class_bits[max(row.latest_label - 1, 0)])
        return catalogue.category(wanted.key, bits) if row.latest_label and bits else math.nan
    if wanted.statistic >= catalogue.USUAL:
        slot = _KEYS + wanted.subject
        number, field = derivation.readings[slot].value, derivation.watched[slot]
        return key_table.read_numbers(row, wanted, number, field.high - field.low)
    prior = -1.0 if status.default >= 0 else status.reports[wanted.subject] / (status.labelled + 1)
    return key_table.read_counts(row, wanted, now, status.horizons[wanted.horizon], prior)


@routine
def _append(derivation: Derivation, candidates: StructArray, now: float, end: int) -> int:
    for wanted in candidates[: limits.RECORD_FIELDS - 1 - end]:
        value = _statistic(derivation, wanted, now)
        value = math.asinh(value / wanted.unit) if wanted.unit else value
        if abs(value) <= limits.MAGNITUDE:
            derivation.features[end].key, derivation.features[end].value = wanted.key, value
            end += 1
    return end


@inline
def _near(field: Struct, value: float, reach: float) -> float:
    """Pull a number in to within `reach` times its field's usual range of that range."""
    margin = reach * (field.high - field.low)
    return float(min(max(value, field.low - margin), field.high + margin))


@inline
def _correlate(key: Struct, number: int, value: float, recent: float) -> None:
    key.pairs[number] += 1.0
    key.products[number] += value * recent
    key.squares[number] += value * value
    key.recent_squares[number] += recent * recent


@routine
def _count_event(derivation: Derivation, now: float, tenant: np.uint64) -> None:
    """Add the event that has been read to the rows of its keys."""
    status, readings = derivation.status[0], derivation.readings
    for slot in range(_KEYS):
        reading, watched = readings[slot], derivation.watched[slot]
        if math.isnan(reading.value):
            continue
        watched.events += 1
        watched.recurrences += reading.row > 0
        if not reading.row:
            key = _row_key(watched.field, reading.value, tenant)
            vacant = hash_table.locate(derivation.by_value, derivation.rows, key, key)
            hash_table.point(derivation.by_value, vacant, key, status.rows)
            derivation.rows[status.rows].key, reading.row = key, status.rows
            derivation.rows[status.rows].tenant = tenant
            status.rows += 1
        row = derivation.rows[reading.row]
        row.seen = status.ticks
        key_table.count_event(row, now, status.horizons)
        for number in range(key_table.NUMBERS):
            value, field = readings[_KEYS + number].value, derivation.watched[_KEYS + number]
            if not math.isnan(value):
                if row.measured[number]:
                    _correlate(
                        watched,
                        number,
                        _near(field, value, 1.0) - field.mean,
                        _near(field, row.recent[number], 1.0) - field.mean,
                    )
                key_table.count_number(
                    row, number, _near(field, value, _REACH), field.high - field.low
                )
    for slot in range(_KEYS, _CODES):
        value, field = readings[slot].value, derivation.watched[slot]
        if slot < _TIMES and not math.isnan(value):
            field.mean += _MEAN_RATE * (_near(field, value, 1.0) - field.mean)
        elif not math.isnan(value):
            field.low, field.high = field.low or value, value


@routine
def count_label(derivation: Derivation, moment: float, label: int, sign: float) -> None:
    """Add a label to the rows that have been read. The default class is mere silence."""
    status = derivation.status[0]
    if label < 0 or label == status.default:
        return
    status.labelled = max(status.labelled + sign, 0.0)
    if label < key_table.CLASSES:
        status.reports[label] = max(status.reports[label] + sign, 0.0)
    for reading in derivation.readings[:_KEYS]:
        if reading.row:
            row = derivation.rows[reading.row]
            key_table.count_report(row, moment, status.horizons, label, sign)


@inline
def _sample(derivation: Derivation, features: StructArray) -> None:
    status = derivation.status[0]
    status.ticks += 1
    if status.surveying and status.sampled + len(features) <= len(derivation.sample):
        for feature in features:
            derivation.sample[status.sampled] = feature
            status.sampled += 1
        status.surveying -= 1


@routine
def _derive(
    derivation: Derivation, given: StructArray, tenant: np.uint64, counts: bool, label: int
) -> int:
    """Fill `derivation.features` from the history as it was before an event; return their end."""
    status, own, out = derivation.status[0], given[: count_own(given)], derivation.features
    now = _clock(status, read_fields(derivation, given, tenant), counts)
    for at in range(len(own)):
        out[at] = own[at]
    end = _append(derivation, derivation.candidates[: status.admitted], now, len(own))
    if not counts or end == limits.RECORD_FIELDS:
        return end
    out[end].key, out[end].value = MOMENT_KEY, now
    end += 1
    if mix(np.uint64(status.ticks)) % np.uint64(status.stride) == 0:
        status.issued += len(derivation.candidates) - status.admitted
        end = _append(derivation, derivation.candidates[status.admitted :], now, end)
    _count_event(derivation, now, tenant)
    count_label(derivation, now, label, 1.0)
    return end


@inline
def derive(
    derivation: Derivation, source: Events, row: int, counts: bool, label: int
) -> tuple[Events, int]:
    """Give an event with its derived features, as events and an index, until the next call.

    If it `counts`, it then becomes part of its keys' history, with its `label` unless that is -1.
    """
    event = source.head[row]
    features = source.features[event.first : event.last]
    if counts and derivation.status[0].enabled:
        _sample(derivation, features)
    if not len(derivation.candidates):
        return source, row
    derivation.head[0] = event
    derivation.head[0].first = 0
    derivation.head[0].last = _derive(derivation, features, event.tenant, counts, int64(label))
    return Events(derivation.head, derivation.features, source.tokens, source.text, source.used), 0


@inline
def copy_for_history(features: StructArray, target: StructArray, at: int) -> int:
    """Copy as much of a derived event as another shard needs to count it; return where it ends."""
    for feature in features:
        if not catalogue.is_derived(feature.key) or feature.key == MOMENT_KEY:
            target[at] = feature
            at += 1
    return at


@routine
def count_sighting(
    derivation: Derivation, features: StructArray, tenant: np.uint64, label: int
) -> None:
    """Count an event that another shard has derived."""
    status, at = derivation.status[0], moment_at(features)
    if at >= 0 and status.enabled:
        _sample(derivation, features[: count_own(features)])
        if not status.timed:
            status.now = max(status.now + 1.0, features[at].value)  # This is a Lamport clock.
        read_fields(derivation, features[:at], tenant)
        _count_event(derivation, features[at].value, tenant)
        count_label(derivation, features[at].value, label, 1.0)


@routine
def count_report(
    derivation: Derivation, features: StructArray, tenant: np.uint64, label: int, previous: int
) -> None:
    """Count a derived event's `label` in place of its `previous` one. Either may be -1."""
    at = moment_at(features)
    if at >= 0:
        read_fields(derivation, features[:at], tenant)
        count_label(derivation, features[at].value, previous, -1.0)
        count_label(derivation, features[at].value, label, 1.0)


@routine
def note_example(derivation: Derivation, features: StructArray, step: int) -> None:
    """Keep the features that an example has on trial, until its step has been run."""
    status, at = derivation.status[0], moment_at(features)
    if 0 <= at < len(features) - 1:
        status.ticks += 1
        for feature in features[at:]:
            derivation.notes[status.noted] = feature
            status.noted += 1
        marker = derivation.notes[status.noted - len(features) + at]
        marker.key, marker.value = 0, step


@kernel
def relabel(
    derivation: Derivation, features: StructArray, tenant: np.uint64, label: int, previous: int
) -> None:
    count_report(derivation, features, tenant, label, previous)


@kernel
def restate(derivation: Derivation, head: StructArray, held: StructArray) -> None:
    """Note these events' labels, in turn, as the latest of their keys. No sum changes."""
    for event in head:
        features = held[event.first : event.last]
        at = moment_at(features)
        if at >= 0 and event.label != derivation.status[0].default:
            read_fields(derivation, features[:at], event.tenant)
            for reading in derivation.readings[:_KEYS]:
                if reading.row:
                    row = derivation.rows[reading.row]
                    key_table.note_latest(row, features[at].value, event.label)


@kernel
def uncount_event(derivation: Derivation, features: StructArray, tenant: np.uint64) -> None:
    """Take a derived event out of its keys' rows."""
    at = moment_at(features)
    read_fields(derivation, features[: max(at, 0)], tenant)
    for reading in derivation.readings[:_KEYS]:
        if reading.row:
            row = derivation.rows[reading.row]
            key_table.uncount_event(row, features[at].value, derivation.status[0].horizons)


@kernel
def clear_rows(derivation: Derivation, features: StructArray, tenants: NDArray[np.uint64]) -> None:
    """Blank the row of each of these values, in each of these tenants."""
    for tenant in tenants:
        read_fields(derivation, features, tenant)
        for reading in derivation.readings[:_KEYS]:
            derivation.rows[reading.row] = derivation.rows[0]
