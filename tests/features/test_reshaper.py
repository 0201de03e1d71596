import base64
import json

import numpy as np
import pytest

from streamclf.errors import UserError
from streamclf.features.reshaper import Reshaper
from streamclf.records.batch import name_of
from streamclf.records.composite_ids import joined_id
from streamclf.records.envelopes.opened import NO_RECORD
from streamclf.records.json_values import json_values
from tests.envelopes import DECIMAL, WRAPPERS, attributes, change, cloudevent, connect, unscaled
from tests.support import configured

ROW = {"id": "e1", "amount": 12.5, "user.country": "DE", "label": "fraud"}


def reshaped(settings, records, feedback=False):
    payloads = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
    return Reshaper(configured(settings)).from_json(payloads, feedback)


def flat(settings, records, feedback=False):
    """Give each record as the engine gets it, or else its error."""
    batch = reshaped(settings, records, feedback).batch
    cells, rows = batch.records, [{} for _ in records]
    for name in {name_of(cells, at) for at in range(cells.starts[-1])}:
        for row, value in json_values(cells, name).items():
            rows[row][name] = value
    return [batch.errors.get(row, fields) for row, fields in enumerate(rows)]


@pytest.mark.parametrize(("envelope", "wrap"), WRAPPERS.values(), ids=WRAPPERS)
def test_an_envelope_comes_off_and_other_records_stay_as_they_are(envelope, wrap):
    nested = {"id": "e1", "amount": 12.5, "user": {"country": "DE"}, "label": "fraud"}
    lookalike = {"op": "c", "source": "web", "payload": "x", "data": 1}
    found = flat({"records.envelope": envelope}, [wrap(nested), lookalike, b"{", wrap(nested), ROW])
    assert found[:2] + found[3:] == [ROW, lookalike, ROW, ROW]
    assert "not valid JSON" in found[2]


def typed(value, **schema):
    fields = [{"type": "bytes", "optional": True, "field": "v"} | schema]
    return {"schema": {"type": "struct", "fields": fields}, "payload": {"id": 1, "v": value}}


CENTS = {"name": DECIMAL, "parameters": {"scale": "2"}}


@pytest.mark.parametrize(
    ("record", "value"),
    [
        (typed(unscaled(1999), **CENTS), 19.99),
        (typed(unscaled(-129), **CENTS), -1.29),
        (typed(19.99, **CENTS), 19.99),
        (typed(None, **CENTS), None),
        (typed([unscaled(5), unscaled(150)], type="array", items=CENTS), [0.05, 1.5]),
        (typed({"a": unscaled(5)}, type="map", values=CENTS), {"a": 0.05}),
        (typed({"scale": 2, "value": "AJw="}, name="io.debezium.data.VariableScaleDecimal"), 1.56),
        (typed(19_800, name="org.apache.kafka.connect.data.Date"), "2024-03-18"),
        (typed(2**31 - 1, name="io.debezium.time.Date"), None),
        (typed(1714000000000, name="org.apache.kafka.connect.data.Timestamp"), 1714000000000),
    ],
)
def test_connects_logical_types_are_read_by_the_schema(record, value):
    batch = reshaped({"records.envelope": "connect"}, [record]).batch
    assert (batch.errors, json_values(batch.records, "v").get(0)) == ({}, value)


@pytest.mark.parametrize(
    "record", [typed("!", **CENTS), typed("AA==", name=DECIMAL), typed(3, type="map", values=CENTS)]
)
def test_a_payload_that_does_not_fit_its_schema_is_refused(record):
    found = flat({"records.envelope": "connect"}, [record, connect(ROW)])
    assert found == ["its payload does not fit its Connect schema", ROW]


def test_debezium_gives_rows_for_inserts_snapshots_and_updates_alone():
    gone = [change(ROW, "d"), change(None, "t"), connect(change(ROW, "d")), connect(None), b"null"]
    gone.append(ROW | {"__deleted": "true"})
    rows = [change(ROW, op) for op in "cru"]
    rows.append(change(ROW | {"body": "__debezium_unavailable_value"}, "u"))
    rows.append(change(json.dumps(ROW)))  # As the connector for MongoDB writes it.
    found = flat({"records.envelope": "debezium"}, [*gone, *rows, change(None)])
    assert found == [NO_RECORD] * 6 + [ROW] * 5 + ["its envelope holds no fields"]


