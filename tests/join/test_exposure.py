"""A filter keeps working when its own verdicts decide what people can report."""

import numpy as np
import pytest

from tests.support import engine_with, feed

WAIT, STEP = 200, 50


def closed_loop(rng, rows, hidden, reporting=1.0, taught=0):
    """Run (event, is it bad) pairs; only the bad ones that are shown can be reported.

    The first `taught` come with their labels. Returns who was bad, the verdicts, and the engine.
    """
    settings = {"labels.default": "fine", "labels.after": WAIT, "verdicts.positive": "bad"}
    engine, verdicts, reports = engine_with(settings, model="auto"), [], []
    for first in range(0, len(rows), STEP):
        part = list(enumerate(rows[first : first + STEP], first))
        records = [
            event | {"id": n} | ({"label": "bad" if bad else "fine"} if n < taught else {})
            for n, (event, bad) in part
        ]
        verdicts += [answer.get("verdict") for answer in feed(engine, reports + records)]
        reports = [
            {"id": n, "label": "bad"}
            for n, (_, bad) in part
            if bad and verdicts[n] not in hidden and rng.random() < reporting
        ]
    return np.array([bad for _, bad in rows]), np.array(verdicts), engine


def comments(rng, count):
    def comment(spam):
        kinds = rng.choice(["common", "offer" if spam else "chat"], 9, p=[0.5, 0.5])
        return {"text": " ".join(f"{kind}{chr(97 + rng.zipf(1.4) % 26)}" for kind in kinds)}

    return [(comment(spam), spam) for spam in (rng.random(count) < 0.15).tolist()]


def payments(rng, count):
    frauds = (rng.random(count) < 0.08).tolist()
    return [({"a": rng.normal(4 * bad), "b": rng.normal(3 * bad)}, bad) for bad in frauds]


@pytest.mark.parametrize("stream", [comments, payments])
@pytest.mark.parametrize(
    ("hidden", "reporting", "taught"),
    [(["bad"], 1.0, 0), (["bad"], 1.0, 2000), (["bad"], 0.7, 2000), (["bad", "unsure"], 1.0, 2000)],
)
def test_hidden_events_do_not_undo_their_verdicts(rng, stream, hidden, reporting, taught):
    bad, verdicts, engine = closed_loop(rng, stream(rng, 10_000), hidden, reporting, taught)
    lately = verdicts[-4000:][bad[-4000:]]
    assert np.isin(lately, hidden).mean() > 0.6
    assert (lately == "fine").mean() < 0.1
    assert (verdicts[~bad] == "bad").mean() < 0.003
    assert engine.metrics()["labels"]["censored"] > 200


@pytest.mark.parametrize("reporting", [1.0, 0.7])
def test_a_wrong_flag_is_unlearned(rng, reporting):
    rows = [(event | {"shop": "usual"}, bad) for event, bad in payments(rng, 24_000)]
    for n in range(0, len(rows), 10):  # This shop is compromised at first, and clean later.
        rows[n] = ({"a": rng.normal(), "b": rng.normal(), "shop": "other"}, n < 6000)
    flagged = closed_loop(rng, rows, ["bad"], reporting)[1] == "bad"
    assert flagged[4000:6000:10].mean() > 0.5
    assert flagged[-4000::10].mean() < 0.02


def test_where_flagged_events_are_seen_nearly_all_are_learned(rng):
    _, _, engine = closed_loop(rng, payments(rng, 10_000), hidden=[])
    assert engine.metrics()["labels"]["censored"] < 10
