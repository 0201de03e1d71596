"""What the default model finds unasked, and what it leaves alone."""

import pickle
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from scripts import keyed_streams
from streamclf import Blend
from streamclf.engine import Engine
from streamclf.features.derived import catalogue
from streamclf.features.derived.catalogue import Derived
from streamclf.features.derived.wording import Wording
from tests.engine.streams import random_batches, reopened, results_of
from tests.features.derived.support import START, admitted, rows
from tests.support import batch_of, engine_with, feed, predictions

AUTO = {"model": "auto"}


@pytest.fixture(scope="module")
def sensors():
    return keyed_streams.sensors(scale=0.15)


def run(records, settings=None):
    engine = engine_with(AUTO | (settings or {}))
    return engine, feed(engine, records)


def precision(stream, answers):
    half = len(stream.truth) // 2
    risks = [answer["proba"][stream.positive] for answer in answers[half:]]
    return average_precision_score(stream.truth[half:], risks)


def accuracy(records, answers):
    pairs = list(zip(records, answers, strict=True))[len(records) // 2 :]
    return np.mean([answer["prediction"] == record["label"] for record, answer in pairs])


def test_a_whole_number_key_is_found_and_an_empty_list_turns_that_off(sensors):
    engine, answers = run(sensors.records)
    assert "sensor: celsius less usual" in admitted(engine)
    engine, without = run(sensors.records, {"fields.keys": []})
    assert not len(rows(engine))
    assert precision(sensors, answers) > precision(sensors, without) + 0.1


def test_bursts_from_an_address_are_found_at_a_horizon_of_minutes_or_an_hour():
    stream = keyed_streams.logins(scale=0.2)
    engine, answers = run(stream.records, stream.settings)
    pace = {"events within 3 minutes", "events within 1 hour", "time since last"}
    assert admitted(engine) & {f"address: {name}" for name in pace}
    assert precision(stream, answers) > 0.7


def test_batching_and_saving_change_nothing_while_features_are_admitted(sensors):
    rng, records = np.random.default_rng(0), sensors.records[:5000]
    whole = results_of(AUTO, [records])
    disturb = lambda engine: reopened(engine) if rng.random() < 0.05 else engine  # noqa: E731
    assert results_of(AUTO, random_batches(rng, records), disturb) == whole


def test_a_prediction_reads_the_history_as_a_new_event_would(sensors):
    engine, _ = run(sensors.records)
    event = {"id": "new", "sensor": 3, "celsius": 11.0, "volts": 3.3}
    (asked,) = predictions(engine.predict(batch_of([event]), live=True))
    assert admitted(engine)
    assert asked["proba"] == feed(engine, [event])[0]["proba"]


def test_one_by_one_in_python(sensors):
    model, risks = Blend(), []
    events = [
        {k: v for k, v in r.items() if k != "id"} for r in sensors.records if "label" not in r
    ]
    for number, (event, fault) in enumerate(zip(events, sensors.truth.tolist(), strict=True)):
        risks.append(model.predict_proba_one(event).get(True, 0))
        model.learn_one(event, fault)
        model = pickle.loads(pickle.dumps(model)) if number == 2000 else model
    assert average_precision_score(sensors.truth[3000:], risks[3000:]) > 0.6
    assert rows(model._engine)["total"].sum() <= len(events)


def test_keys_and_times_that_say_nothing_change_no_answer(monkeypatch):
    rng = np.random.default_rng(0)
    records = [
        {"ts": START + 300 * n, "user": f"u{rng.integers(200)}", "desk": int(rng.integers(90))}
        | {"x": x, "label": str(x + rng.normal() > 0)}
        for n, x in enumerate(rng.normal(size=4000).tolist())
    ]
    engine, answers = run(records, {"fields.time": "ts"})
    assert len(rows(engine)) > 200
    monkeypatch.setattr(type(engine.learner.model), "derives_features", False)
    assert run(records, {"fields.time": "ts"})[1] == answers


def merchants(count, numbers=None):
    rng = np.random.default_rng(0)
    numbers = rng.choice(np.arange(10_000, 99_999), 100) if numbers is None else numbers
    risky = {int(number): rng.random() < 0.4 for number in numbers}
    chosen = rng.choice(list(risky), count).tolist()
    return [{"merchant": n, "x": rng.random(), "label": str(risky[n])} for n in chosen]


@pytest.mark.parametrize("numbers", [None, range(100)], ids=["sparse", "serial"])
def test_codes_in_digits_are_categories(numbers):
    records = merchants(2000, numbers)
    engine, answers = run(records)
    assert accuracy(records, answers) > 0.97
    fields = engine.describe()["fields"]
    assert fields["merchant"]["kind"] != fields["x"]["kind"]


def test_a_model_from_before_the_history_keeps_its_numbers():
    records = merchants(2000)
    engine, _ = run(records[:20])
    snapshot = engine.snapshot()
    del snapshot.state.parts["learner"].parts["deriver"]
    engine = reopened(Engine.restore(snapshot, engine.config))
    feed(engine, records[20:])
    fields = engine.describe()["fields"]
    assert fields["merchant"]["kind"] == fields["x"]["kind"]
    assert "merchant as a code" not in admitted(engine)


def local(moment):
    """Write the same time of day in a zone that differs from one event to the next."""
    return moment.replace(tzinfo=timezone(timedelta(hours=moment.second % 20 - 9))).isoformat()


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (datetime.isoformat, {}),
        (local, {}),
        (datetime.isoformat, {"fields.time": "when"}),
        (datetime.timestamp, {"fields.time": "when"}),
        (lambda moment: round(1000 * moment.timestamp()), {}),
    ],
)
def test_a_time_gives_the_hour_and_the_day(write, settings):
    order = np.random.default_rng(0).permutation(2000).tolist()
    moments = [datetime.fromtimestamp(START + 1801 * n, UTC) for n in order]
    records = [
        {"when": write(moment), "x": 1, "label": str(moment.hour < 6 or moment.weekday() == 6)}
        for moment in moments
    ]
    engine, _ = run(records[:1500], settings)
    assert {"when: hour of day", "when: day of week"} <= admitted(engine)
    assert accuracy(records[1500:], predictions(engine.predict(batch_of(records[1500:])))) > 0.93


def test_the_hour_is_not_a_row_number_in_a_stream_shorter_than_a_day():
    records = [{"ts": START + 30 * n, "x": n % 3, "label": str(n // 500)} for n in range(2000)]
    assert not admitted(run(records, {"fields.time": "ts"})[0])


@pytest.mark.parametrize(
    ("feature", "statistic", "sentence"),
    [
        (Derived(catalogue.RATIO, 16, 2), 5.2, "amount is 5.2 times this customer's usual"),
        (
            Derived(catalogue.DEVIATION, 16, 2),
            -3,
            "amount is 3 deviations below this customer's usual",
        ),
        (Derived(catalogue.GAP, 16), 7200, "this customer was last seen 2 hours ago"),
        (Derived(catalogue.GAP, 16), catalogue.LONG_AGO, "this customer has not been seen before"),
        (
            Derived(catalogue.REPORTS, 16, 1, 3),
            2,
            "this customer has had about 2 fraud reports within 1 week",
        ),
        (Derived(catalogue.WEEKDAY, 48), 5, "ts is on a Saturday"),
    ],
)
def test_wording(feature, statistic, sentence):
    wording = Wording({16: "customer", 32: "amount", 48: "ts"}, {1: "fraud"}, timed=True)
    unit = catalogue.UNITS.get(feature.statistic)
    value = np.arcsinh(statistic / unit) if unit else statistic
    assert wording.sentence(feature.key, value) == sentence
