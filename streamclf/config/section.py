"""What every part of the configuration has in common."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


def milliseconds(duration: str) -> int:
    """The length of a duration such as "30d"."""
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
CountOrDuration = Annotated[PositiveInt | str, BeforeValidator(_count_or_duration)]
StringList = Annotated[tuple[str, ...], BeforeValidator(_split)]
"""A list, or one string with commas."""
