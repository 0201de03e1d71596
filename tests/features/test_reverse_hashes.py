"""The encoder's dictionaries of names survive saving, and changes to their sizes."""

import numpy as np
import pytest

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.features import encoder as encoder_module
from streamclf.features import reverse_hashes
from streamclf.features.encoder import Encoder
from streamclf.features.events import TAG, filled_arrays
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import IncompatibleStateError, State
from streamclf.records.decode import from_objects


def trained(records):
    encoder = Encoder(FieldsConfig(), False)
    encoder.encode(from_objects(records), 0, True)
    return encoder


def restored(state, **fields):
    encoder = Encoder(FieldsConfig(**fields), False)
    encoder.restore(Snapshot.decode(Snapshot({}, state).encode()).state)
    return encoder


def contents(encoder):
    return [array.tolist() for part in encoder.state().walk() for array in part.arrays.values()]


def flood(rng, count):
    """Give records with far more fields and categories than fit, many of which recur."""
    values = [1.5, "red", "green", "two or three words"]
    return [
        {f"f{n}": values[rng.integers(4)] for n in rng.integers(30_000, size=60)}
        for _ in range(count)
    ]


def test_a_restored_encoder_evicts_and_infers_as_the_original_does(rng):
    original = trained(flood(rng, 1000))
    assert np.count_nonzero(original.dictionaries.fields.terms["uses"]) > 15_000
    copy, more = restored(original.state()), from_objects(flood(rng, 1000))
    expected, found = (encoder.encode(more, 1000, True).events for encoder in (original, copy))
    filled = [filled_arrays(events)["features"].tolist() for events in (found, expected)]
    assert filled[0] == filled[1]
    assert contents(copy) == contents(original)
    assert list(copy.fields().items()) == list(original.fields().items())


def test_only_the_names_in_use_are_saved():
    state = trained([{"city": "Oslo", "n": 1}]).state()
    assert bytes(state.parts["categories"].arrays["names"]) == b"Oslo"
    assert state.nbytes < 200


def test_roles_follow_the_new_settings():
    encoder = restored(trained([{"a": 1, "b": 2}]).state(), ignore="a")
    events = encoder.encode(from_objects([{"a": 3, "b": 4}]), 1, True).events
    features = filled_arrays(events)["features"]
    assert features["value"][features["key"] != TAG].tolist() == [4]


@pytest.mark.parametrize(
    ("limit", "value"),
    [("NAME_BYTES", 8), ("NAME_BYTES", 512), ("FIELDS", 8192), ("RECORD_FIELDS", 2)],
)
def test_a_changed_limit_keeps_every_name_in_its_order(monkeypatch, limit, value):
    state = trained([{"z": 1, "é" * 100: 2, "m": 3}, {"a": "one two three"}]).state()
    monkeypatch.setattr(limits, limit, value)
    expected = [("z", False), ("é" * 100, False), ("m", False), ("a", True)]
    assert list(restored(state).fields().items()) == expected


def test_a_larger_table_is_restored_with_its_most_used_names(rng):
    terms = np.zeros(40_000, [("key", "u8"), ("uses", "i8"), ("length", "i2")])
    terms["key"], terms["uses"] = rng.integers(1, 2**63, len(terms)), 1
    terms["length"], terms["uses"][::100] = 5, 9
    names = np.frombuffer(b"".join(b"%05d" % n for n in range(len(terms))), np.uint8)
    dictionary = reverse_hashes.restore(State(arrays={"terms": terms, "names": names}), 16)
    found = [reverse_hashes.lookup(dictionary, key) for key in terms["key"].tolist()]
    assert found[::100] == [f"{n:05}" for n in range(0, len(terms), 100)]
    assert all(name in (None, f"{n:05}") for n, name in enumerate(found))


def test_another_way_of_coding_categories_is_refused(monkeypatch):
    state = trained([{"a": "b"}]).state()
    monkeypatch.setattr(encoder_module, "CATEGORY_BYTES", 120)
    with pytest.raises(IncompatibleStateError, match="category_bytes = 80"):
        restored(state)


@pytest.mark.parametrize(("field", "value"), [("length", 99), ("length", -1), ("uses", 0)])
def test_impossible_terms_are_damage(field, value):
    state = trained([{"a": 1}]).state()
    state.parts["fields"].arrays["terms"][field] = value
    with pytest.raises(ValueError, match="name"):
        restored(state)
