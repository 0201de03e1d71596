"""Where settings come from, and what a mistake in them says."""

import argparse
from pathlib import Path

import pytest

from scripts import settings_reference
from streamclf.cli.main import main
from streamclf.config.sources import from_command_line, keys

ROOT = Path(__file__).parents[2]


def read(config=None, **arguments):
    blank = {"set": [], "model": None, "label": None, "id": None, "ignore": []}
    return from_command_line(argparse.Namespace(config=config, **blank | arguments))


def test_the_command_line_overrules_the_environment_and_that_the_file(tmp_path, monkeypatch):
    file = tmp_path / "settings.toml"
    file.write_text('name = "a"\nmodel = "knn"\n[knn]\nk = 1\nwindow = 9\n[fields]\nignore = ["p"]')
    monkeypatch.setenv("STREAMCLF_NAME", "b")
    monkeypatch.setenv("STREAMCLF_KNN__K", "2")
    monkeypatch.setenv("STREAMCLF_PORT", "set by Kubernetes")
    config = read(file, set=["knn.k=3", 'fields.text=["a,b"]', "fields.mail=c, d"], ignore=["q"])
    assert (config.name, config.knn.k, config.knn.window) == ("b", 3, 9)
    assert config.fields.ignore + config.fields.text + config.fields.mail == (
        "p",
        "q",
        "a,b",
        *"cd",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set knn.windw=5", "unknown setting knn.windw; did you mean knn.window?"),
        ("--set kafak.shards=5", "did you mean kafka.shards?"),
        ("--set knn.k=5", "knn.k has no effect on model auto"),
        ("--model forest", "model: should be 'auto', 'nb' or 'knn'"),
        ("--set labels.default=ok", "labels.default and labels.after go together"),
        ("--set labels.patience=soon", "labels.patience: should be a number and a unit"),
        ("--label x --set fields.text=x", "'x' is given two roles"),
        ("--set model", "write --set model=VALUE"),
        ("-c nowhere.toml", "nowhere.toml: No such file"),
        ("--bogus", "see `streamclf demo --help`"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, capsys):
    assert main(["demo", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.toml")), ids=lambda path: path.name)
def test_each_example_is_valid(path):
    assert read(path).model_fields_set


def test_the_reference_of_settings_is_up_to_date():
    manual = settings_reference.PAGE.read_text(encoding="utf-8")
    assert manual == settings_reference.page(), "run scripts/settings_reference.py"
    assert [key for key in keys() if f"`{key}`" not in manual] == []
