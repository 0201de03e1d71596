"""What can be derived, and the keys that derived features go by.

A key spells its feature out, so it means the same on every shard and needs no dictionary:

    field (28 bits)  subject (24)  horizon (3)  statistic (6)  categorical (1)  DERIVED (2)

The field is the one derived from. The subject is a second field or a class. Saved models depend on
every bit, and on the horizons and the units.
"""

import zlib
from typing import NamedTuple, Self

import numpy as np

from streamclf.features import events
from streamclf.jit import inline, int64
from streamclf.records.labels import canonical

# These two are notes, which no model sees. Only features on trial, and notes, come after one.
INSTANT = (
    0  # a field's Unix time; the subject is its offset from UTC, in minutes, plus `DAY_MINUTES`
)
MOMENT = 1  # when the event was, on the history's clock
# These come from one field.
CODE = 2  # a whole number, as a category
HOUR = 3
WEEKDAY = 4
PLAIN = 5  # a number as it is: the control in the trials of what is derived from it
# These come from the earlier events with the same value of a key.
EVENTS = 6  # how many there were within the horizon
TOTAL = 7  # how many there ever were
GAP = 8  # how long ago the latest was
# These come from their labels. The subject is a class.
REPORTS = 9  # how many within the horizon have been reported as that class
SHARE = 10  # the same, as a share
SINCE_REPORTED = 11  # how long ago the latest such event was
LATEST_LABEL = 12  # the class last reported, as a category; it has no subject
# These come from their numbers. The subject is a field.
USUAL = 13
RATIO = 14  # this event's number over the usual one
DEVIATION = 15  # this event's number less the usual one, in spreads
CHANGE = 16  # this event's number less the recent ones, in spreads
TREND = 17  # the recent numbers less the usual one, in spreads

HORIZON_SECONDS = (180.0, 3600.0, 86_400.0, 604_800.0, 2_419_200.0)
HORIZON_EVENTS = (20.0, 300.0, 3000.0, 30_000.0, 1_000_000.0)
"""A past event counts for 1/e at a horizon's age. Without `fields.time`, events are the clock."""
HORIZONS = len(HORIZON_SECONDS)

LONG_AGO = 1e9
"""The age of what has never happened."""
DAY_MINUTES = 24 * 60

UNITS = {
    EVENTS: 0.25, TOTAL: 1.0, GAP: 1.0, REPORTS: 0.1, SHARE: 0.01, SINCE_REPORTED: 1.0,
    RATIO: 0.25, DEVIATION: 1.0, CHANGE: 1.0, TREND: 1.0,
}  # fmt: skip
"""These statistics have long tails, so their features are `asinh(statistic / unit)`."""

FIELD_SHIFT, SUBJECT_SHIFT, STATISTIC_SHIFT = np.uint64(36), np.uint64(12), np.uint64(3)
SUBJECT_MASK, _STATISTIC_MASK = np.uint64((1 << 24) - 1), np.uint64(63)
_HORIZON_SHIFT = 9
_CATEGORICAL = np.uint64(4)


class Derived(NamedTuple):
    """A derived feature, as its key spells it."""

    statistic: int
    field: int
    subject: int = 0
    horizon: int = 0

    @property
    def key(self) -> int:
        categorical = int(_CATEGORICAL) * (self.statistic in (CODE, LATEST_LABEL))
        names = self.field << int(FIELD_SHIFT) | self.subject << int(SUBJECT_SHIFT)
        measure = self.horizon << _HORIZON_SHIFT | self.statistic << int(STATISTIC_SHIFT)
        return names | measure | categorical | int(events.DERIVED)

    @classmethod
    def of(cls, key: int) -> Self:
        statistic = key >> int(STATISTIC_SHIFT) & int(_STATISTIC_MASK)
        subject = key >> int(SUBJECT_SHIFT) & int(SUBJECT_MASK)
        return cls(statistic, field_bits(key), subject, key >> _HORIZON_SHIFT & 7)


MOMENT_KEY = np.uint64(Derived(MOMENT, 0).key)


def field_bits(key: int) -> int:
    """Give what a derived key holds of the key of its field."""
    return key >> int(FIELD_SHIFT)


def subject_bits(field: int) -> int:
    """Give what a derived key holds of the `field_bits` of its subject."""
    return field >> 4


def class_bits(name: str) -> int:
    """Give the subject that stands for a class. It is never zero."""
    return zlib.crc32(canonical(name).encode()) % int(SUBJECT_MASK) + 1


@inline
def instant_key(field_key: np.uint64) -> np.uint64:
    """Give the key of a field's `INSTANT`, still without a subject."""
    return field_key >> FIELD_SHIFT << FIELD_SHIFT | events.DERIVED


@inline
def is_derived(key: np.uint64) -> bool:
    return bool(key & events.TYPE_BITS == events.DERIVED)


@inline
def statistic_of(key: np.uint64) -> int:
    return int64(key >> STATISTIC_SHIFT & _STATISTIC_MASK)


@inline
def is_note(key: np.uint64) -> bool:
    return is_derived(key) and statistic_of(key) <= MOMENT


@inline
def is_categorical(key: np.uint64) -> bool:
    """Say whether a feature that has a column, derived or not, is a category."""
    return bool(key & (_CATEGORICAL if is_derived(key) else events.TYPE_BITS))


@inline
def category(key: np.uint64, whole: np.uint64) -> float:
    """Give the code of a derived category. The same function turns the code back."""
    return float((whole << SUBJECT_SHIFT ^ key) >> SUBJECT_SHIFT)
