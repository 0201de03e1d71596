import json

import pytest

from streamclf.kafka.http_bridge import keyed_records
from streamclf.runtime.service import Rejected
from tests.support import engine_with, feed


@pytest.mark.parametrize(
    ("field", "record", "name"),
    [
        ("id", '"id": 7.0', "7"),
        ("id", '"id": " 7 "', "7"),
        ("id", '"id": 1.50', "1.5"),
        ("id", '"id": 1e3', "1000"),
        ("id", '"id": true', "true"),
        ("id", '"id": 9007199254740993', "9007199254740993"),
        ("meta.id", '"meta": {"id": 7.0}', "7"),
        ("meta.id", '"meta.id": "a"', "a"),
        ("a.b.id", '"a": {"b.id": " b"}', "b"),
    ],
)
def test_an_event_and_its_feedback_are_keyed_by_the_engines_name_for_it(field, record, name):
    engine = engine_with({"fields.id": field})
    payloads = [f'{{{record}, "x": 1}}'.encode(), f'{{{record}, "x": 2, "label": 1.0}}'.encode()]
    (event,) = keyed_records(payloads[:1], False, engine.reshaper, 1000)
    (feedback,) = keyed_records(payloads[1:], True, engine.reshaper, 1000)
    (prediction,) = feed(engine, [event.value, feedback.value])
    assert event.id == feedback.id == prediction["id"] == name
    assert (engine.metrics()["scored"], engine.classes) == (1, ["1"])


@pytest.mark.parametrize("id_", [None, " ", {"a": 1}])
def test_a_record_without_an_id_has_no_key_and_cannot_be_feedback(id_):
    reshaper, payloads = engine_with().reshaper, [json.dumps({"id": id_, "label": 1}).encode()]
    assert keyed_records(payloads, False, reshaper, 1000) == [("", payloads[0], b"")]
    assert isinstance(keyed_records(payloads, True, reshaper, 1000)[0], Rejected)
