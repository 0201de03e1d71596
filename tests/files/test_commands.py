import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamclf.cli.main import main
from streamclf.files.stream import Stream
from streamclf.records.decode import from_json
from tests.support import engine_with, predictions

COMMAND = [sys.executable, "-m", "streamclf"]
HEADER = "x,y,colour,label\n"
UNUSABLE = {
    "cut.gz": b"\x1f\x8b\x08",
    "bad.csv": HEADER + "1\n",
    "header.csv": HEADER,
    "unlabelled.csv": "x,label\n1,\n",
    "other.csv": "p,q\n1,2\n",
}


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    kinds, colours = rng.integers(2, size=count), rng.choice(["red", "007", "NA"], count)
    return [
        f"{rng.normal(3 * kind)},{rng.normal():.3f},{colour},{'ab'[kind]}\n"
        for kind, colour in zip(kinds, colours, strict=True)
    ]


def parsed(text, kind):
    return [record for record in map(json.loads, text.splitlines()) if record["type"] == kind]


@pytest.fixture(autouse=True)
def table(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(HEADER + "".join(rows(300)))


@pytest.fixture
def run(capfd):
    """Run a command with naive Bayes; returns its standard output and standard error."""

    def command(line, status=0):
        model = [] if "--model" in line else ["--model", "nb"]
        code = main([*line.split(), *model])
        captured = capfd.readouterr()
        assert code == status, captured.err
        return captured

    return command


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


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("name", ["a.csv", "b.jsonl"])
def test_published_records_give_the_predictions_of_replay(run, saved, name, delay):
    events = [
        {"m": {"x": n % 5, "tags": ["u", f"t{n % 3}"]}, "label": [1, "1.0", 0, None, "?"][n % 5]}
        | ({"id": f"e{n}"} if n % 2 else {})
        for n in range(100)
    ]
    saved("".join(json.dumps(event) + "\n" for event in events), "b.jsonl")
    replayed = parsed(run(f"replay {name} --delay {delay} --out -").out, "prediction")
    engine, served = engine_with(), []
    for chunk in Stream([name], engine.config, delay=delay):
        values = [payload.value for payload in chunk.payloads(engine.config.fields)]
        served += predictions(engine.process(from_json(values)))
    assert served == replayed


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


def test_train_learns_every_row_of_a_sorted_file_and_predict_uses_it(run, saved):
    lines = sorted(rows(300), key=lambda line: line[-2])
    saved(f"id,{HEADER}" + "".join(f"same,{line}" for line in [*lines, lines[0]]), "sorted.csv")
    metrics = json.loads(run("train sorted.csv --save m --json").out)
    assert (metrics["learned"], metrics["duplicates"]) == (301, 0)
    assert metrics["baselines"]["no_change"] < 0.6
    saved("X ;Y\n-0,5;0\n3,5;0\n", "new.csv")
    answers = parsed(run("predict m new.csv --explain").out, "prediction")
    assert [answer["prediction"] for answer in answers] == ["a", "b"]
    assert all(answer["explain"] for answer in answers)
    assert json.loads(run("replay a.csv --load m --json").out)["events"] == 300


def test_mail_is_trained_and_predicted(run, saved):
    for label, body in (("spam", "claim your prize"), ("ham", "lunch at noon")):
        saved("".join(f"From a\nSubject: {n}\n\n{body}\n\n" for n in range(5)), f"{label}.mbox")
    run("train spam=spam.mbox ham=ham.mbox --save m")
    saved("Subject: hello\n\nyour prize", "new.eml")
    (answer,) = parsed(run("predict m new.eml").out, "prediction")
    assert (answer["id"], answer["prediction"]) == ("new.eml", "spam")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay a.csv --out a.csv", "would overwrite an input"),
        ("replay a.csv --report link", "would overwrite an input"),
        ("train a.csv --save ./a.csv", "would overwrite an input"),
        ("replay a.csv --load m --out m", "would overwrite an input"),
        ("replay a.csv --out o --save o", "both name"),
        ("replay a.csv --save nowhere/m", "no folder nowhere"),
        ("replay a.csv --out .", "is a folder"),
        ("replay missing.csv --save m --out o", "missing.csv"),
        ("replay a.csv --label kind --save m --out o", "'x', 'y', 'colour', 'label'"),
        ("replay a.csv cut.gz --save m --out o", "cut.gz cannot be read"),
        ("replay bad.csv --save m --out o", "every record was rejected"),
        ("replay header.csv --save m --out o", "no records"),
        ("train unlabelled.csv --save m", "no event has a label"),
        ("predict m other.csv", "none of the model's fields"),
    ],
)
def test_a_mistake_is_explained_and_harms_no_file(run, saved, tmp_path, line, message):
    run("replay a.csv --save m --out o")
    (tmp_path / "link").symlink_to("a.csv")
    for name, content in UNUSABLE.items():
        saved(content, name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = run(line, status=1)
    assert message in err.splitlines()[-1]
    assert not out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demo_beats_its_baselines_and_naive_bayes(run):
    auto, bayes = (json.loads(run(f"demo --json --model {m}").out) for m in ("auto", "nb"))
    assert auto["accuracy"] > bayes["accuracy"] > max(auto["baselines"].values())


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
