"""The two things that a value cannot tell by itself: whether 1,234 is large, and when 01/02 is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from streamclf.config.files import FilesConfig


def _amount(point: str, thousands: str) -> str:
    whole = rf"0|[1-9]\d*|[1-9]\d?\d?(?:[{thousands}' ]\d\d\d)+"
    return rf"^-?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?$"


AMOUNT = {".": _amount(".", ","), ",": _amount(",", ".")}
"""The pattern of a number, by its decimal mark."""
YEAR_LAST = r"(\d\d?)/(\d\d?)/(?:\d\d\d\d|\d\d)|(\d\d?)-(\d\d?)-\d\d\d\d"
_DIGITS = re.compile(r"^\W{0,3}(\d(?:[\d.,\s]*\d)?[.,]\d+)\W{0,3}$")


@dataclass(frozen=True)
class Conventions:
    """None where neither the settings nor the file's first rows tell."""

    decimal: str | None
    day_first: bool | None
    mixed: bool
    """The first rows have both decimal marks, and the commoner won."""

    @classmethod
    def of(cls, sample: Iterable[str], settings: FilesConfig) -> Self:
        values = {value for value in sample if len(value) < 40}
        day_first = _day_first(values) if settings.day_first is None else settings.day_first
        points, commas = _count_marks(values)
        decimal = "," if commas > points else "." if points else None
        return cls(settings.decimal or decimal, day_first, mixed=bool(points and commas))


def _count_marks(values: set[str]) -> tuple[int, int]:
    """How many values can only have a decimal point, and how many only a decimal comma."""
    numbers = [" ".join(found[1].split()) for found in map(_DIGITS.match, values) if found]
    point, comma = (set(filter(re.compile(AMOUNT[mark]).match, numbers)) for mark in ".,")
    # Whole numbers in groups are no evidence: 10.100.200.100 may be an address.
    points = sum("." in number for number in point - comma)
    commas = sum("," in number for number in comma - point)
    return points, commas


def _day_first(values: set[str]) -> bool | None:
    dates = filter(None, map(re.compile(rf"(?:{YEAR_LAST})\b").match, values))
    pairs = [[int(part) for part in date.groups() if part] for date in dates]
    orders = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
    return orders.pop() if len(orders) == 1 else None
