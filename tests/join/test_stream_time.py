"""A wrong clock costs only its own records, and a true gap or a backlog is followed."""

import numpy as np
import pytest

from streamclf.engine import Engine
from tests.support import engine_with, feed

MINUTE, DAY = 60, 86_400
START = 1_772_000_000
WAIT = 600  # events, at one a minute
SETTINGS = {"fields.time": "t", "labels.default": "ok", "labels.after": f"{WAIT}m"}


def events(times, first=0):
    return [{"id": first + n, "t": int(t), "x": n % 7} for n, t in enumerate(times)]


def steady(count, start=START):
    return start + MINUTE * np.arange(count)


def run(records, **columns):
    engine = engine_with(SETTINGS)
    assert len(feed(engine, records, **columns)) == len(records)
    return engine.metrics()


def assert_waits_hold(metrics):
    assert metrics["labels"]["waiting"] == pytest.approx(WAIT, abs=25)


WRONG_CLOCKS = {
    "decades ahead": lambda t: t + 36 * 365 * DAY,
    "a day ahead": lambda t: t + DAY,
    "a year behind": lambda t: t - 365 * DAY,
    "reset to 1970": lambda t: t - START + 5,
    "in tenths of a second": lambda t: t * 10,
}


@pytest.mark.parametrize("wrong", WRONG_CLOCKS.values(), ids=WRONG_CLOCKS)
@pytest.mark.parametrize("rows", [[0], [1], [1000], slice(7, None, 50), slice(1000, 1010)], ids=str)
def test_wrong_clocks_neither_end_nor_stall_the_waits(wrong, rows):
    times = steady(2000)
    times[rows] = wrong(times[rows])
    assert_waits_hold(run(events(times)))


def test_mistimed_records_are_counted():
    times = steady(2000)
    times[100::50] += 400 * DAY
    assert run(events(times))["mistimed"] == 38


def test_a_report_is_still_held_after_a_record_from_the_future():
    engine, times = engine_with(SETTINGS), steady(300)
    times[200] += 400 * DAY
    feed(engine, [*events(times), {"id": 5, "label": "fraud"}])
    assert (engine.metrics()["learned"], engine.metrics()["corrections"]) == (0, 0)


def test_a_true_gap_ends_the_waits_that_it_spans():
    metrics = run(events([*steady(1000), *steady(100, START + 90 * DAY)]))
    assert (metrics["learned"], metrics["labels"]["waiting"], metrics["mistimed"]) == (1000, 100, 0)


def test_a_backlog_that_is_replayed_later_keeps_its_own_pace():
    assert_waits_hold(run(events([*steady(1000), *steady(1500, START - 90 * DAY)])))


def test_a_long_run_of_wrong_times_does_not_stall_what_follows():
    times = steady(3000)
    times[1000:1100] += 400 * DAY
    assert_waits_hold(run(events(times)))


def test_a_stream_whose_every_step_is_a_gap_is_followed_a_vote_behind():
    assert 400 - 32 <= run(events(START + 3 * DAY * np.arange(400)))["learned"] < 400


def test_time_may_advance_as_much_as_has_really_passed():
    engine = engine_with(SETTINGS)
    feed(engine, events(steady(300)), received_ms=1000 * START)
    feed(engine, events([START + 9 * DAY], first=300), received_ms=1000 * (START + 9 * DAY))
    assert engine.metrics()["learned"] == 300


def test_a_vote_that_is_under_way_survives_a_save():
    records = events([*steady(1000), *steady(100, START + 90 * DAY)])
    engine = engine_with(SETTINGS)
    feed(engine, records[:1005])
    engine = Engine.restore(engine.snapshot(), engine.config)
    feed(engine, records[1005:])
    assert engine.metrics() == run(records)
