"""A new model is one file, here `majority.py`, and one line in `MODELS`."""

import json

import pytest

from streamclf.config.models import MODELS
from streamclf.errors import UserError
from tests.support import configured


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODELS, "majority", "tests.models.majority:Majority")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n1,b\n2,a\n3,a\n4,a\n")
    return tmp_path / "rows.csv"


def test_it_is_replayed_saved_loaded_and_asked(table, command, tmp_path):
    saved = tmp_path / "model"
    metrics = command("replay", table, "--model", "majority", "--save", saved, "--json").out
    assert json.loads(metrics)["events"] == 4
    answer = json.loads(command("predict", saved, table, "--explain").out.splitlines()[0])
    assert (answer["prediction"], answer["proba"]) == ("a", {"a": 0.75, "b": 0.25})
    assert answer["explain"] == {"examples": {"a": 3, "b": 1}}
    assert json.loads(command("inspect", saved, "--json").out)["model"] == "majority"


def test_it_is_offered_when_a_name_is_wrong():
    with pytest.raises(UserError, match="model: should be 'auto', 'nb', 'knn' or 'majority'"):
        configured(model="minority")


def test_it_refuses_another_models_settings():
    with pytest.raises(UserError, match=r"knn\.k has no effect on model majority; add --model knn"):
        configured({"knn.k": 3}, model="majority")


def test_tuning_it_names_the_models_that_can_be_tuned(table, command):
    error = command("tune", table, "--model", "majority", status=1).err
    assert "model majority has no settings to tune; use --model knn or --model nb" in error
