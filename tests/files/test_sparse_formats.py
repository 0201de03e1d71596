import gzip
import json
import re

import numpy as np
import pytest

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.files.arff_header import QUOTED, unquoted
from streamclf.files.implied_settings import config_for
from tests.files.support import read

HEADER = """% made up
@RELATION 'a demo'

@attribute x numeric
@attribute 'noise level' REAL
@attribute kind {plain, 'it\\'s, odd', other}
@attribute member {no,yes}
@attribute class {ok,fraud}

@data
"""
RECORDS = [
    {"x": 1.5, "noise level": 0, "kind": "it's, odd", "member": "no", "label": "fraud"},
    {"x": 0, "kind": "plain", "member": "yes", "label": "ok"},
]


def present(records):
    return [{name: value for name, value in r.items() if value != ""} for r in records]


def wide_rows(rng, count):
    """Give labels, and 20 of 50,000 features. Some that each class favours are among them."""
    for label in rng.integers(2, size=count).tolist():
        own = 40_000 + 100 * label + rng.choice(40, 5, replace=False)
        yield label, sorted({*own.tolist(), *rng.integers(1, 50_000, 15).tolist()})


@pytest.mark.parametrize(
    "rows",
    [
        "1.5, 0, 'it\\'s, odd', no, fraud,\n% note\n0,?,plain,yes,ok, {2}\n",
        "{0 1.5, 2 'it\\'s, odd', 4 fraud}\n% note\n{1 ?,3 yes}, {2}\n",
    ],
    ids=["dense", "sparse"],
)
def test_arff_is_read_with_its_class_as_the_label(saved, rows):
    found = read(saved(gzip.compress((HEADER + rows).replace("\n", "\r\n").encode()), "a.gz"))
    assert present(found.records) == RECORDS
    assert (found.places, found.warnings) == (["a.gz line 11", "a.gz line 13"], [])


@pytest.mark.parametrize("row", ["1,2,plain,no,ok\n", "{0 1}\n"])
def test_another_attribute_can_be_the_label(saved, row):
    path = saved(HEADER + row)
    assert read(path, fields={"label": "kind"}).records[0]["class"] == "ok"
    with pytest.raises(UserError, match="no label column 'other'"):
        read(path, fields={"label": "other"})


def test_bad_arff_is_named(saved):
    assert list(read(saved(HEADER + "{9 1}\n{0 a}\n{0 1\n{}\n")).errors.values()) == [
        "has the index 9, for 5 attributes",
        "has a value that 'x' does not allow",
        "is not a list of indexes and values in braces",
    ]
    with pytest.raises(UserError, match="no @data line"):
        read(saved(HEADER.removesuffix("@data\n")))


def test_narrow_libsvm_is_a_table_with_its_zeros(saved):
    found = read(saved("# note\n+1 qid:4 1:0.5 3:-2e1 # a\n-1\n1 2:x\n2:7\n"))
    assert found.records == [
        {"1": 0.5, "2": 0, "3": -20, "label": "+1"},
        {"1": 0, "2": 0, "3": 0, "label": "-1"},
        {"1": 0, "2": 7, "3": 0},
    ]
    assert found.errors == {"a.csv line 4": "is not a label and pairs of index:value"}


def test_wide_data_keeps_columns_for_its_common_measurements(saved):
    path = saved("".join(f"1 1:{n}.5 2:{n % 3 + 1} {n + 900}:-1\n" for n in range(20)))
    assert read(path).records[1] == {"1": 1.5, "_sparse": "2:2 901:-1", "label": "1"}


def slow_libsvm(line, columns, ignored):
    """Give a line's record, or None if it is malformed."""
    items = line.partition("#")[0].split()
    record = {"label": items.pop(0)} if ":" not in items[0] else {}
    record, others = record | dict.fromkeys(columns, 0), []
    for item in items[1:] if items and items[0].startswith("qid:") else items:
        if not re.fullmatch(r"\d+:([-+]?(\d+\.?\d*|\.\d+)(e-?\d+)?|nan)", item, re.I):
            return None
        index, value = item.split(":")
        if index in columns and index != ignored:
            record[index] = "" if value == "NaN" else float(value)
        elif index != ignored and abs(float(value)) > 0:
            others.append(item)
    return record | ({"_sparse": " ".join(others)} if others else {})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_libsvm_lines_match_a_slow_reading(saved, rng, end):
    values = ["1", "0", "-0.25", "+3.", ".5", "1E-3", "007", "0.123456789012", "NaN"] * 9
    values += ["", "x", "1:2", "1e", "--1"]
    lines, columns = ["1 1:1"], ["1", "2", "3", "7", "40"]
    for _ in range(400):
        indexes = rng.choice([*columns, "4", "8", "9" * 25], rng.integers(1, 7))
        items = [rng.choice(["+1", "spam", ""]), rng.choice(["", "", "qid:3"])]
        items += [f"{index}:{rng.choice(values)}" for index in indexes]
        lines.append(rng.choice([" ", "\t", "  "]).join(items) + rng.choice(["", " ", "#a 1:5"]))
    path = saved("".join(line + end + end * (len(line) % 2) for line in lines))
    found = read(path, fields={"ignore": ["8"]}, known=[*columns, "_sparse"])
    expected = [slow_libsvm(line, columns, "8") for line in lines]
    numbers = np.cumsum([1, *(1 + len(line) % 2 for line in lines)])
    assert found.records == list(filter(None, expected))
    bad = [at for at, record in enumerate(expected) if record is None]
    assert bad
    assert list(found.errors) == [f"a.csv line {numbers[at]}" for at in bad]


