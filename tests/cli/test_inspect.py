"""`streamclf inspect`."""

import json

import pytest

from streamclf.cli.main import main
from tests.support import engine_with, feed


@pytest.fixture(params=["nb", "knn", "auto"])
def model(request, tmp_path):
    engine = engine_with(model=request.param)
    note = "a note of more than six words"
    labels = ["\x1b[31m[bold]red", "blue", "blue", "blue"] * 10
    feed(engine, [{"size": len(y), "shade": y[-1], "note": note, "label": y} for y in labels])
    engine.snapshot().save(tmp_path / "m")
    return str(tmp_path / "m")


def test_json_has_the_classes_and_each_fields_kind(model, capsys):
    assert main(["inspect", model, "--json"]) == 0
    described = json.loads(capsys.readouterr().out)
    assert described["classes"]["blue"] == {"examples": 30, "prior": 0.75}
    kinds = [(name, field["kind"]) for name, field in described["fields"].items()]
    assert kinds == [("size", "numeric"), ("shade", "categorical"), ("note", "text")]


def test_a_label_cannot_steer_the_terminal(model, capsys):
    assert main(["inspect", model]) == 0
    assert "\\x1b[31m[bold]red" in capsys.readouterr().out


def test_a_model_from_train_keeps_its_counts(run):
    run("train a.csv --save m")
    assert json.loads(run("inspect m --json").out)["examples"] == 300
