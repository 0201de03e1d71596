"""The thinning of a learning curve."""

from itertools import pairwise

from streamclf.metrics.learning_curve import POINTS, LearningCurve


def record(scored):
    baselines = {"majority": 0.5, "no_change": 0.6}
    return {"scored": scored, "accuracy": 0.9, "recent": {"accuracy": 0.8, "baselines": baselines}}


def test_a_long_stream_is_thinned_evenly_and_keeps_both_ends():
    history = LearningCurve()
    for scored in range(1, 3001):
        history.add(record(scored))
    kept = [point.scored for point in history.points]
    assert (len(kept), kept[0], kept[-1]) == (POINTS, 1, 3000)
    assert max(b - a for a, b in pairwise(kept)) <= 3 * 3000 / POINTS


def test_idle_records_add_nothing_and_a_rollback_is_followed():
    history = LearningCurve()
    for scored in (0, 10, 20, 20, 30, 25):
        history.add(record(scored))
    assert [point.scored for point in history.points] == [10, 20, 25]
