"""Reads times: an event's own, in the field that `fields.time` names, and any others in it."""

import math
from datetime import UTC, datetime

import numpy as np

from streamclf.features.derived import catalogue
from streamclf.jit import Ints, StructArray
from streamclf.records.batch import Cells, values_of

_LATEST_SECONDS = 1e11
"""A larger Unix time would be past the year 5000, so it must be in a finer unit."""


def read_times(records: Cells, field: str, times_ms: Ints) -> dict[int, str]:
    """Write the records' times into `times_ms`, and return the errors by row."""
    errors = {}
    for row, value in values_of(records, field):
        try:
            times_ms[row] = time_of(value)
        except (ValueError, OverflowError):
            errors[row] = f"{field!r} is neither an ISO 8601 time nor a Unix time"
    return errors


def read_instants(records: Cells, written: StructArray, features: StructArray) -> None:
    """Fill in each `INSTANT` that is `written` as a string. One that is no time becomes NaN."""
    cells, text = records.cells[written["cell"]], records.text.data
    times = []
    for begin, end in zip(cells["begin"].tolist(), cells["end"].tolist(), strict=True):
        try:
            time_ms, ahead = _zoned_time(str(text[begin:end], "ascii").strip())
            times.append((time_ms / 1000, ahead + catalogue.DAY_MINUTES))
        except (ValueError, OverflowError):
            times.append((math.nan, 0))
    seconds, zones = np.array(times).T
    features["value"][written["feature"]] = seconds
    features["key"][written["feature"]] |= zones.astype(np.uint64) << catalogue.SUBJECT_SHIFT


def time_of(value: str | float) -> int:
    """Give an ISO 8601 time, or a Unix time in any unit, in milliseconds."""
    return _zoned_time(value)[0]


def _zoned_time(value: str | float) -> tuple[int, int]:
    """Give a time, and by how many minutes its zone is ahead of UTC."""
    try:
        number = float(value)
    except ValueError:
        moment = datetime.fromisoformat(str(value))
        ahead = moment.utcoffset()
        if ahead is None:
            return round(moment.replace(tzinfo=UTC).timestamp() * 1000), 0
        return round(moment.timestamp() * 1000), int(ahead.total_seconds()) // 60
    while math.isfinite(number) and abs(number) > _LATEST_SECONDS:
        number /= 1000
    return round(number * 1000), 0
