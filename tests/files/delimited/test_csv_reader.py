"""CSV as people save it, and as it gets damaged."""

import csv
import io
import random

import pytest

from streamclf import limits
from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.files.delimited import csv_reader
from streamclf.files.file_stream import FileStream
from tests.files.support import read

CLEAN = 'size,city,label\n1.5,Zürich,yes\n-2,"Bern, BE",no\n'
RECORDS = [
    {"size": 1.5, "city": "Zürich", "label": "yes"},
    {"size": -2, "city": "Bern, BE", "label": "no"},
]
SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": "size\tcity\tlabel\n1.5\tZürich\tyes\n-2\tBern, BE\tno\n",
    "semicolons": "size;city;label\n1,5;Zürich;yes\n-2;Bern, BE;no\n",
    "bars": "size|city|label\n1.5|Zürich|yes\n-2|Bern, BE|no\n",
    "all quoted": '"size","city","label"\n"1.5","Zürich","yes"\n"-2","Bern, BE","no"\n',
    "spaces": 'size , city, LABEL \n 1.5 , Zürich, yes\n-2, "Bern, BE" , no\n',
    "title": "Survey, 2024\nLabel,final\n\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "blank rows": CLEAN.replace("yes\n", "yes\n\n  \n,,\n") + "\n\n",
    "trailing separators": 'size,city,label,\n1.5,Zürich,yes,,,\n-2,"Bern, BE",no\n',
    "index": ',size,city,label\n0,1.5,Zürich,yes\n1,-2,"Bern, BE",no\n',
    "index saved twice": 'Unnamed: 0,size,city,label\n0,1.5,Zürich,yes\n1,-2,"Bern, BE",no\n',
    "joined files": CLEAN.replace("yes\n", "yes\nsize,city,label\n"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_saved_reads_as_the_clean_one(saved, name):
    found = read(saved(SAME[name]))
    assert (found.records, found.errors) == (RECORDS, {})


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_the_csv_module_wherever_blocks_end(saved, block_bytes, seed):
    rng = random.Random(seed)
    separator, ending = rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"])
    pieces = ["a", "é", '"', '""', separator, "\n", "\r\n", " "]

    def value():
        return f"<{''.join(rng.choices(pieces, k=rng.randrange(4)))}>"

    names = ["a", "b", "c", "d", "label"]
    rows = [[value() for _ in names] for _ in range(60)]
    text = io.StringIO()
    for row in [names, *rows]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator).writerow(row)
        text.write(line.getvalue()[:-2] + ending)
    reader = csv.reader(io.StringIO(text.getvalue(), newline=""), delimiter=separator)
    lines = [reader.line_num + 1 for _ in reader][:-1]
    block_bytes(rng.choice([16, 61, 1 << 20]))

    found = read(saved(text.getvalue()))

    assert found.records == [dict(zip(names, row, strict=True)) for row in rows]
    assert found.places == [f"a.csv line {line}" for line in lines]


@pytest.mark.parametrize("seed", range(4))
def test_runs_of_numbers_in_a_wide_table_end_at_whatever_interrupts_them(saved, seed):
    rng = random.Random(seed)
    odd = {"": None, " 7 ": 7, '"8"': 8, "1e3": 1000, "0.123456789": 0.123456789, "x": "x"}
    names = [f"c{at}" if at != 17 else "" for at in range(30)]
    lines, expected = [",".join([*names, "label"])], []
    for _ in range(50):
        numbers = [round(rng.gauss(0, 50), rng.randrange(5)) for _ in names]
        cells = [rng.choice([*odd.items()]) if rng.random() < 0.1 else (str(n), n) for n in numbers]
        lines.append(",".join([*(written for written, _ in cells), "a"]))
        pairs = zip(names, cells, strict=True)
        expected.append({name: v for name, (_, v) in pairs if name and v is not None})
    found = read(saved("\n".join(lines)))
    assert found.records == [record | {"label": "a"} for record in expected]


def test_a_bad_row_is_reported_with_its_true_line(saved):
    found = read(saved('Title\n\nx,label\n"two\nlines",a\n\n1\n2,b,extra\n3,c\n'))
    assert found.errors == {
        "a.csv line 7": "has 1 value for 2 columns; files.pad_rows accepts that",
        "a.csv line 8": "has 3 values for 2 columns",
    }
    assert [record["id"] for record in found.stamped] == ["1", "4"]


def test_short_rows_can_be_padded(saved):
    found = read(saved("label,x,y\na,1\n"), files={"pad_rows": True})
    assert found.records == [{"label": "a", "x": 1}]


@pytest.mark.parametrize("size", [24, 1 << 20])
@pytest.mark.parametrize("later", ["plain", '"quoted"', '12"', '"again'])
def test_a_stray_quote_swallows_no_row(saved, block_bytes, later, size):
    block_bytes(size)
    rows = ['1,"open,a', *(f"{n},plain,b" for n in range(2, 9)), f"9,{later},a", "10,plain,b"]
    found = read(saved("x,note,label\n0,,a\n" + "\n".join(rows)))
    assert [record["x"] for record in found.records] == list(range(11))
    assert found.records[1]["note"] == "open"
    assert "line 3 has a stray quote" in found.warnings[0]


