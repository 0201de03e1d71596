import base64
import json

import pytest
from google.protobuf import json_format

from streamclf import limits
from streamclf.errors import UserError
from streamclf.records.binary.layout import SchemaError
from streamclf.records.binary.protobuf_schema import protobuf_layout
from streamclf.records.framing import prefix
from tests.records.binary.support import damaged, decoded, message_classes, rows_of, twins, value_of

SOURCE = """
syntax = "proto3";
package shop;
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/money.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";

message Order {
  enum State { NEW = 0; PAID = 1; LOST = -4; }
  message Line { double price = 1; repeated Line parts = 2; }
  string id = 1;
  double amount = 2;
  float share = 3;
  bool gift = 4;
  State state = 5;
  optional int32 age = 6;
  oneof payment { string card = 7; sint32 points = 8; }
  repeated string tags = 9;
  repeated double scores = 10;
  repeated sint32 steps = 11 [packed = false];
  repeated Line lines = 12;
  map<string, Line> by_name = 13;
  map<sint32, string> by_number = 14;
  google.protobuf.Timestamp at = 15;
  google.protobuf.DoubleValue tip = 16;
  google.protobuf.Struct notes = 17;
  sfixed32 small = 100;
  fixed32 count = 5000;
}
message Wide { int64 a = 1; uint64 b = 2; sint64 c = 3; fixed64 d = 4; sfixed64 e = 5; }
message Special {
  enum Label { LABEL_UNSPECIFIED = 0; FRAUD = 1; }
  Label label = 1;
  confluent.type.Decimal price = 2 [(confluent.field_meta) = { doc: "in euros" }];
  google.type.Money fee = 3;
}
"""
FIRST = prefix(1) + b"\0"


@pytest.fixture(scope="module")
def schemas():
    return {1: protobuf_layout(SOURCE).encode()}


def serialised(name, fields):
    return json_format.ParseDict(fields, message_classes(SOURCE)(name)()).SerializeToString()


def orders(rng, count):
    """Maps have one entry at most, as the order of several is the library's to choose."""

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def line():
        return {"price": one_of(0, rng.normal()), "parts": [{"price": 1}][: rng.integers(2)]}

    times = ["1969-12-31T23:59:59Z", "2024-02-29T08:05:01.250Z", "2024-01-01T00:00:00.000000001Z"]
    return [
        {
            "id": f"é{n}",
            "amount": one_of(0, rng.normal()),
            "share": one_of(0, 0.1, -19.99),
            "gift": one_of(True, False),
            "state": one_of("NEW", "PAID", "LOST", 9),
            "age": one_of(None, 0, -7),
            **one_of({}, {"card": "visa"}, {"points": 0}, {"points": -3}),
            "tags": ["red", "", "blue"][: rng.integers(4)],
            "scores": rng.normal(size=rng.integers(3)).tolist(),
            "steps": [0, -1][: rng.integers(3)],
            "lines": [line() for _ in range(rng.integers(3))],
            "by_name": one_of({}, {"a": line()}),
            "by_number": one_of({}, {"0": ""}, {"-12": "x"}),
            "at": one_of(None, *times),
            "tip": one_of(None, 0, 1.5),
            "notes": one_of(None, {}, {"a": {"b": [1.5, None, "c", True, {"d": 0}]}}),
            "small": one_of(0, -5),
            "count": one_of(0, 2**32 - 1),
        }
        for n in range(count)
    ]


def test_a_message_gives_the_cells_of_its_json_twin(rng, schemas):
    records = orders(rng, 300)
    batch = decoded([FIRST + serialised("shop.Order", each) for each in records], schemas)
    assert not batch.errors
    assert rows_of(batch) == twins(records)


def test_message_indexes_choose_the_message(schemas):
    wide = {"a": -(2**63), "b": 2**64 - 1, "c": -(2**53), "d": 2**63, "e": -1}
    assert value_of(prefix(1) + b"\2\2" + serialised("shop.Wide", wide), schemas) == wide
    line = serialised("shop.Order.Line", {"price": 2})
    assert value_of(prefix(1) + b"\4\0\0" + line, schemas) == {"price": 2}
    with pytest.raises(ValueError, match="does not match"):
        value_of(prefix(1) + b"\2\6", schemas)


