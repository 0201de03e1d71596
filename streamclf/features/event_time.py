"""Reads times: an event's own, in the field that `fields.time` names, and any others in it."""

import math
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from streamclf.features.derived import catalogue
from streamclf.features.timestamps import TIMESTAMP, read_timestamps
from streamclf.jit import Bytes, Ints, StructArray
from streamclf.records.batch import CELL, Cells, as_bytes, cells_of


def read_times(records: Cells, field: str, times_ms: Ints) -> dict[int, str]:
    """Write the records' times into `times_ms`, and return the errors by row."""
    rows, cells = cells_of(records, field)
    times = _times_in(cells, records.text)
    good = ~np.isnan(times["ms"])
    times_ms[rows[good]] = times["ms"][good]
    bad = rows[~good & ~times["blank"]].tolist()
    return dict.fromkeys(bad, f"{field!r} is neither an ISO 8601 time nor a Unix time")


def read_instants(records: Cells, written: StructArray, features: StructArray) -> None:
    """Fill in each `INSTANT` that is `written` as a string. One that is no time becomes NaN."""
    times = _times_in(records.cells.take(written["cell"]), records.text)
    zones = np.where(np.isnan(times["ms"]), 0, times["ahead"] + catalogue.DAY_MINUTES)
    features["value"][written["feature"]] = times["ms"] / 1000
    features["key"][written["feature"]] |= zones.astype(np.uint64) << catalogue.SUBJECT_SHIFT


def time_of(value: str) -> int:
    """Give an ISO 8601 time, or a Unix time in any unit, in milliseconds; or raise ValueError."""
    text, cell = as_bytes(value.encode()), np.zeros(1, CELL)
    cell["number"], cell["end"] = math.nan, len(text)
    return int(_times_in(cell, text)[0].ms)


def _times_in(cells: StructArray, text: Bytes) -> StructArray:
    """Give a `TIMESTAMP` for each cell. The rarer forms of ISO 8601 are left to Python."""
    times = np.zeros(len(cells), TIMESTAMP)
    read_timestamps(cells, text, times)
    for at in np.flatnonzero(np.isnan(times["ms"]) & ~times["blank"]).tolist():
        with suppress(ValueError, OverflowError):
            written = str(text[cells[at].begin : cells[at].end].data, "utf-8").strip()
            moment = datetime.fromisoformat(written)
            times[at].ms = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
            times[at].ahead = ahead.total_seconds() // 60 if (ahead := moment.utcoffset()) else 0
    return times
