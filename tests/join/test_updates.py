"""A labelled record with a stored id is feedback, unless it rewrites the event."""

import json

import pytest

from tests.support import batch_of, engine_with, feed

ROW = {"id": "a", "amount": 12.5, "items": 3, "shop": "north", "status": "captured"}
POST = {"id": "a", "author": "ann", "text": "thanks for the lovely write up on bread"}
ENVELOPE = {"schema": {"type": "struct", "name": "orders", "version": 1, "optional": False}}


def outcome_of(first, second):
    engine = engine_with()
    feed(engine, [first, second | {"label": "bad"}])
    return {key: engine.metrics()[key] for key in ("events", "updates", "edits", "learned")}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ROW, ROW | {"status": "charged_back"}),
        (ROW, ROW | {"status": "refunded", "refund": 12.5, "closed_by": "bob"}),
        (ROW | {"updated": 1.77e9}, ROW | {"status": "closed", "updated": 1.78e9}),
        (ROW | {"refunded": 0}, ROW | {"refunded": 1, "status": "closed"}),
        (ROW, {"id": "a", "reviewer": "bob", "note": "looked wrong to me on several counts"}),
        (ENVELOPE | ROW, ENVELOPE | {"id": "a"}),
        (POST | {"state": "shown"}, POST | {"state": "removed"}),
    ],
)
def test_an_update_labels_the_event_as_first_seen(first, second):
    assert outcome_of(first, second) == {"events": 1, "updates": 1, "edits": 0, "learned": 1}


@pytest.mark.parametrize("fields", [POST, POST | ROW, {"id": "a", "text": POST["text"]}])
def test_an_edited_text_is_a_new_event(fields):
    edited = {"id": "a", "text": "buy cheap followers at our site right now"}
    expected = {"events": 2, "updates": 0, "edits": 1, "learned": 1}
    assert outcome_of(fields, fields | edited) == outcome_of(fields, edited) == expected


def test_an_id_that_is_used_again_for_other_measurements_is_a_new_event():
    assert outcome_of(ROW, ROW | {"amount": 99, "items": 1})["events"] == 2


def test_the_status_that_comes_with_a_label_is_not_learned(rng):
    engine, records = engine_with(), []
    for n, fraud in enumerate(rng.integers(0, 2, 400)):
        row = {"id": n, "x": rng.normal(), "shop": "a", "status": "captured"}
        records += [row, row | {"status": f"closed_{fraud}", "label": int(fraud)}]
    feed(engine, records)
    assert engine.metrics()["events"] == 400
    assert engine.metrics()["accuracy"] < 0.6


def statuses(engine, records):
    return [status for out in engine.process(batch_of(records)) for _, status in out.feedback()]


def test_each_label_has_a_status():
    engine = engine_with()
    labels = [{"id": id_, "label": label} for id_, label in ("ax", "ax", "ay", "bx")]
    found = statuses(engine, [ROW, *labels])
    assert found == ["learned", "repeated", "corrected", "waiting"]
    holding = engine_with({"labels.default": "y", "labels.after": 5})
    assert statuses(holding, [ROW, labels[0]]) == ["held"]


def test_train_learns_a_history_at_once_whatever_the_wait(command, saved, tmp_path):
    rows = [{"id": n, "t": 1_772_000_000 + 60 * n, "x": n % 5} for n in range(50)]
    rows = [row | {"label": "fraud"} if row["x"] == 0 else row for row in rows]
    rows.append({"id": 1, "label": "fraud"})
    history = saved("".join(json.dumps(row) + "\n" for row in rows), "history.jsonl")
    settings = ["--set=fields.time=t", "--set=labels.default=ok", "--set=labels.after=30d"]
    command("train", history, "--save", tmp_path / "m", *settings)
    classes = json.loads(command("inspect", tmp_path / "m", "--json").out)["classes"]
    assert {name: row["examples"] for name, row in classes.items()} == {"ok": 39, "fraud": 11}
