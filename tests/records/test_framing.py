import sys

import numpy as np
import pytest

from streamclf.errors import UserError
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.records import framing
from streamclf.records.binary import layout, transcode
from streamclf.records.binary.layout import DataType, SchemaError, SchemaLayout, TypeMember
from streamclf.records.binary.transcode import OversizedBatchError
from streamclf.runtime.replica import Replica
from tests.records.binary.support import (
    avro,
    avro_schemas,
    decoded,
    record,
    rows_of,
    twins,
    value_of,
)
from tests.support import configured, predictions

OLD, NEW = record(x="int"), record(y="string", x="double")
ONE_NUMBER = [
    DataType(layout.SCOPE, [TypeMember(1)]),
    DataType(layout.RECORD, [TypeMember(2, "z", 1)]),
    DataType(layout.SIGNED),
]
SCHEMAS = (
    avro_schemas(OLD)
    | avro_schemas(NEW, 70_000)
    | {
        2: SchemaLayout("json").encode(),
        3: SchemaLayout("protobuf", ONE_NUMBER).encode(),
        2**32 - 1: SchemaLayout("unreadable", reason="no such schema").encode(),
    }
)
MIXED = [
    avro(OLD, {"x": 1}),
    b'{"x": 2}',
    framing.prefix(2) + b'{"x": 3}',
    avro(NEW, {"y": "a", "x": 4}, 70_000),
    framing.prefix(3) + b"\0\x08\x05",
    framing.prefix(2**32 - 1),
    b"",
    b"\0\0",
]


def test_each_record_is_read_by_its_own_schema():
    found = rows_of(decoded(MIXED, SCHEMAS))
    assert found[:5] == twins([{"x": 1}, {"x": 2}, {"x": 3}, {"y": "a", "x": 4}, {"z": 5}])
    assert found[5:7] == ["no such schema", "the record is empty"]
    assert found[7].startswith("not valid JSON")
    assert found == [rows_of(decoded([payload], SCHEMAS))[0] for payload in MIXED]


def test_the_ids_in_use_are_listed():
    entry = JournalEntry.of(1, MIXED)
    assert framing.schema_ids(entry.data, entry.offsets) == sorted(SCHEMAS)
    assert framing.schema_ids(b"", np.zeros(3, np.int64)) == []


def test_skipped_rows_are_not_read():
    assert sorted(decoded(MIXED[:5], SCHEMAS, skipped=[0, 4]).errors) == [0, 4]


def test_a_value_need_not_be_a_record():
    assert value_of(avro("string", "e1"), avro_schemas("string")) == "e1"
    assert value_of(framing.prefix(2) + b"7", SCHEMAS) == 7
    with pytest.raises(ValueError, match="no such schema"):
        value_of(MIXED[5], SCHEMAS)


def test_a_layout_that_points_outside_itself_never_reaches_a_kernel():
    with pytest.raises(SchemaError):
        decoded(MIXED[:1], {1: SchemaLayout("protobuf", ONE_NUMBER[:2]).encode()})


def test_framed_bytes_with_no_registry_name_the_setting():
    (outcome,) = Replica.start(configured(model="nb")).outcomes(JournalEntry.of(1, MIXED[:2]))
    assert outcome.rejected == [(0, framing.NO_REGISTRY)]
    assert "kafka.schema_registry_url" in framing.NO_REGISTRY


def test_the_journal_and_the_snapshot_hold_the_schemas():
    config = configured(model="nb")
    replica, entry = Replica.start(config), JournalEntry.of(1, MIXED, schemas=SCHEMAS)
    assert len(predictions(replica.outcomes(JournalEntry.decode(entry.encode())))) == 5
    saved = Snapshot.decode(replica.snapshot({})[0].encode())
    assert Replica.restore(saved, config, seeded=False).schemas.keys() == {1, 2, 3, 70_000}


def test_records_that_grow_a_great_deal_are_taken_in_smaller_batches(monkeypatch):
    monkeypatch.setattr(transcode, "_MOST_ROOM", 1 << 17)
    schema = record(x={"type": "enum", "name": "E", "symbols": ["a" * 5000]})
    payloads, schemas = [avro(schema, {"x": "a" * 5000})] * 200, avro_schemas(schema)
    with pytest.raises(OversizedBatchError):
        decoded(payloads, schemas)
    entry = JournalEntry.of(1, payloads, schemas=schemas)
    outcomes = Replica.start(configured(model="nb")).outcomes(entry)
    assert [each.first_row + row for each in outcomes for row in each.rows] == list(range(200))


@pytest.mark.parametrize(("extra", "library"), [("avro", "fastavro"), ("protobuf", "grpc_tools")])
def test_a_missing_extra_is_named(monkeypatch, extra, library):
    module = f"streamclf.records.binary.{extra}_schema"
    monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=rf"streamclf\[{extra}\]"):
        __import__(module)
