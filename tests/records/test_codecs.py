import pytest

from streamclf.errors import UserError
from streamclf.records import codecs
from streamclf.records.decode import from_payloads
from tests.support import engine_with, feed, predictions


def from_pairs(payloads):
    """Decode a toy format, such as `id=a x=1`."""
    return from_payloads(payloads, lambda p: dict(x.split("=") for x in p.decode().split()))


def test_a_codec_is_one_function_and_one_registration(monkeypatch):
    monkeypatch.setitem(codecs.CODECS, "pairs", f"{__name__}:from_pairs")
    batch = codecs.decode("pairs", [b"id=a x=1 label=p", b"nonsense", b"id=b x=1"])
    assert list(batch.errors) == [1]
    expected = feed(engine_with(), [{"id": "a", "x": 1, "label": "p"}, {"id": "b", "x": 1}])
    assert predictions(engine_with().process(batch)) == expected


def test_json_is_a_codec():
    batch = codecs.decode("json", [b'{"x": 1.5}', b"{"])
    assert batch.records.cells["number"].tolist() == [1.5]
    assert batch.errors[1].startswith("not valid JSON")


def test_an_unknown_codec_asks_for_an_upgrade():
    with pytest.raises(UserError, match=r"'avro'.*upgrade"):
        codecs.decode("avro", [b""])