def test_decimals_are_numbers_and_an_unspecified_enum_is_missing(schemas):
    price = {"value": base64.b64encode((-1250).to_bytes(2, "big", signed=True)), "scale": 2}
    fields = json.loads(json.dumps({"price": price, "fee": {"units": 3}}, default=bytes.decode))
    found = value_of(prefix(1) + b"\2\4" + serialised("shop.Special", fields), schemas)
    assert found == {"label": None, "price": -12.5, "fee": {"units": 3, "nanos": 0}}


def test_fields_may_come_in_any_order_again_or_unknown(schemas):
    parts = [{"scores": [1], "amount": 1}, {"id": "a", "tags": ["x"]}, {"scores": [2], "amount": 2}]
    data = b"\xf8\x07\x05".join(serialised("shop.Order", part) for part in parts)
    whole = {"id": "a", "amount": 2, "tags": ["x"], "scores": [1, 2]}
    assert value_of(FIRST + data, schemas) == value_of(
        FIRST + serialised("shop.Order", whole), schemas
    )


def test_a_reference_may_be_source_or_a_descriptor_and_proto2_has_no_zero_values():
    file = message_classes(SOURCE)("google.type.Money").DESCRIPTOR.file
    references = [
        ("money.proto", base64.b64encode(file.serialized_pb).decode()),
        ("a/b.proto", 'syntax = "proto2"; message B { optional int32 x = 1 [default = 4]; }'),
    ]
    source = """syntax = "proto2"; import "money.proto"; import "a/b.proto";
        message A { optional google.type.Money fee = 1; optional B b = 2; optional bool c = 3; }"""
    schemas = {1: protobuf_layout(source, references).encode()}
    assert value_of(FIRST + b"\x0a\0\x12\0", schemas) == {"fee": {"units": 0, "nanos": 0}, "b": {}}


def test_a_map_may_be_spelled_as_the_registry_spells_it():
    entry = "message ByEntry { option map_entry = true; string key = 1; int32 value = 2; }"
    source = f'syntax = "proto3"; message A {{ repeated ByEntry by = 1; {entry} }}'
    schemas = {1: protobuf_layout(source).encode()}
    assert value_of(FIRST + b"\x0a\5\x0a\1a\x10\7", schemas) == {"by": {"a": 7}}
    with pytest.raises(SchemaError):
        protobuf_layout(source.replace("repeated", ""))


def test_a_compiler_that_cannot_run_is_no_fault_of_the_schema(monkeypatch):
    monkeypatch.setenv("PYTHONHOME", "/nonexistent")
    with pytest.raises(UserError, match="protoc could not run"):
        protobuf_layout(SOURCE)


def test_a_schema_that_is_not_valid_is_refused_with_the_cause():
    with pytest.raises(SchemaError, match='"Nope" is not defined'):
        protobuf_layout('syntax = "proto3"; message A { Nope x = 1; }')
    with pytest.raises(SchemaError, match="not a relative path"):
        protobuf_layout(SOURCE, [("../outside.proto", SOURCE)])


def test_deep_nesting_is_refused(schemas):
    line = {"price": 1}
    for _ in range(limits.NESTING):
        line = {"parts": [line]}
    batch = decoded([FIRST + serialised("shop.Order", {"lines": [line]})], schemas)
    assert batch.errors == {0: f"nested more than {limits.NESTING} deep"}


def test_a_damaged_message_harms_no_other(rng, schemas):
    records = orders(rng, 20)
    good = [FIRST + serialised("shop.Order", each) for each in records]
    payloads = [each for bad in damaged(good, rng, 2000) for each in (bad, good[0])]
    batch = decoded(payloads, schemas)
    assert len(batch.errors) > 500
    assert rows_of(batch)[1::2] == twins(records[:1]) * 2000
