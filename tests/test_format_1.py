"""What the first release saved must open in every later one. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pytest

import streamclf
from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.persist.snapshot import Snapshot
from streamclf.runtime.local import recover
from tests.support import batch_of, configured, feed, predictions

FOLDER = Path(__file__).parent / "data" / "format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_whole(engine, expected):
    metrics = engine.metrics()
    assert {key: metrics[key] for key in expected["metrics"]} == expected["metrics"]
    answers = predictions(engine.predict(batch_of(EXPECTED["questions"])))
    for answer, proba in zip(answers, expected["proba"], strict=True):
        assert answer["proba"] == pytest.approx(proba, abs=1e-3)

    feed(engine, [EXPECTED["waiting"], {"id": EXPECTED["waiting"]["id"], "label": "0"}])
    after = engine.metrics()
    assert [after[key] - metrics[key] for key in ("events", "duplicates", "scored")] == [0, 1, 1]


@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
def test_a_model_file(model):
    path = FOLDER / f"{model}.model"
    assert_whole(Engine.restore(Snapshot.load(path), Config(), adopt=True), EXPECTED[model])
    assert set(streamclf.load(path).predict_proba_one({"size": 1})) == {"0", "1", "2"}


def test_the_snapshot_and_journal_of_a_killed_service(tmp_path):
    state = shutil.copytree(FOLDER / "service", tmp_path / "state")
    assert_whole(recover(configured({"state.dir": str(state)})), EXPECTED["service"])


def test_a_shards_lessons():
    engine = Engine(configured({"model": "nb", "kafka.shards": 2, "kafka.bootstrap_servers": "k"}))
    engine.replicate((FOLDER / "lessons").read_bytes())
    assert engine.metrics()["learned"] == EXPECTED["lessons"]