def test_a_trained_model_or_an_earlier_file_decides_the_columns(saved):
    narrow, wide = saved("1 1:0.5\n", "narrow"), saved("1 9000:1\n", "wide")
    assert read(narrow, known=["_sparse"]).records == [{"_sparse": "1:0.5", "label": "1"}]
    assert read(wide, narrow).records[1] == {"_sparse": "1:0.5", "label": "1"}


@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
def test_fifty_thousand_features_are_learned(saved, command, rng, model, tmp_path):
    lines = [f"{y} " + " ".join(f"{at}:0.3" for at in row) for y, row in wide_rows(rng, 400)]
    command("train", saved("\n".join(lines[:300])), "--model", model, "--save", tmp_path / "m")
    out = command("predict", tmp_path / "m", saved("\n".join(lines[300:])), "--explain").out
    answers = list(map(json.loads, out.splitlines()))
    assert (
        sum(a["prediction"] == line[0] for a, line in zip(answers, lines[300:], strict=True)) > 94
    )
    assert model == "knn" or '"40' in json.dumps(answers[0]["explain"]["words"])


ARFF_ENTRY = rf"""\s*+(\d++)\s++({QUOTED}|[^\s,{{}}]++)\s*+,?+"""


def slow_arff(line):
    """Give a line's record, or None if it is bad. Attributes 0 and 1 have no columns."""
    row = re.fullmatch(rf"\{{((?:{ARFF_ENTRY})*+)\s*+\}}[\s,]*+(?:\{{.*\}})?\s*+(?:%.*)?", line)
    record, pairs = {"x": 0, "on": "no", "label": "a"}, []
    for index, written in re.findall(ARFF_ENTRY, row[1]) if row else [("9", "")]:
        name = dict(enumerate(["w", "seen_it", "x", "on", "note", "label"])).get(int(index))
        value = "" if written == "?" else unquoted(written)
        allowed = {"seen_it": "no|yes", "on": "no|yes", "note": ".*", "label": ".*"}
        if not name or not re.fullmatch(allowed.get(name, r"-?[\d.e]+") + "|", value):
            return None
        if name in ("w", "seen_it") and value not in ("", "0", "no"):
            pairs.append(f"{name}:{value.replace('yes', '1')}")
        elif name not in ("w", "seen_it"):
            record[name] = float(value) if name == "x" and value else value
    return {k: v for k, v in (record | {"_sparse": " ".join(pairs)}).items() if v != ""}


def test_sparse_arff_rows_match_a_slow_reading(saved, rng):
    kinds = ["w real", "'seen it' {no,yes}", "x real", "on {no,yes}", "note string", "label {a,b}"]
    numbers, flags = ["0", "2.5", "-1e3", "'7'", "?"], ["no", "yes", '"yes"', "?"]
    notes = ["'it\\'s, {so}\\n%'", '"q"', "'open", "?", "'?'", "é"]
    lines = ["{0 3}"]
    for _ in range(400):
        values = enumerate([numbers, flags, numbers, flags, notes, ["a", "b"]])
        items = [f"{at} {rng.choice(own)}" for at, own in values if rng.random() < 0.5]
        items += rng.choice(
            ["6 1", "2", "2 x", "3 0", "{", "x 1"], int(rng.random() < 0.2)
        ).tolist()
        ending = rng.choice(["}", " }", "}", "}, {0.5}", "} % }", "", "} x"])
        lines.append("{" + rng.choice([",", " , ", "\t"]).join(items) + ending)
    header = "".join(f"@attribute {kind}\n" for kind in kinds) + "@data\n"
    found = read(saved(header + "\n".join(lines)), known=["x", "on", "_sparse"])
    expected = list(map(slow_arff, lines))
    assert found.records == list(filter(None, expected))
    bad = [f"a.csv line {at + 8}" for at, record in enumerate(expected) if record is None]
    assert sorted(found.errors) == sorted(bad) != []


def test_wide_arff_costs_only_its_values(saved):
    header = "".join(f"@attribute w{n} {'{0,1}' if n % 2 else 'real'}\n" for n in range(50_000))
    path = saved(
        f"@relation r\n{header}@attribute kind {{a,b}}\n@data\n{{7 1,50000 b}}\n{{8 2}}\n{{}}"
    )
    assert read(path).records == [
        {"_sparse": "w7:1", "label": "b"},
        {"_sparse": "w8:2", "label": "a"},
        {"label": "a"},
    ]


def test_nominal_codes_are_categories_for_a_new_model(saved):
    path = saved("@relation r\n@attribute day {1,2,3}\n@attribute y {1,2,3}\n@data\n1,2\n")
    assert config_for([str(path)], Config()).fields.categorical == ("day",)
