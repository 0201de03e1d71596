"""Every format and compression gives the same records."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from streamclf.errors import UserError
from tests.files.support import read

RECORDS = [
    {"x": 1.5, "n": 12, "code": "007", "note": 'say "hi",\n[you]}', "label": "1"},
    {"x": -0.25, "n": 3, "code": "010", "label": "0"},
]
CSV = b'x,n,code,note,label\n1.5,12,007,"say ""hi"",\n[you]}",1\n-0.25,3,010,,0\n'
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()


def parquet(records):
    file = io.BytesIO()
    pq.write_table(
        records if isinstance(records, pa.Table) else pa.Table.from_pylist(records), file
    )
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return file.getvalue()


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for at, content in enumerate(contents):
            archive.writestr(f"{at}.data", content)
    return file.getvalue()


FORMATS = {
    "csv": CSV,
    "json lines": LINES,
    "json array": json.dumps(RECORDS).encode(),
    "indented array": json.dumps(RECORDS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "utf-16 json": LINES.decode().encode("utf-16"),
    "parquet": parquet([record | {"label": int(record["label"])} for record in RECORDS]),
    "xlsx": workbook(
        data=[["Title"], [], list(RECORDS[0]), [1.5, 12, "007", RECORDS[0]["note"], 1],
              [-0.25, 3, "010", None, 0]]
    ),
}  # fmt: skip


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_alike_whatever_its_name(saved, name, pack):
    assert read(saved(pack(FORMATS[name]), "data")).records == RECORDS


def test_a_zip_file_must_hold_one_table(saved):
    assert read(saved(zipped(CSV))).records == RECORDS
    with pytest.raises(UserError, match="holds 2 files"):
        read(saved(zipped(CSV, CSV)))


@pytest.mark.parametrize(
    "content", [gzip.compress(CSV), FORMATS["parquet"], FORMATS["xlsx"]], ids=range(3)
)
def test_a_truncated_file_is_an_error(saved, content):
    with pytest.raises(UserError, match="cannot be read"):
        read(saved(content[:-20]))


def test_a_bad_json_line_is_reported_with_its_line(saved):
    found = read(saved(b'oops\n{"x":1,"label":"a"}\n\n[1]\n{"x":"\xff"}\n{"x":2}', "a.jsonl"))
    assert sorted(found.errors) == ["a.jsonl line 1", "a.jsonl line 4", "a.jsonl line 5"]
    assert found.places == ["a.jsonl line 2", "a.jsonl line 6"]


@pytest.mark.parametrize("size", [16, 1 << 20])
def test_a_bad_element_of_an_array_spares_the_rest(saved, block_bytes, size):
    block_bytes(size)
    text = '[\n {"x": 1,\n  "label": "a"},\n {"x": "open\n },\n 7,\n {"x": "\\\\"}\n]'
    found = read(saved(text, "a.json"))
    assert sorted(found.errors) == ["a.json line 4", "a.json line 6"]
    assert found.records == [{"x": 1, "label": "a"}, {"x": "\\"}]


def test_json_without_labels_lists_its_fields(saved):
    with pytest.raises(UserError, match=r"no label column 'label'; its columns are 'a', 'b\.c'"):
        read(saved('{"a": 1, "b": {"c": 2}}\n'))


def test_json_without_the_models_fields_gets_a_warning(saved):
    path = saved('{"Size": 1}\n')
    assert "none of the model's fields" in read(path, known=["size"], need_label=False).warnings[0]
    assert read(path, known=["Size"], need_label=False).warnings == []


@pytest.mark.parametrize("text", ['{"a": {"v": [1, 2]}}\n', "a.v.0,a.v.1\n1,2\n"])
def test_the_numbers_of_a_vector_are_known_for_its_field(saved, text):
    found = read(saved(text), known=["a.v"], need_label=False)
    assert (len(found.records), found.warnings) == (1, [])


def test_a_row_of_fractions_is_not_taken_for_the_numbers_of_vectors(saved):
    with pytest.raises(UserError, match="starts with values"):
        read(saved("1.5,0.2\n1.4,0.3\n"), known=["0", "1"], need_label=False)


def test_parquet_types_are_spelled_as_in_a_csv_file(saved):
    table = pa.table(
        {
            "__index_level_0__": [5, 6],
            "big": [2**60, 1],
            "small": pa.array([0.1, float("nan")], pa.float32()),
            "flag": [True, None],
            "day": [datetime.date(2024, 1, 31), None],
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "user": [{"age": 3}, None],
            "nothing": [None, None],
            "label": [1.0, float("nan")],
        }
    )
    assert read(saved(parquet(table))).records == [
        {"big": str(2**60), "small": 0.1, "flag": "true", "day": "2024-01-31", "kind": "a",
         "user.age": 3, "label": "1"},
        {"big": 1, "kind": "b"},
    ]  # fmt: skip


def test_parquet_lists_stay_lists(saved):
    records = [{"v": [1.0, 2.0], "tags": ["a"], "label": "x"}]
    assert read(saved(parquet(records))).records == records
    assert read(saved(parquet([{"v": [1.0]}])), known=["v.0"], need_label=False).warnings == []


def test_sheets(saved):
    header = ["day", "label"]
    book = workbook(
        empty=[],
        notes=[["Read me"]],
        old=[header, [datetime.date(2024, 1, 31), True]],
        new=[header, [1, "b"]],
    )
    path = saved(book, "a.xlsx")
    assert read(path).records == [{"day": "2024-01-31", "label": "true"}]
    assert "files.sheet for 'empty', 'notes', 'new'" in read(path).warnings[0]
    assert read(path, files={"sheet": "new"}).places == ["a.xlsx row 2"]
    with pytest.raises(UserError, match="'empty', 'notes', 'old', 'new'"):
        read(path, files={"sheet": "other"})


@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_records_or_a_message_and_never_a_crash(saved, block_bytes, name):
    rng = random.Random(name)
    junk = [
        b'"',
        b",",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"\xc3",
        b"{",
        b"]",
        b"\\",
        b"1,5",
        b"e9",
        b"",
    ]
    outcomes = set()
    for _ in range(120):
        content = bytearray(
            FORMATS[name] * (rng.choice([1, 3]) if name in ("csv", "json lines") else 1)
        )
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.choice([0, 1, 1, 1, 5])] = rng.choice(junk)
        block_bytes(rng.choice([16, 1 << 16]))
        try:
            found = read(saved(bytes(content), "data"), delay=rng.choice([0, 1]))
            outcomes.add(all(isinstance(record, dict) for record in found.stamped))
        except UserError as error:
            outcomes.add("\n" not in str(error))
    assert outcomes == {True}
