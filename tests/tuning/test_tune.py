import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from tests.models.driver import blobs, mixed, rows_of

IRIS = Path(__file__).parent.parent / "data" / "textbook" / "iris.csv"


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def events(rng, tmp_path):
    records = [
        event | {"text": " ".join(event.get("text", [])), "kind": f'"class"\n{label}'}
        for event, label in mixed(rng, 400)
    ]
    return write(tmp_path / "events.jsonl", records)


@pytest.mark.parametrize("model", ["knn", "nb"])
def test_the_printed_settings_replay_to_the_printed_score(model, events, command, tmp_path):
    options = "--model", model, "--label", "kind", "--set", "fields.text=text"
    (tmp_path / "best.toml").write_text(command("tune", events, *options).out)
    found = json.loads(command("tune", events, *options, "--json").out)
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == found["config"]
    replayed = json.loads(command("replay", events, "-c", tmp_path / "best.toml", "--json").out)
    assert replayed["accuracy"] == pytest.approx(found["best"]["accuracy"])
    assert found["best"]["error"] == min(trial["error"] for trial in found["trials"])


def test_leaving_one_out_matches_scikit_learn_for_every_k(rng, command, tmp_path):
    table, labels = blobs(rng, 60, classes=2)
    records = [
        row | {"label": int(label)} for row, label in zip(rows_of(table), labels, strict=True)
    ]
    options = "--folds", 60, "--k", "1,3,7", "--metric", "manhattan", "--set", "knn.scale=none"
    found = json.loads(
        command("tune", write(tmp_path / "a.jsonl", records), *options, "--json").out
    )
    trials = [trial for trial in found["trials"] if trial["vote"] != "inverse_square"]
    assert len(trials) == 6
    for trial in trials:
        weights = "uniform" if trial["vote"] == "majority" else "distance"
        peer = KNeighborsClassifier(trial["k"], weights=weights, metric="manhattan")
        expected = cross_val_score(peer, table, labels, cv=LeaveOneOut()).mean()
        assert trial["accuracy"] == pytest.approx(expected)


def test_a_drifting_stream_gets_a_short_window(rng, command, tmp_path):
    values = rng.random(3000)
    labels = (values > 0.5) ^ (np.arange(3000) // 500 % 2)
    records = [{"x": x, "label": y} for x, y in zip(values.tolist(), labels.tolist(), strict=True)]
    printed = command("tune", write(tmp_path / "a.jsonl", records), "--metric", "euclidean").out
    assert tomllib.loads(printed)["knn"]["window"] == 100


def test_given_settings_are_held_and_kept(events, command):
    options = "--label", "kind", "--set", "knn.k=4", "--set", "knn.weights.size=3", "--rows", 100
    output = command("tune", events, *options, "--json")
    found = json.loads(output.out)
    assert {trial["k"] for trial in found["trials"]} == {4}
    assert found["config"]["knn"]["weights"] == {"size": 3}
    assert found["examples"] == 100
    assert "--rows" in output.err


def test_late_and_corrected_labels_count_as_they_end_up(command, tmp_path):
    records = [{"id": n, "x": n % 2 * 100 + n} for n in range(20)]
    records += [{"id": n, "label": "wrong" if n < 4 else n % 2} for n in range(20)]
    records += [{"id": n, "label": n % 2} for n in range(4)]
    found = json.loads(command("tune", write(tmp_path / "a.jsonl", records), "--json").out)
    assert found["best"]["resubstitution_confusion"]["0"] == {"0": 10, "1": 0, "wrong": 0}


def test_a_flood_of_field_names_leaves_the_real_field(rng, command, tmp_path):
    records = [
        {f"junk{n}.{m}": rng.random() for m in range(30)} | {"x": n % 2, "label": n % 2}
        for n in range(600)
    ]
    printed = command("tune", write(tmp_path / "a.jsonl", records), "--model", "nb", "--json").out
    assert json.loads(printed)["best"]["error"] < 0.01


def test_a_file_sorted_by_class_is_pointed_to_folds(command):
    assert "--folds" in command("tune", IRIS, "--label", "species").err


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["--model", "auto"], "--model knn"),
        (["--folds", 151], "lower --folds"),
        (["--k", "0"], "knn.k"),
        (["--k", "9", "--window", "5"], "raise --window"),
        (["--metric", "euclid"], "'euclidean'"),
        (["--model", "nb", "--k", "3"], "no effect on model nb"),
        (["--rows", 20], "two classes"),
    ],
)
def test_a_mistake_is_one_line_with_its_cure(options, cure, command):
    output = command("tune", IRIS, "--label", "species", *options, status=1)
    assert cure in output.err.splitlines()[-1]
    assert not output.out
