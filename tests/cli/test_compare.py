import json

import pytest


@pytest.fixture
def table(saved, rng):
    frauds = (rng.random(1500) < 0.3).tolist()
    rows = [
        f"{rng.normal(2 * y):.3f},{rng.normal():.3f},{'fraud' if y else 'ok'}\n" for y in frauds
    ]
    return saved("signal,noise,outcome\n" + "".join(rows))


@pytest.fixture
def compare(command, table, saved):
    def run(other, *options):
        base = saved('fields.label = "outcome"', "base.toml")
        shared = ["-c", base, "--model=nb", "--set=verdicts.positive=fraud", *options]
        return command("compare", table, "--against", saved(other, "other.toml"), *shared).out

    return run


def test_it_finds_that_a_field_matters(compare, command, table):
    found = json.loads(compare('fields.ignore = ["signal"]', "--json", "--delay=20"))
    assert {found[name]["better"] for name in ("accuracy", "log_loss", "average_precision")} == {
        "base"
    }
    alone = command("replay", table, "--model=nb", "--label=outcome", "--delay=20", "--json").out
    assert found["accuracy"]["base"] == json.loads(alone)["accuracy"]


def test_the_same_settings_differ_by_nothing(compare):
    found = json.loads(compare("", "--json"))["accuracy"]
    assert (found["difference"], found["interval"], found["better"]) == (0, [0, 0], None)


def test_the_other_file_overrules_the_options(compare):
    assert "95% interval" in compare('model = "knn"', "--set=nb.alpha=2")


def test_a_mistake_names_the_other_file(command, table, saved):
    other = saved("modle = 'nb'", "other.toml")
    assert "other.toml: unknown" in command("compare", table, "--against", other, status=1).err
