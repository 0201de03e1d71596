"""The small files at the top of the folder, which share one `expected.json`."""

import shutil
from collections import Counter

import pytest

import streamclf
from tests.upgrade.support import (
    FORMAT_1,
    ModelFile,
    assert_answers_agree,
    command,
    probabilities,
    read_json,
)

EXPECTED = read_json(FORMAT_1 / "expected.json")


def times_predicted(confusion):
    return sum(map(Counter, confusion.values()), Counter())


def assert_whole(model, expected, rescored=False):
    """A journal's corrections are `rescored` as it is replayed, which moves rows of `confusion`."""
    found = probabilities(model.predict(EXPECTED["questions"]))
    assert_answers_agree(found, expected["proba"], model.inspect()["model"])

    waiting = EXPECTED["waiting"]
    _, before = model.replay([waiting])
    now, then = {key: before[key] for key in expected["metrics"]}, dict(expected["metrics"])
    if rescored:
        assert times_predicted(now.pop("confusion")) == times_predicted(then.pop("confusion"))
    assert now == then
    _, after = model.replay([waiting, {"id": waiting["id"], "label": "0"}])
    assert [after[key] - before[key] for key in ("events", "scored", "learned")] == [0, 1, 1]


@pytest.mark.parametrize("name", ["nb", "knn", "auto"])
def test_a_model_file(name, tmp_path):
    path = FORMAT_1 / f"{name}.model"
    assert_whole(ModelFile(path, tmp_path), EXPECTED[name])
    assert set(streamclf.load(path).predict_proba_one({"size": 1})) == {"0", "1", "2"}


def test_the_snapshot_and_journal_of_a_killed_service(tmp_path):
    state = shutil.copytree(FORMAT_1 / "service", tmp_path / "state")
    command("export", tmp_path / "exported.model", f"--set=state.dir={state}")
    assert_whole(
        ModelFile(tmp_path / "exported.model", tmp_path), EXPECTED["service"], rescored=True
    )
