"""The learning curve, against the metrics record at each of its points."""

from itertools import pairwise

import pytest

from streamclf.engine import Engine
from streamclf.metrics.learning_curve import POINTS
from tests.support import engine_with, feed
from tests.web.helpers import events


def test_one_batch_gives_the_points_that_the_metrics_would_have_given():
    records, settings = events(120), {"metrics.recent": 30}
    at_once, stepwise = engine_with(settings), engine_with(settings)
    feed(at_once, records)
    for record, point in zip(records, at_once.charts()["history"], strict=True):
        feed(stepwise, [record])
        metrics = stepwise.metrics()
        recent = metrics["recent"]["accuracy"], *metrics["recent"]["baselines"].values()
        assert point == pytest.approx((metrics["scored"], metrics["accuracy"], *recent))


def test_a_long_stream_is_thinned_evenly_and_a_restart_changes_nothing():
    records, engine = events(3001), engine_with()
    feed(engine, records[:1234])
    restarted = Engine.restore(engine.snapshot(), engine.config)
    feed(engine, records[1234:])
    feed(restarted, records[1234:])
    assert restarted.charts() == engine.charts()
    scored = [0] + [point[0] for point in engine.charts()["history"]]
    assert POINTS / 2 <= len(scored) <= POINTS + 2
    assert scored[-1] == 3001
    assert max(b - a for a, b in pairwise(scored)) <= 2 * 3001 / POINTS


def test_the_curve_of_one_shard_spans_the_events_of_all():
    one, other = engine_with(), engine_with()
    feed(one, events(100))
    feed(other, events(200, 100))
    history = one.charts([other.encoded_scores()])["history"]
    assert [point[0] for point in history] == list(range(3, 301, 3))
