from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from streamclf.features.event_time import read_times, time_of
from streamclf.records.decode import from_objects


def slow_time(written):
    try:
        moment = datetime.fromisoformat(written.strip())
    except ValueError:
        return None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def times_of(values):
    times = np.full(len(values), -1)
    errors = read_times(from_objects([{"x": 1, "ts": v} for v in values]).records, "ts", times)
    return [None if row in errors else time for row, time in enumerate(times.tolist())]


def test_iso_times_and_damaged_ones_are_read_as_python_reads_them(rng):
    written = []
    for _ in range(3000):
        zone = rng.choice([None, UTC, timezone(timedelta(minutes=int(rng.integers(-900, 900))))])
        moment = datetime(1890, 1, 1, tzinfo=zone) + timedelta(days=rng.uniform(0, 80_000))
        exactness = rng.choice(["minutes", "seconds", "milliseconds", "microseconds"])
        spelled = list(moment.isoformat(rng.choice(["T", " "]), exactness).replace("+00:00", "Z"))
        if rng.random() < 0.5:
            spelled[rng.integers(len(spelled))] = rng.choice([*"0123699-:+.Z x", "", "000"])
        written.append("".join(spelled))
    expected = list(map(slow_time, written))
    assert 300 < expected.count(None) < 1500
    assert times_of(written) == expected


@pytest.mark.parametrize("day", ["2024-02-29", "2023-02-29", "2000-02-29", "2100-02-29"])
def test_only_leap_years_have_a_leap_day(day):
    assert times_of([f"{day}T00:00:00Z"]) == [slow_time(day)]


def test_unix_times_come_in_any_unit_as_numbers_or_strings():
    values = [1767225600.25, 1767225600_250, "1767225600250000", " 1767225600250000000 "]
    assert times_of(values) == [1767225600_250] * 4
    assert times_of([None, "", " ", "soon", "inf", "1e9999"]) == [-1, -1, -1, None, None, None]
    assert time_of("2026-01-01") == time_of("1767225600")
