"""An event's own time, from the field that `fields.time` names."""

import math
from datetime import UTC, datetime

import numpy as np

from streamclf.jit import Ints
from streamclf.records.batch import Batch, field_key

# A larger number cannot be seconds: it is past the year 5000.
_LATEST_SECONDS = 1e11


def read_times(batch: Batch, field: str, times_ms: Ints) -> dict[int, str]:
    """Write the times that the records have into `times_ms`; returns the unreadable ones."""
    starts, cells, text = batch.records
    found = np.flatnonzero(cells["key"][: starts[-1]] == field_key(field))
    rows = np.searchsorted(starts, found, side="right") - 1
    errors = {}
    columns = (cells[name][found].tolist() for name in ("number", "begin", "end"))
    for row, number, begin, end in zip(rows.tolist(), *columns, strict=True):
        spelling = text[begin:end].tobytes().strip()
        try:
            if spelling or not math.isnan(number):
                times_ms[row] = _milliseconds(number, spelling.decode())
        except (ValueError, OverflowError):
            errors[row] = f"{field!r} is neither an ISO 8601 time nor a Unix time"
    return errors


def _milliseconds(number: float, spelling: str) -> int:
    if math.isnan(number):
        try:
            number = float(spelling)
        except ValueError:
            moment = datetime.fromisoformat(spelling)
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    while math.isfinite(number) and abs(number) > _LATEST_SECONDS:
        number /= 1000
    return round(number * 1000)
