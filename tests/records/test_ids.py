import pytest

from streamclf.config.stream import FieldsConfig
from streamclf.features.encoder import Encoder
from streamclf.features.events import id_of
from streamclf.records.ids import ids_of
from tests.support import batch_of


@pytest.mark.parametrize(
    ("field", "record", "expected"),
    [
        ("id", {"id": 7.0}, "7"),
        ("id", {"id": -0.25}, "-0.25"),
        ("id", {"id": 2**63 + 1}, str(2**63 + 1)),
        ("id", {"id": "\u00a0 7.0\n"}, "7.0"),
        ("id", {"id": True}, "true"),
        ("id", {"id": " "}, None),
        ("id", {"id": None}, None),
        ("id", {"x": 1}, None),
        ("meta.id", {"meta": {"id": 7}}, "7"),
        ("meta.id", {"meta.id": "a", "meta": {"id": "b"}}, "b"),
    ],
)
def test_python_and_the_encoder_read_the_same_id(field, record, expected):
    batch = batch_of([record])
    assert ids_of(batch, field) == [expected]
    encoded = Encoder(FieldsConfig(id=field), False).encode(batch, 41, True)
    assert id_of(encoded.events, 0) == (expected or "42")


def test_every_row_has_an_entry():
    records = [b"{", {"id": "x" * 1000}, {"id": {"a": 1}}, {"id": "b"}]
    assert ids_of(batch_of(records), "id") == [None, "x" * 1000, None, "b"]
    assert ids_of(batch_of([]), "id") == []
