import pytest

from streamclf.config.stream import FieldsConfig
from streamclf.features.encoder import Encoder
from streamclf.features.single import SingleEncoder
from streamclf.records.decode import from_objects

RECORDS = [
    {"amount": 3, "shop": {"city": "Oslo"}},
    {"note": "a sentence that is long enough to be a text", "amount": 2**70},
    {"note": "words " * 10_000},
]


def contents(events):
    event = events.head[0]
    features = events.features[event.first : event.last]
    return features.tolist(), events.tokens[event.first_token : event.last_token].tolist()


def test_one_record_is_encoded_as_in_a_batch():
    batched, alone = Encoder(FieldsConfig(), True), Encoder(FieldsConfig(), True)
    single = SingleEncoder(alone)
    for taken, record in enumerate(RECORDS):
        expected = batched.encode(from_objects([record]), taken, True).events
        assert contents(single.encode(record, True, taken + 1)) == contents(expected)
    assert alone.fields() == batched.fields() == {"amount": False, "shop.city": False, "note": True}


def test_neither_a_bad_record_nor_a_prediction_leaves_a_trace():
    encoder = Encoder(FieldsConfig(), False)
    single = SingleEncoder(encoder)
    with pytest.raises(ValueError, match="'b' is beyond"):
        single.encode({"a": 1, "b": 1e31}, True, 1)
    single.encode({"c": 1}, False, 1)
    single.encode({"d": 1}, True, 1)
    assert encoder.fields() == {"d": False}
