import gzip
import json

import fastavro
import pytest

from streamclf.errors import UserError
from tests.files.support import read
from tests.records.binary.support import record

SCHEMA = record(
    id="string",
    x="double",
    user=["null", record("User", country="string")],
    tags={"type": "array", "items": "string"},
    label=["null", "string"],
)
RECORDS = [
    {
        "id": f"e{n}",
        "x": n % 2 + n % 7 / 4,
        "user": {"country": "DE"} if n % 3 else None,
        "tags": ["red", "blue"][: n % 3],
        "label": "ab"[n % 2],
    }
    for n in range(300)
]


def written(path, records=RECORDS, schema=SCHEMA, **options):
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, sync_interval=500, **options)
    return path


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_a_container_is_read_whatever_its_name_and_codec(tmp_path, codec):
    found = read(written(tmp_path / "part-0", codec=codec))
    assert (found.records, found.errors) == (RECORDS, {})
    assert found.places[-1] == "part-0 row 300"


def test_it_replays_as_its_json_twin_does(tmp_path, command):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    (tmp_path / "a.avro.gz").write_bytes(gzip.compress(written(tmp_path / "a.avro").read_bytes()))
    outputs = []
    for name in ("a.jsonl", "a.avro.gz"):
        command(
            "replay", tmp_path / name, "--set=model=nb", "--out", out := tmp_path / f"{name}.out"
        )
        outputs.append([line for line in out.read_text().splitlines() if '"prediction",' in line])
    assert len(outputs[0]) == len(RECORDS)
    assert outputs[0] == outputs[1]


def test_files_of_different_schemas_make_one_stream(tmp_path):
    old = written(tmp_path / "old.avro", [{"id": "a", "n": 1}], record(id="string", n="int"))
    empty = written(tmp_path / "empty.avro", [])
    found = read(old, empty, written(tmp_path / "new.avro"))
    assert found.records == [{"id": "a", "n": 1}, *RECORDS]


def test_a_bad_record_costs_no_more_than_its_block(tmp_path):
    path = written(tmp_path / "a.avro")
    path.write_bytes(path.read_bytes().replace(b"\x06e10", b"\x01e10"))
    found = read(path)
    assert found.errors["a.avro row 11"] == "does not match its schema"
    assert len(found.errors) < 25
    assert found.records == RECORDS[:10] + RECORDS[10 + len(found.errors) :]


@pytest.mark.parametrize("size", [30, -30])
def test_a_file_that_is_cut_short_is_refused(tmp_path, size):
    path = written(tmp_path / "a.avro", codec="deflate")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(UserError, match=r"a\.avro cannot be read"):
        read(path)
