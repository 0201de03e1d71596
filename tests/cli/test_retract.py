import json

import pytest

from scripts.traces import plain_bytes

ROWS = [
    f"{n},{n % 4},{'ab'[n % 2]},{['Ann', 'Eve'][n > 49]},{4000 + n % 5},2025-03-01T10:{n:02}"
    for n in range(60)
]
SETTINGS = ["--model=nb", "--ignore=author", "--set=fields.labeller=by", "--set=fields.time=at"]


@pytest.fixture(params=["train", "replay"])
def model(request, command, saved, tmp_path):
    table = saved("\n".join(["id,x,label,by,author,at", *ROWS]))
    command(request.param, table, "--save", tmp_path / "model", *SETTINGS)
    return tmp_path / "model"


def examples(command, model):
    return json.loads(command("inspect", model, "--json").out)["examples"]


def test_undo_changes_the_file_unless_it_is_a_dry_run(command, model):
    before = model.read_bytes()
    assert command("undo", model, "--by", "Eve", "--dry-run").err.startswith("would take back 10")
    assert model.read_bytes() == before
    assert json.loads(command("undo", model, "--by", "Eve").out)["labels"] == 10
    command("undo", model, "--since", "2025-03-01 11:40+01:00", "--until", "2025-03-01T10:44Z")
    command("undo", model, "--event", 1, "--event", 2)
    assert examples(command, model) == 60 - 10 - 5 - 2


def test_erase_finds_fields_that_are_no_features(command, model):
    assert (
        command("erase", model, "--where", "author=4001").err == "erased 12 events and 12 labels\n"
    )
    command("erase", model, "--where", "by=Eve")
    assert examples(command, model) == 40
    assert b"Eve" not in plain_bytes(model.read_bytes())


def test_a_delayed_label_keeps_its_labeller(command, saved):
    table = saved("\n".join(["id,x,label,by,author,at", *ROWS, "99,1,a,,1,2025-03-02"]))
    metrics = json.loads(command("replay", table, "--delay", 5, "--json", *SETTINGS).out)
    assert {name: n["labels"] for name, n in metrics["labellers"].items()} == {"Ann": 50, "Eve": 10}
    assert metrics["learned"] == 61


def test_mistakes_are_named(command, tmp_path):
    assert "FIELD=VALUE" in command("erase", "m", "--where", "author", status=2).err
    assert "one value" in command("erase", "m", "--where", "a=1", "--where", "a=2", status=1).err
    assert "No such file" in command("undo", tmp_path / "m", "--since", "1h", status=1).err
    assert not list(tmp_path.iterdir())
