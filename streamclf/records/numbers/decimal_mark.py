"""A value such as 1,234 does not show its decimal mark, but the values around it often do."""

import re
from collections.abc import Iterable, Sequence


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"0|[1-9]\d*|[1-9]\d?\d?(?:[{thousands}' ]\d\d\d)+"
    return rf"^-?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""A number with each decimal mark matches these, both in Python and in Arrow."""
_MARKED_DIGITS = re.compile(r"^\W{0,3}(\d(?:[\d.,\s]*\d)?[.,]\d+)\W{0,3}$")
"""This finds the digits of a value that has a point or a comma, within any sign or currency."""
_ONE_GROUP, _NO_GROUP = re.compile(r"-?[1-9]\d?\d?\.\d\d\d"), re.compile(r"-?\d{1,3}")


def possible_thousands(column: Sequence[str], separator: str) -> str | None:
    """Give a value such as 1.234, if whole numbers beside it or semicolons suggest 1234."""
    doubtful = next(filter(_ONE_GROUP.fullmatch, column), None)
    return doubtful if separator == ";" or any(map(_NO_GROUP.fullmatch, column)) else None


def count_decimal_marks(values: Iterable[str]) -> tuple[int, int]:
    """Count the values that can only have a decimal point, and those only a decimal comma."""
    numbers = [" ".join(found[1].split()) for found in map(_MARKED_DIGITS.match, values) if found]
    point, comma = (set(filter(re.compile(NUMBER_PATTERNS[mark]).match, numbers)) for mark in ".,")
    # Whole numbers in groups are no evidence: 10.100.200.100 may be an address.
    points = sum("." in number for number in point - comma)
    commas = sum("," in number for number in comma - point)
    return points, commas
