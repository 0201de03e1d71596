"""What a user can see of saved state, and how that is compared with what a release saw.

Nothing in this folder may import more of streamclf than its front door and its command.
"""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from streamclf.cli.main import main

FORMATS = FORMAT_1, FORMAT_2 = [Path(__file__).parents[1] / "data" / f"format-{n}" for n in (1, 2)]

COUNTS = ("events", "scored", "learned", "rejected", "duplicates", "reused_ids", "corrections")
LABEL_COUNTS = ("waiting", "early", "expired", "unmatched", "repeated", "defaulted")
SCORES = ("abstained", "accuracy", "log_loss", "roc_auc", "baselines", "classes", "confusion")


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def command(*arguments):
    """Run a command in this process, and return what it printed."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")) as out:
        status = main([str(argument) for argument in arguments])
    assert status == 0
    return out.buffer.getvalue().decode()


class ModelFile:
    """A model file, as the commands show it. They write only in the folder `scratch`."""

    def __init__(self, path, scratch):
        self.path, self._scratch = path, scratch

    def inspect(self):
        return json.loads(command("inspect", self.path, "--json"))

    def predict(self, events):
        lines = command("predict", self.path, self._file(events)).splitlines()
        return [json.loads(line) for line in lines]

    def replay(self, records, *options):
        """The predictions, and the final metrics."""
        out = self._scratch / "out.jsonl"
        command("replay", self._file(records), "--load", self.path, "--out", out, *options)
        written = [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]
        return [record for record in written if record["type"] == "prediction"], written[-1]

    def after(self, records, *options):
        """The file that this version saves once it has replayed the records."""
        path = self._scratch / "after.model"
        self.replay(records, "--save", path, *options)
        return ModelFile(path, self._scratch)

    def _file(self, records):
        path = self._scratch / "in.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path


def class_counts(description):
    return {name: row["examples"] for name, row in description["classes"].items()}


def counts(metrics):
    """The part of a metrics record that does not depend on any prediction."""
    return {key: metrics[key] for key in COUNTS} | {
        "labels": {key: metrics["labels"][key] for key in LABEL_COUNTS},
        "classes": {name: row["learned"] for name, row in metrics["classes"].items()},
    }


def scores(metrics):
    return {key: metrics[key] for key in SCORES if key in metrics}


def assert_holds(found, expected, where="the record"):
    """Every expected value is there: whole numbers exactly, and fractions but for rounding.

    A later version may add keys.
    """
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} has no {key}"
            assert_holds(found[key], value, f"{where}[{key}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-5), where
    else:
        assert found == expected, where


def assert_answers_agree(found, expected, model):
    """Compare two lists of probabilities by class.

    The textbook models have one right answer. `auto` may come to answer better.
    """
    assert [set(proba) for proba in found] == [set(proba) for proba in expected]
    pairs = list(zip(found, expected, strict=True))
    gaps = [max(abs(now[name] - then[name]) for name in then) for now, then in pairs]
    if model == "auto":
        changed = sum(max(now, key=now.get) != max(then, key=then.get) for now, then in pairs)
        assert changed <= len(pairs) // 10
        assert sum(gaps) / len(gaps) < 0.05
    else:
        assert max(gaps) < 1e-3


def probabilities(predictions):
    return [prediction["proba"] for prediction in predictions]
