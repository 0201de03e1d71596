import datetime as dt
import json
import uuid
from decimal import Decimal

import numpy as np
import pytest

from streamclf import limits
from streamclf.records.binary.avro_schema import avro_layout
from streamclf.records.binary.layout import SchemaError
from streamclf.records.framing import prefix
from tests.records.binary.support import (
    avro,
    avro_schemas,
    damaged,
    decoded,
    record,
    rows_of,
    twins,
    value_of,
)

ORDER = record(
    id="string",
    count="int",
    big="long",
    amount=["null", "double", "string"],
    gift="boolean",
    nothing="null",
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    buyer=record("Party", name=["null", "string"], state="State"),
    seller=["null", "Party"],
    tags={"type": "array", "items": "string"},
    lines={"type": "array", "items": record("Line", price="double")},
    counts={"type": "map", "values": ["null", "long", {"type": "array", "items": "int"}]},
)


def orders(rng, count):
    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def party():
        return {"name": one_of(None, "", "Zoë", "日本 🎉" * 20), "state": one_of("NEW", "PAID")}

    return [
        {
            "id": f"e{n}",
            "count": int(rng.integers(-(2**31), 2**31) >> rng.integers(32)),
            "big": one_of(0, -1, 2**53, 2**53 + 1, -(2**63), 2**63 - 1),
            "amount": one_of(None, rng.normal(), float("inf"), "12.5"),
            "gift": one_of(True, False),
            "nothing": None,
            "state": one_of("NEW", "PAID"),
            "buyer": party(),
            "seller": one_of(None, party()),
            "tags": ["red", "blue"][: rng.integers(3)],
            "lines": [{"price": rng.normal()} for _ in range(rng.integers(3))],
            "counts": {key: one_of(None, 3, [], [1, 2]) for key in "aé"[: rng.integers(3)]},
        }
        for n in range(count)
    ]


def read(kind, values):
    schema = record(x=kind)
    return rows_of(decoded([avro(schema, {"x": value}) for value in values], avro_schemas(schema)))


def test_a_record_gives_the_cells_of_its_json_twin(rng):
    records = orders(rng, 300)
    batch = decoded([avro(ORDER, each) for each in records], avro_schemas(ORDER))
    assert not batch.errors
    assert rows_of(batch) == twins(records)


def test_a_float_is_the_shortest_decimal_that_gives_it_back(rng):
    singles = np.float32([0.1, 0, -19.99, 1e10, 16_777_216, np.inf, *rng.lognormal(0, 6, 2000)])
    assert read("float", singles.tolist()) == twins({"x": float(str(x))} for x in singles)


@pytest.mark.parametrize("scale", [0, 2, 18])
@pytest.mark.parametrize("base", [{"type": "bytes"}, {"type": "fixed", "name": "D", "size": 16}])
def test_a_decimal_is_its_number(rng, base, scale):
    wholes = [0, -1, 127, 128, -128, -256, 1250, 2**53 + 1, -(10**27)]
    wholes += [int(whole) for whole in rng.integers(-(10**15), 10**15, 100)]
    values = [Decimal(whole).scaleb(-scale) for whole in wholes]
    kind = base | {"logicalType": "decimal", "precision": 38, "scale": scale}
    assert read(kind, values) == twins({"x": float(x) if scale else int(x)} for x in values)


def test_a_date_is_spelled_as_in_iso_8601(rng):
    days = [dt.date.min, dt.date.max, dt.date(2024, 2, 29)]
    days += map(dt.date.fromordinal, rng.integers(1, dt.date.max.toordinal(), 300))
    found = read({"type": "int", "logicalType": "date"}, days)
    assert found == twins({"x": day.isoformat()} for day in days)


KEY = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
NOON = dt.datetime(2024, 1, 31, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("kind", "value", "twin"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, NOON, 1_706_702_400_000),
        ({"type": "long", "logicalType": "timestamp-micros"}, NOON, 1_706_702_400_000_000),
        ({"type": "int", "logicalType": "time-millis"}, dt.time(0, 1), 60_000),
        ({"type": "int", "logicalType": "date"}, 2**30, 2**30),
        ({"type": "string", "logicalType": "uuid"}, KEY, str(KEY)),
        ({"type": "string", "logicalType": "unheard-of"}, "a", "a"),
        ({"type": "fixed", "name": "F", "size": 2}, b"ab", "6162"),
        ("bytes", "naïve".encode(), "naïve"),
        ("bytes", KEY.bytes, KEY.hex),
        ("bytes", b"\xed\xa0\x80", "eda080"),
    ],
)
def test_other_logical_and_binary_types(kind, value, twin):
    assert read(kind, [value]) == twins([{"x": twin}])


def test_a_fixed_uuid_is_spelled_with_hyphens():
    schema = record(x={"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"})
    assert value_of(prefix(1) + KEY.bytes, avro_schemas(schema)) == {"x": str(KEY)}


def test_long_bytes_such_as_a_mail_stay_as_they_are():
    mail = "Subject: привет\n\n".encode("koi8-r") * 20
    assert read("bytes", [mail]) == [[("x", mail)]]


def test_an_array_may_come_in_blocks_with_their_sizes():
    schemas = avro_schemas(record(x={"type": "array", "items": "int"}))
    assert value_of(prefix(1) + bytes([3, 4, 2, 4, 2, 6, 0]), schemas) == {"x": [1, 2, 3]}


def test_references_are_found_by_name_and_a_bad_default_is_forgiven():
    money = record("Money", cents="long") | {"namespace": "shop"}
    money["fields"][0]["default"] = "none"
    layout = avro_layout('["null", "shop.Money"]', [("shop.Money", json.dumps(money))])
    assert value_of(prefix(1) + bytes([2, 6]), {1: layout.encode()}) == {"cents": 3}


def test_what_java_accepts_is_read():
    hundreds = {"type": "bytes", "logicalType": "decimal", "scale": -2}
    schema = record(a=record("A"), b={"type": "A"}, c={"type": ["null", "int"]}, d=hundreds)
    found = value_of(prefix(1) + bytes([2, 6, 2, 7]), avro_schemas(schema))
    assert found == {"a": {}, "b": {}, "c": 3, "d": 700}


@pytest.mark.parametrize("text", ["{", '"shop.Money"', '{"type": "array"}', "7", "[" * 5000])
def test_a_schema_that_is_not_valid_is_refused(text):
    with pytest.raises(SchemaError):
        avro_layout(text)


def test_a_few_bytes_cannot_stand_for_endless_values():
    chain = record(next=["null", "Event"], x={"type": "array", "items": "null"})
    endless = prefix(1) + b"\0" + b"\xfe" * 8 + b"\x01"
    deep, long = prefix(1) + b"\2" * 99, prefix(1) + b"\0\0\0"
    assert rows_of(decoded([endless, deep, long, prefix(1)], avro_schemas(chain))) == [
        f"more than {limits.RECORD_ITEMS} values, lists and objects",
        f"nested more than {limits.NESTING} deep",
        "is longer than its schema says",
        "does not match its schema",
    ]


def test_a_damaged_record_harms_no_other(rng):
    records = orders(rng, 20)
    good = [avro(ORDER, each) for each in records]
    payloads = [each for bad in damaged(good, rng, 2000) for each in (bad, good[0])]
    batch = decoded(payloads, avro_schemas(ORDER))
    assert len(batch.errors) > 500
    assert rows_of(batch)[1::2] == twins(records[:1]) * 2000
