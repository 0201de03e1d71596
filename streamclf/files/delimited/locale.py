"""A value cannot show whether 1,234 is large or when 01/02 is, so a file's first rows decide."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from streamclf.config.files import FilesConfig
from streamclf.records.numbers.decimal_mark import count_decimal_marks

YEAR_LAST = r"(\d\d?)/(\d\d?)/(?:\d\d\d\d|\d\d)|(\d\d?)-(\d\d?)-\d\d\d\d"
"""A date of this form may start with the day or with the month."""
_TEXT_LENGTH = 40
"""A value this long is neither a number nor a date."""


@dataclass(frozen=True)
class Locale:
    """A file writes numbers and dates so. A field is None if nothing has decided it."""

    decimal: str | None
    day_first: bool | None
    mixed_marks: bool
    """The first rows have both decimal marks, and the commoner won."""

    @classmethod
    def detect(cls, sample: Iterable[str], settings: FilesConfig) -> Self:
        """Take what the settings say, and infer the rest from a sample of values."""
        values = {value for value in sample if len(value) < _TEXT_LENGTH}
        day_first = _day_first(values) if settings.day_first is None else settings.day_first
        points, commas = count_decimal_marks(values)
        decimal = "," if commas > points else "." if points else None
        return cls(settings.decimal or decimal, day_first, mixed_marks=bool(points and commas))


def _day_first(values: set[str]) -> bool | None:
    """Say whether the day comes first, if the dates with a day past 12 all agree."""
    dates = filter(None, map(re.compile(rf"(?:{YEAR_LAST})\b").match, values))
    pairs = [[int(part) for part in date.groups() if part] for date in dates]
    orders = {first > 12 for first, second in pairs if (first > 12) != (second > 12)}
    return orders.pop() if len(orders) == 1 else None
