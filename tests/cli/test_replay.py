"""`streamclf replay`."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import HEADER, parsed, rows

COMMAND = [sys.executable, "-m", "streamclf"]


def test_replay_writes_predictions_and_metrics(run, tmp_path):
    final = json.loads(run("replay a.csv --json --out out --set metrics.every=128").out)
    out = (tmp_path / "out").read_text()
    assert [record["id"] for record in parsed(out, "prediction")] == [str(n) for n in range(1, 301)]
    assert [record["events"] for record in parsed(out, "metrics")] == [128, 256, 300]
    assert parsed(out, "metrics")[-1] == final
    assert final["accuracy"] > 0.85


def test_the_summary_shows_baselines_and_keeps_labels_as_text(run, saved):
    saved("x,label\n" + "1,[red]\x1b[2Jz\n2,b\n" * 20)
    out = run("replay a.csv").out
    assert "always the commonest class" in out
    assert r"[red]\x1b[2Jz" in out
    assert "\x1b" not in out


def test_a_bad_record_is_reported_and_changes_nothing(run, saved):
    lines = rows(300)
    saved("".join([HEADER, *lines[:9], "ragged\n", "1e99,0,red,a\n", *lines[9:]]), "b.csv")
    clean, dirty = run("replay a.csv --out -"), run("replay b.csv --out -")
    assert "b.csv line 11 is rejected: has 1 value" in dirty.err
    assert "b.csv line 12 is rejected: 'x' is beyond" in dirty.err
    assert parsed(dirty.out, "metrics")[-1]["rejected"] == 2
    assert [r["proba"] for r in parsed(dirty.out, "prediction")] == [
        r["proba"] for r in parsed(clean.out, "prediction")
    ]


def test_delayed_labels_are_all_scored(run):
    metrics = json.loads(run("replay a.csv --delay 50 --json").out)
    assert (metrics["events"], metrics["scored"], metrics["rejected"]) == (300, 300, 0)
    assert metrics["abstained"] > 50


def test_saving_midway_changes_no_prediction(run, saved):
    saved(HEADER + "".join(rows(100, seed=1)), "b.csv")
    whole = parsed(run("replay a.csv b.csv --out -").out, "prediction")
    run("replay a.csv --save m")
    fresh = json.loads(run("replay b.csv --load m --fresh-scores --json").out)
    rest = run("replay b.csv --load m --save m --out -").out
    assert [r["proba"] for r in parsed(rest, "prediction")] == [r["proba"] for r in whole[300:]]
    assert (parsed(rest, "metrics")[-1]["events"], fresh["events"]) == (400, 100)


def test_a_report_changes_no_result(run, tmp_path):
    assert run("replay a.csv --out - --report r.html").out == run("replay a.csv --out -").out
    assert "<html" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_standard_input_is_answered_row_by_row_with_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    command = [*COMMAND, "replay", "-", "--model", "nb", "--out", "-", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(
        command, **pipes, text=True, env=os.environ | {"TERM": "xterm"}
    ) as replay:
        os.close(terminal)
        for number, line in enumerate([HEADER + "1,2,red,a\n", "3,4,red,b\n"], 1):
            print(line, end="", file=replay.stdin, flush=True)
            assert json.loads(replay.stdout.readline())["id"] == str(number)
        replay.stdin.close()
        shown = b""
        while b"2 records" not in shown:
            shown += os.read(screen, 1 << 16)
        assert json.loads(replay.stdout.read())["events"] == 2
    os.close(screen)
    assert replay.returncode == 0


@pytest.mark.usefixtures("table")
def test_a_terminated_run_leaves_no_draft(saved, tmp_path):
    saved("before", "out")
    command = [*COMMAND, "replay", "-", "--model", "nb", "--out", "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as replay:
        replay.stdin.write(b"x,label\n1,a\nragged\n")
        replay.stdin.flush()
        assert b"line 3" in replay.stderr.readline()
        replay.terminate()
        assert replay.wait() == 143
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "out"]
    assert (tmp_path / "out").read_text() == "before"


def test_the_example_settings_read_their_table(run, saved):
    example = Path(__file__).parents[2] / "config" / "replay.toml"
    header = "Orders\n\nOrder;Day;Postcode;Total;Comment;Returned;Refund\n"
    orders = "1;01/02/2024;1000;1.234;pośpiech;tak;5\n2;02/02/2024;2000;7,5;ok;żaden\n"
    saved((header + orders).encode("cp1250"))
    out, err = run(f"replay a.csv --json -c {example}")
    assert (list(json.loads(out)["classes"]), err) == (["tak", "żaden"], "")
