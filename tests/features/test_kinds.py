"""A kind of field is one object and one line of the settings."""

import subprocess
import sys
from datetime import datetime
from typing import Annotated

import numpy as np
import pytest

from streamclf.config.section import StringList
from streamclf.config.stream import FieldsConfig, KindAt
from streamclf.engine import Engine
from streamclf.features import events, roles
from streamclf.features.encoder import Encoder
from streamclf.features.kinds import FieldKind
from streamclf.features.single import SingleEncoder
from tests.support import batch_of, configured, feed


def hour_and_weekday(value):
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("is not a time") from None
    return {"hour": moment.hour, "weekday": moment.weekday()}


CLOCK = FieldKind(
    roles.IGNORED, {"hour": roles.NUMERIC, "weekday": roles.CATEGORICAL}, hour_and_weekday
)
VECTOR = FieldKind(
    roles.IGNORED, {"at": roles.NUMERIC}, lambda text: {"at": list(map(float, text.split(";")))}
)
TITLED = FieldKind(
    roles.TEXT, split=lambda texts: [tuple((b"title:" + text).split(b"|")) for text in texts]
)


class ToyFields(FieldsConfig):
    clock: Annotated[StringList, KindAt(f"{__name__}:CLOCK")] = ()
    vector: Annotated[StringList, KindAt(f"{__name__}:VECTOR")] = ()
    titled: Annotated[StringList, KindAt(f"{__name__}:TITLED")] = ()


FRIDAY = "2026-01-02T17:30"


def features_of(encoder, encoded, row=0):
    """Give an event's numbers and categories by name."""
    event, found = encoded.head[row], {}
    for key, value in encoded.features[event.first : event.last].tolist():
        if key == events.TAG:
            continue
        is_category = key & events.TYPE_BITS == events.CATEGORY
        found[encoder.field_name(key)] = encoder.category_name(value) if is_category else value
    return found


def test_a_kind_derives_numbers_and_categories_from_a_string():
    encoder = Encoder(ToyFields(clock="order.sent", vector="v"), False)
    records = [{"x": 1, "order": {"sent": FRIDAY}}, {"x": 2, "v": " "}, {"v": "0.5;2", "y": "a"}]
    encoded = encoder.encode(batch_of(records), 0, True)
    assert not encoded.errors
    assert [features_of(encoder, encoded.events, row) for row in range(3)] == [
        {"x": 1, "order.sent.hour": 17, "order.sent.weekday": "4"},
        {"x": 2},
        {"y": "a", "v.at.0": 0.5, "v.at.1": 2},
    ]


def test_the_settings_overrule_the_role_of_an_output():
    encoder = Encoder(ToyFields(clock="t", categorical="t.hour", ignore="t.weekday"), False)
    encoded = encoder.encode(batch_of([{"t": FRIDAY}]), 0, True)
    assert features_of(encoder, encoded.events) == {"t.hour": "17"}


def test_a_value_that_a_kind_refuses_is_a_bad_record_unless_it_is_feedback():
    encoder = Encoder(ToyFields(clock="t"), False)
    records = [{"t": "soon", "x": 1}, {"t": "soon", "id": 1, "label": "a"}, b"[]"]
    encoded = encoder.encode(batch_of(records, feedback=np.array([False, True, False])), 0, True)
    assert encoded.errors.keys() == {0, 2}
    assert encoded.errors[0] == "'t' is not a time"
    assert encoder.fields() == {}


def test_single_records_have_the_outputs_too():
    encoder = Encoder(ToyFields(clock="t"), False)
    single = SingleEncoder(encoder)
    with pytest.raises(ValueError, match="'t' is not a time"):
        single.encode({"t": 5}, True, 1)
    event = single.encode({"t": FRIDAY, "x": 1}, True, 1)
    assert features_of(encoder, event) == {"x": 1, "t.hour": 17, "t.weekday": "4"}


def test_a_model_learns_from_the_outputs():
    config = configured(model="nb").model_copy(update={"fields": ToyFields(clock="t")})
    records = [
        {"t": f"2026-01-{day:02}T{hour + day % 3:02}:00", "label": label}
        for day in range(1, 29)
        for hour, label in ((2, "night"), (13, "day"))
    ]
    answers = feed(Engine(config), records)
    assert [answer["prediction"] for answer in answers[-20:]] == ["night", "day"] * 10


def test_each_kind_splits_its_own_texts():
    encoder = Encoder(ToyFields(titled="post", mail="raw", text="note"), False)
    record = {"post": "news|today", "raw": "To: ann\n\nhello", "note": "a|b"}
    encoded = encoder.encode(batch_of([record]), 0, True)
    names = encoder.token_names(encoded, 0)
    words = [names[token] for token in encoded.events.tokens.tolist()]
    assert words == ["title: news", "today", "to: ann", "hello", "a", "b"]
    assert encoder.fields() == {"post": True, "raw": True, "note": True}


def test_a_field_has_one_kind():
    with pytest.raises(ValueError, match="'t' is given two roles"):
        ToyFields(clock="t", text="t")


def test_a_stream_does_not_pay_for_kinds_that_it_does_not_use():
    batch = batch_of([{"x": 1}])
    assert Encoder(ToyFields(), False).declarations.with_outputs(batch) is batch
    code = (
        "import sys; from streamclf.features.encoder import Encoder, FieldsConfig;"
        "Encoder(FieldsConfig(text='a'), True); print('streamclf.mail' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