def test_quoted_lines_that_only_look_like_rows_stay_one_value(saved):
    names = "\n".join(f"Smith, {n}" for n in range(9))
    path = saved(f'label,text\na,"Hello\nBob, hi"\nb,"List\n{names}"\n')
    assert [record["text"] for record in read(path).records] == ["Hello\nBob, hi", f"List\n{names}"]
    assert ["line 4 starts a quoted value" in note for note in read(path).warnings] == [True]
    assert len(read(path, files={"quotes": False}).records) == 12


def test_a_first_row_that_is_taken_for_the_header_gets_a_warning(saved):
    found = read(saved("ham\thi\nspam\twin\nham\tbye\n"), fields={"label": "ham"})
    assert "files.columns" in found.warnings[0]


def test_a_nul_is_no_sign_of_another_encoding(saved, block_bytes):
    block_bytes(16)
    assert read(saved("x,label\nab\0c,a\n" + "1,a\n" * 9 + "2,é\n")).records[-1]["label"] == "é"


def test_bare_quotes_in_text_are_kept(saved):
    found = read(saved('label\ttext\nham\t"Hi" she said\n'))
    assert found.records[0]["text"] == '"Hi" she said'


def test_a_code_page_is_found_however_late(saved, block_bytes):
    block_bytes(64)
    found = read(saved(("x,label\n" + "1,a\n" * 100 + "2,größe\n").encode("cp1252")))
    assert found.records[-1]["label"] == "größe"
    assert "files.encoding" in found.warnings[0]


def test_a_wrong_encoding_is_named(saved):
    with pytest.raises(UserError, match="is not in utf-16"):
        read(saved("x,label\n1,a\n"), files={"encoding": "utf-16"})


def test_undecodable_bytes_reject_only_their_row(saved):
    found = read(saved(b"x,label\n1,a\n2\xff,b\n3,c\n"), files={"encoding": "utf-8"})
    assert list(found.errors) == ["a.csv line 3"]
    assert [record["x"] for record in found.records] == [1, 3]


@pytest.mark.parametrize("huge", ["y" * 5000, '"' + "y\n" * 300 + '"'], ids=["line", "lines"])
def test_a_record_past_the_limit_stops_nothing(saved, block_bytes, monkeypatch, huge):
    monkeypatch.setattr(limits, "RECORD_BYTES", 500)
    block_bytes(256)
    found = read(saved(f"x,note,label\n1,n,a\n2,{huge},b\n3,n,c\n"))
    assert "a.csv line 3" in found.errors
    assert [record["x"] for record in found.records] == [1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1;2\n", "no label column 'label'; its columns are 'a', 'b'; .*--label"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "starts with values .*files.columns"),
        ("x,label,label\n1,a,a\n", "two columns called 'label'"),
        ("label" + ",x" * 5000 + "\n", "over 4096 columns"),
        ("", "is empty"),
        ("\n \n", "is empty"),
    ],
    ids=range(6),
)
def test_an_unusable_header_is_explained(saved, content, message):
    with pytest.raises(UserError, match=message):
        read(saved(content))


@pytest.mark.parametrize("header", ["", "X\tLabel\n"])
def test_columns_can_be_named(saved, header):
    found = read(saved(f"{header}1\ta, b\n2\tc\n"), files={"columns": "x,label"})
    assert found.records == [{"x": 1, "label": "a, b"}, {"x": 2, "label": "c"}]


def test_the_header_line_and_the_separator_can_be_given(saved):
    found = read(
        saved("label x\nx  label\n1   a\n"), files={"header_line": 2, "separator": "space"}
    )
    assert found.records == [{"x": 1, "label": "a"}]


def test_names_follow_the_settings_the_model_and_earlier_files(saved):
    first = saved("ID,Unit Price,SIZE,Class\n7,1,2,a\n")
    second = saved("class,size,unit_price \nb,4,3\n", "b.csv")
    found = read(first, second, fields={"label": "class"}, known=["Size"])
    assert found.records == [
        {"id": "7", "Unit Price": 1, "Size": 2, "class": "a"},
        {"Unit Price": 3, "Size": 4, "class": "b"},
    ]


def test_columns_that_differ_only_in_case_or_not_at_all_stay_apart(saved):
    found = read(saved("a,A,a,Label,label\n1,2,3,4,x\n"))
    assert found.records == [{"a": 1, "A": 2, "a.1": 3, "Label": 4, "label": "x"}]


def test_expected_columns_that_are_absent_get_a_warning(saved):
    path = saved("x,refund,label\n1,2,a\n")
    assert read(path).warnings == []
    assert "'refnd', though the settings" in read(path, fields={"ignore": "refnd"}).warnings[0]
    assert "'y', which the model uses" in read(path, known=["x", "y"]).warnings[0]


def test_chunks_stay_small_behind_a_quote_that_never_closes(saved, monkeypatch):
    monkeypatch.setattr(csv_reader, "CHUNK_CELLS", 16)
    path = saved('x,label\n"' + "1,a\n" * 20)
    assert [len(chunk) for chunk in FileStream([path], Config(), warn=lambda _: None)] == [4] * 5


@pytest.mark.parametrize("unit", ["", "-", "yes/no"])
def test_rows_of_units_and_totals_get_a_warning(saved, unit):
    units, totals = read(saved(f"name,x,label\n,kg,{unit}\ntotal,1,0\nb,2,1\nTotal,3,1\n")).warnings
    assert "if units" in units
    assert "line 5 looks like totals" in totals
