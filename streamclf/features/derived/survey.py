"""Finds, in a sample of events, the fields that may be keys, codes, times or measurements.

A guess here is cheap, since a model sees nothing from a key or a time until it passes its trial.
"""

from typing import NamedTuple

import numpy as np

from streamclf.features import events
from streamclf.features.derived import catalogue
from streamclf.jit import Floats, StructArray

_LEAST_VALUES = 16  # A field that the sample has less often is left for a later one.
_LEAST_CATEGORIES = 8  # With fewer, a model learns each one well enough as it is.
_LEAST_WHOLE_NUMBERS = 17  # A rating or a month is no key.
# History is per tenant, so that of a field with few values mostly says which tenant an event is
# from, and a new tenant would be taken for some other.
_LEAST_WITH_TENANTS = 100
_UNIX_SECONDS = 6e8, 4e9  # from 1989 to 2096
_CODE_DIGITS = 4
_LEAST_RECURRING = 8  # So many values of a code must recur,
_MOST_ADJACENT = 0.5  # and at most this share of those have the next number up in the sample.


class Findings(NamedTuple):
    """Fields by their `catalogue.field_bits`, the most promising first."""

    keys: list[int]
    numbers: list[int]
    times: list[int]
    codes: list[int]
    ranges: dict[int, tuple[float, float]]
    """Most of the values of each field of numbers are in its range."""


def survey(sample: StructArray, has_tenants: bool = False) -> Findings:
    found = Findings([], [], [], [], {})
    keys: dict[int, tuple[bool, int]] = {}
    numbers: dict[int, tuple[bool, int]] = {}
    for key, values in _by_key(sample):
        field, kind = catalogue.field_bits(key), key & int(events.TYPE_BITS)
        distinct, counts = np.unique(values, return_counts=True)
        if kind == events.DERIVED or (kind == events.NUMBER and _are_unix_times(values)):
            found.times.append(field)
        if kind == events.CATEGORY and len(distinct) >= _LEAST_CATEGORIES:
            keys[field] = True, len(distinct)
        if kind != events.NUMBER or len(distinct) < 2:
            continue
        found.ranges[field] = _usual_range(values)
        is_whole = bool((distinct == np.floor(distinct)).all() and distinct[0] >= 0) and (
            distinct[-1] < 2.0**53
        )
        if is_whole and _only_rises(values):
            continue
        is_code = is_whole and _are_codes(distinct, counts)
        if is_code:
            found.codes.append(field)
        if is_whole and (is_code or _may_be_serials(values, counts)):
            keys[field] = is_code, len(distinct)
        if not is_code and field not in found.times:
            numbers[field] = not is_whole, len(distinct)
    if has_tenants:
        keys = {field: rank for field, rank in keys.items() if rank[1] >= _LEAST_WITH_TENANTS}
    ranked = sorted(keys, key=keys.__getitem__, reverse=True)
    found.keys.extend(field for field in ranked if field not in found.times or field in found.codes)
    found.numbers.extend(sorted(numbers, key=numbers.__getitem__, reverse=True))
    return found


def _by_key(sample: StructArray) -> list[tuple[int, Floats]]:
    """Give the values of each feature that is common enough, whatever the zone of a time."""
    keys = sample["key"]
    zone = catalogue.SUBJECT_MASK << catalogue.SUBJECT_SHIFT
    keys = np.where(keys & events.TYPE_BITS == events.DERIVED, keys & ~zone, keys)
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    values = sample["value"][order]
    spans = zip(distinct.tolist(), starts.tolist(), counts.tolist(), strict=True)
    return [(key, values[at : at + n]) for key, at, n in spans if n >= _LEAST_VALUES]


def _are_unix_times(values: Floats) -> bool:
    middle, (first, last) = np.sort(values)[len(values) // 2], _UNIX_SECONDS
    return any(first < middle / unit < last for unit in (1, 1e3, 1e6, 1e9))


def _only_rises(values: Floats) -> bool:
    """Say whether a field is a row number or a clock, give or take the odd late event."""
    steps = np.diff(values)
    return bool((steps > 0).sum() > max(len(steps) / 2, 8 * (steps < 0).sum()))


def _are_codes(distinct: Floats, counts: np.ndarray) -> bool:
    """Codes are long, and recur while the numbers next to them never come. Quantities do not."""
    whole = distinct.astype(np.int64)
    is_long = counts[whole >= 10 ** (_CODE_DIGITS - 1)].sum() >= 0.8 * counts.sum()
    recurring = whole[counts > 1]
    if not is_long or len(recurring) < _LEAST_RECURRING:
        return False
    stride = np.gcd.reduce(np.diff(whole))
    # Under a smooth distribution, a neighbour is at least as likely to come as a repeat is.
    by_chance = _MOST_ADJACENT * len(recurring) / len(whole)
    adjacent = np.isin(whole + stride, whole).mean()
    return bool(adjacent < by_chance)


def _may_be_serials(values: Floats, counts: np.ndarray) -> bool:
    """Say whether whole numbers may have been handed out in order, as customers' are.

    Those are spread evenly, or thin out from the first. Quantities mostly rise to a peak.
    """
    if len(counts) < _LEAST_WHOLE_NUMBERS or counts.max() > len(values) / 2:
        return False
    first, second, *others = np.diff(np.quantile(values, np.linspace(0, 1, 9))) + 1
    return bool(first + second < 3 * np.median(others[:4]))


def _usual_range(values: Floats) -> tuple[float, float]:
    ordered = np.sort(values)
    low, high = ordered[len(values) // 16], ordered[-1 - len(values) // 16]
    return (low, high) if low < high else (ordered[0], ordered[-1])
