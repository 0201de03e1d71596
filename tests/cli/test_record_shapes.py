"""Files of records in envelopes, with ids of several fields, and with feedback in its own shape."""

import json
from pathlib import Path

import pytest

from tests.cli.support import parsed
from tests.envelopes import WRAPPERS, change

EVENTS = [{"id": f"e{n}", "x": n % 2 + n % 7 / 5, "label": "ab"[n % 2]} for n in range(40)]


def write(name, records):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))


def replayed(run, arguments):
    err = run(f"replay {arguments} --out out.jsonl").err
    text = Path("out.jsonl").read_text()
    return parsed(text, "prediction"), parsed(text, "metrics")[-1], err


@pytest.mark.parametrize(("envelope", "wrap"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_file_in_envelopes_replays_as_its_records_do_or_the_setting_is_named(run, envelope, wrap):
    write("plain.jsonl", EVENTS)
    write("wrapped.jsonl", map(wrap, EVENTS))
    options = "--delay 3 --set results.keep=x"
    expected = replayed(run, f"plain.jsonl {options}")[:2]
    assert [p["fields"] for p in expected[0]] == [{"x": event["x"]} for event in EVENTS]
    found = replayed(run, f"wrapped.jsonl {options} --set records.envelope={envelope}")
    assert found[:2] == expected
    assert "envelope" not in found[2]
    assert f"set records.envelope to {envelope}" in run("replay wrapped.jsonl", status=1).err


def test_deletions_are_passed_over_and_a_model_keeps_its_envelope(run):
    write("cdc.jsonl", [*map(change, EVENTS), change(EVENTS[0], "d"), None])
    found, metrics, _ = replayed(run, "cdc.jsonl --set records.envelope=debezium --save m.model")
    assert (len(found), metrics["rejected"]) == (40, 0)
    answers = parsed(run("predict m.model cdc.jsonl").out, "prediction")
    assert [answer["id"] for answer in answers] == [event["id"] for event in EVENTS]


def test_a_comparison_reads_the_records_in_one_shape(run):
    write("cdc.jsonl", map(change, EVENTS))
    Path("base.toml").write_text('records.envelope = "debezium"')
    Path("other.toml").write_text("metrics.recent = 10")
    assert "envelope" not in run("compare cdc.jsonl --config base.toml --against other.toml").err


def test_tables_of_payments_and_chargebacks_join_on_two_columns(run):
    rows = [f"{shop},{n},{n % 5}\n" for n in range(10) for shop in ("007", "7")]
    Path("payments.csv").write_text("shop,order,x\n" + "".join(rows))
    Path("back.csv").write_text("case,merchant,ref\n1,007,3\n2,7,4\n3,8,4\n")
    settings = "--id shop,order --set labels.id=merchant,ref --set labels.value=fraud"
    found, metrics, err = replayed(run, f"payments.csv back.csv {settings} --save m.model")
    assert [prediction["id"] for prediction in found[:3]] == ["007|0", "7|0", "007|1"]
    assert (metrics["events"], metrics["learned"], metrics["labels"]["unmatched"]) == (20, 2, 1)
    assert "column" not in err
    described = json.loads(run("inspect m.model --json").out)
    assert list(described["fields"]) == ["x"]
