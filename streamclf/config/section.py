"""Every part of the configuration builds on this base class and these types."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Section(BaseModel):
    """A section is frozen, refuses unknown keys, and quotes no value in its errors."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


def milliseconds(duration: str) -> int:
    """Give the length of a duration such as "30d"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)", duration.strip())
    if not match:
        raise ValueError('should be a number and a unit (ms, s, m, h, d or w), such as "30d"')
    return round(float(match[1]) * _MILLISECONDS[match[2]])


def _duration(value: Any) -> Any:
    milliseconds(str(value))
    return value


def _count_or_duration(value: Any) -> Any:
    return int(value) if str(value).isdecimal() else _duration(value)


def _split(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return [item.strip() for item in str(value).split(",") if item.strip()]


Duration = Annotated[str, BeforeValidator(_duration)]
"""A duration is a number and a unit, such as "30d". It is kept as written."""
CountOrDuration = Annotated[PositiveInt | str, BeforeValidator(_count_or_duration)]
"""A bare number counts events, and anything else is a duration."""
StringList = Annotated[tuple[str, ...], BeforeValidator(_split)]
"""A list may also be given as one string with commas."""
