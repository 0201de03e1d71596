"""The ways in which a person or a program spells one value."""

from collections import Counter

from streamclf.config.stream import FieldsConfig
from streamclf.features.classes import Classes
from streamclf.features.encoder import Encoder
from streamclf.records.decode import from_json, from_objects
from tests.files.support import read


def encoded(batch, **fields):
    found = Encoder(FieldsConfig(**fields), rich_tokens=True).encode(batch, 0, learn=True)
    assert not found.errors
    used = found.events.used[0]
    return found.events.features[: used.features].tolist(), found.events.tokens[
        : used.tokens
    ].tolist()


def test_a_no_break_space_is_a_space():
    for value in ("New York", "Rio de Janeiro", "please call me back about it today"):
        other = value.replace(" ", "\N{NO-BREAK SPACE}")
        assert encoded(from_objects([{"a": other}])) == encoded(from_objects([{"a": value}]))


def test_a_full_stop_makes_no_new_class():
    classes = Classes(["fraud", "1", ".."])
    assert list(map(classes.find, ["Fraud.", "1.", "..", "."])) == [0, 1, 2, -1]


def test_classes_that_were_saved_apart_still_open():
    classes = Classes.restore(Classes(["fraud", "fraud."]).state())
    assert (classes.names, classes.find("fraud.")) == (("fraud", "fraud."), 0)


def test_infinity_in_a_declared_number_is_missing():
    assert encoded(from_json([b'{"a": -Infinity}']), numeric=["a"]) == ([], [])


def test_sparse_values_repeat_their_tokens():
    _, tokens = encoded(from_objects([{"_sparse": "a:3 b:0.2 b:-0.2 c:0 d:x  a e:1e99"}]))
    assert list(Counter(tokens).values()) == [4, 1, 1, 16]


def test_a_table_that_has_a_label_both_ways_says_so(saved):
    (warning,) = read(saved("x,label\n1,fraud.\n2,fraud\n")).warnings
    assert warning.endswith("has 'fraud' with a full stop too; they are one class")
