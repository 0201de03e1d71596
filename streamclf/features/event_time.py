"""An event's own time comes from the field that `fields.time` names."""

import math
from datetime import UTC, datetime

from streamclf.jit import Ints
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


def time_of(value: str | float) -> int:
    """Give an ISO 8601 time, or a Unix time in any unit, in milliseconds."""
    try:
        number = float(value)
    except ValueError:
        moment = datetime.fromisoformat(str(value))
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    while math.isfinite(number) and abs(number) > _LATEST_SECONDS:
        number /= 1000
    return round(number * 1000)
