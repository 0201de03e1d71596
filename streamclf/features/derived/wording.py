"""What derived features are called, and what their values mean, in the user's words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamclf.features.derived import catalogue
from streamclf.features.derived.catalogue import Derived

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_TIME_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}

_PHRASES = {
    catalogue.CODE: ("{field} as a code", "{field} is {value}"),
    catalogue.HOUR: ("{field}: hour of day", "{field} is between {value}"),
    catalogue.WEEKDAY: ("{field}: day of week", "{field} is on a {value}"),
    catalogue.EVENTS: (
        "{field}: events within {horizon}",
        "this {field} has had about {value} events within {horizon}",
    ),
    catalogue.TOTAL: ("{field}: earlier events", "this {field} has had {value} earlier events"),
    catalogue.GAP: ("{field}: time since last", "this {field} was last seen {value}"),
    catalogue.REPORTS: (
        "{field}: {subject} reports within {horizon}",
        "this {field} has had about {value} {subject} reports within {horizon}",
    ),
    catalogue.SHARE: (
        "{field}: {subject} share within {horizon}",
        "about {value} of this {field}'s events within {horizon} were reported as {subject}",
    ),
    catalogue.SINCE_REPORTED: (
        "{field}: time since {subject}",
        "this {field}'s last event reported as {subject} was {value}",
    ),
    catalogue.LATEST_LABEL: ("{field}: latest label", "this {field} was last reported as {value}"),
    catalogue.USUAL: ("{field}: usual {subject}", "this {field}'s usual {subject} is {value}"),
    catalogue.RATIO: (
        "{field}: {subject} over usual",
        "{subject} is {value} times this {field}'s usual",
    ),
    catalogue.DEVIATION: (
        "{field}: {subject} less usual",
        "{subject} is {value} this {field}'s usual",
    ),
    catalogue.CHANGE: (
        "{field}: {subject} less recent",
        "{subject} is {value} this {field}'s last few",
    ),
    catalogue.TREND: (
        "{field}: recent {subject} less usual",
        "this {field}'s recent {subject} is {value} its usual",
    ),
}
"""For each statistic, the name of its feature and the sentence for a value."""
_NEVER = {
    catalogue.GAP: "this {field} has not been seen before",
    catalogue.SINCE_REPORTED: "this {field} has never been reported as {subject}",
}


@dataclass(frozen=True)
class Wording:
    """Words derived features, by their keys."""

    fields: Mapping[int, str]
    """The fields' names, by `catalogue.field_bits`."""
    classes: Mapping[int, str]
    """The classes' names, by `catalogue.class_bits`."""
    timed: bool

    def source(self, key: int) -> str:
        """Name the field that a feature is most about: its number, or else its key."""
        feature = Derived.of(key)
        words = self._words(feature)
        return words["subject" if feature.statistic > catalogue.USUAL else "field"]

    def name(self, key: int) -> str:
        """Give a feature's name, such as "customer: amount over usual"."""
        feature = Derived.of(key)
        return _PHRASES[feature.statistic][0].format(**self._words(feature))

    def sentence(self, key: int, value: float) -> str:
        """Say what a value means, as in "amount is 5.2 times this customer's usual"."""
        feature = Derived.of(key)
        phrase = _PHRASES[feature.statistic][1]
        if feature.statistic in _NEVER and _statistic(feature, value) > catalogue.LONG_AGO / 2:
            phrase = _NEVER[feature.statistic]
        return phrase.format(value=self.value(key, value), **self._words(feature))

    def value(self, key: int, value: float) -> str:
        feature = Derived.of(key)
        value = _statistic(feature, value)
        match feature.statistic:
            case catalogue.CODE | catalogue.LATEST_LABEL:
                whole = int(value) ^ key >> int(catalogue.SUBJECT_SHIFT)
                return (
                    str(whole)
                    if feature.statistic == catalogue.CODE
                    else self.classes.get(whole, "?")
                )
            case catalogue.HOUR:
                return f"{value:02.0f}:00 and {value:02.0f}:59"
            case catalogue.WEEKDAY:
                return _DAYS[round(value)]
            case catalogue.GAP | catalogue.SINCE_REPORTED:
                return f"{self._span(value)} ago"
            case catalogue.TOTAL:
                return f"{value:,.0f}"
            case catalogue.SHARE:
                return f"{value:.0%}"
            case catalogue.DEVIATION | catalogue.CHANGE | catalogue.TREND:
                return f"{_rounded(abs(value))} deviations {'below' if value < 0 else 'above'}"
            case catalogue.USUAL:
                return np.format_float_positional(value, 3, fractional=False, trim="-")
        return _rounded(value)

    def _words(self, feature: Derived) -> dict[str, str]:
        numbers = {catalogue.subject_bits(field): name for field, name in self.fields.items()}
        subjects = numbers if feature.statistic >= catalogue.USUAL else self.classes
        horizons = catalogue.HORIZON_SECONDS if self.timed else catalogue.HORIZON_EVENTS
        return {
            "field": self.fields.get(feature.field, f"<field {feature.field:x}>"),
            "subject": subjects.get(feature.subject, f"<{feature.subject:x}>"),
            "horizon": self._span(horizons[feature.horizon]),
        }

    def _span(self, length: float) -> str:
        units = _TIME_UNITS if self.timed else {"event": 1}
        unit = next(
            (unit for unit, size in units.items() if length >= 0.999 * size), list(units)[-1]
        )
        count = _rounded(length / units[unit])
        return f"{count} {unit}{'s' * (count != '1')}"


def _statistic(feature: Derived, value: float) -> float:
    unit = catalogue.UNITS.get(feature.statistic)
    return unit * math.sinh(value) if unit else value


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.1f}".removesuffix(".0")