def test_a_field_of_the_envelope_is_used_if_a_setting_names_it_and_the_record_lacks_it():
    settings = {"records.envelope": "debezium", "fields.time": "source.ts_ms", "results.keep": "op"}
    records = [change({"x": 1}, time_ms=5), change({"source": {"ts_ms": 7}}, "u")]
    assert flat(settings, records) == [{"x": 1, "source.ts_ms": 5}, {"source.ts_ms": 7}]
    assert reshaped(settings, records).kept == [b'{"op":"c"}', b'{"op":"u"}']


def test_a_cloudevents_data_may_be_an_object_a_string_or_base64():
    text = json.dumps({"x": 1})
    bodies = [{"data": text}, {"data_base64": base64.b64encode(text.encode()).decode()}]
    bodies += [{"data": {"x": 1, "id": "own"}}, {"data": "hello"}, {"data_base64": "?"}]
    found = flat({"records.envelope": "cloudevents"}, [attributes("c") | body for body in bodies])
    assert found[:3] == [{"id": "c", "x": 1}, {"id": "c", "x": 1}, {"id": "own", "x": 1}]
    assert found[3:] == [{"id": "c", "data": "hello"}, "'data_base64' is not Base64"]


def test_an_id_of_several_fields_needs_them_all():
    records = [{"shop": "a", "n": 7.0}, {"shop": " a", "n": "7"}, {"shop": "a"}, {"shop,n": "a|7"}]
    found = flat({"fields.id": ["shop", "n"]}, records)
    assert [record.get("shop,n") for record in found] == ["a|7", "a|7", None, "a|7"]


def test_different_parts_never_make_one_id():
    rng = np.random.default_rng(0)
    parts = {
        tuple("".join(rng.choice(list("a|\\"), rng.integers(1, 4))) for _ in "12")
        for _ in range(2000)
    }
    assert len({joined_id(pair) for pair in parts}) == len(parts)


CHARGEBACKS = {"labels.id": "payment.ref", "labels.value": "fraud", "fields.labeller": "by"}


def test_feedback_in_its_own_shape_becomes_an_id_and_a_label():
    records = [
        {"id": "cb1", "payment": {"ref": 7}, "reason": "stolen", "by": "bank"},
        {"id": "cb2", "payment": {"ref": 8}, "label": "ok"},
        {"id": "e9", "label": "ok"},
        {"id": "e9", "reason": "it names no payment", "label": "ok"},
        {"id": "e9"},
    ]
    assert flat(CHARGEBACKS, records, feedback=True) == [
        {"id": "7", "label": "fraud", "by": "bank"},
        {"id": "8", "label": "ok"},
        {"id": "e9", "label": "ok"},
        *["feedback needs 'payment.ref' (labels.id)"] * 2,
    ]


def test_among_events_only_a_record_with_no_id_of_its_own_is_such_feedback():
    refund = {"id": "e2", "payment.ref": "e1"}
    found = flat(CHARGEBACKS, [refund, {"payment.ref": "e1", "reason": "stolen"}, {"x": 1}])
    assert found == [refund, {"id": "e1", "label": "fraud"}, {"x": 1}]


def test_an_attribute_that_only_feedback_needs_is_no_feature():
    settings = {"records.envelope": "cloudevents", "labels.id": "subject", "labels.value": "fraud"}
    record = cloudevent({"id": "c", "x": 1}) | {"subject": "e1"}
    assert flat(settings, [record]) == [{"id": "c", "x": 1}]
    assert flat(settings, [record], feedback=True) == [{"id": "e1", "label": "fraud"}]


def test_kept_fields_have_the_types_and_the_shapes_that_they_came_in():
    record = {
        "flag": True,
        "word": "true",
        "big": 2**60 + 1,
        "code": "007",
        "quote": '"}\n\u00e9',
        "user": {"age": 41, "tags": ["a", "b"], "seen": [1.5, "x", {"k": False}]},
    }
    settings = {"results.keep": [*record, "user.age", "absent"]}
    kept = reshaped(settings, [record | {"other": 1, "users": 2}, {"x": 1}]).kept
    assert json.dumps(json.loads(kept[0])) == json.dumps(record | {"user.age": 41})
    assert kept[1] == b"{}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields.id": []}, "one field or more"),
        ({"fields.id": ["a", "label"]}, "two roles"),
        ({"labels.value": "fraud", "labels.classes": "a,b"}, "labels.value is not among"),
        ({"kafka.events_topic": ["a", "b c"]}, "should be topic names"),
        ({"records.envelope": "soap"}, "debezium"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        configured(settings)
