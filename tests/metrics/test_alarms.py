"""A broken field raises an alarm that names it, with no labels; a sound stream raises none."""

import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.records.decode import from_objects
from tests.support import engine_with

COUNTRIES = ["DE", "FR", "US", "GB", "ES"]


def payments(rng, count, labelled=False):
    frauds = rng.random(count) < 0.05
    columns = {
        "amount": rng.lognormal(3 + 2 * frauds, 1).round(2),
        "celsius": rng.normal(20, 3, count),
        "risk": rng.normal(3 * frauds),
        "country": rng.choice(COUNTRIES, count),
        "shop": np.char.add("s", rng.zipf(1.3, count).astype(str)),
        "session": np.char.add("x", rng.integers(1 << 40, size=count).astype(str)),
        "coupon": np.where(rng.random(count) < 0.4, "yes", ""),
        "label": np.where(frauds, "fraud", "ok") if labelled else np.full(count, ""),
    }
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def alarms_after(engine, rows):
    engine.process(from_objects(rows))
    return {(alarm["field"], alarm["change"]) for alarm in engine.metrics()["alarms"]}


@pytest.fixture
def taught(rng):
    engine = engine_with({"verdicts.positive": "fraud"})
    assert alarms_after(engine, payments(rng, 4000, labelled=True)) == set()
    return engine


@pytest.mark.parametrize(
    ("field", "broken", "change"),
    [
        ("amount", lambda value: value * 100, "scale"),
        ("amount", lambda value: value / 10, "scale"),
        ("celsius", lambda value: value * 1.8 + 32, "scale"),
        ("amount", lambda value: -value, "sign"),
        ("amount", lambda value: 0, "stuck"),
        ("amount", lambda value: None, "missing"),
        ("coupon", lambda value: None, "missing"),
        ("amount", lambda value: f"{value} EUR", "kind"),
        ("country", lambda value: "unknown", "stuck"),
        ("country", COUNTRIES.index, "kind"),
        ("country", lambda value: value + "X", "new_categories"),
        ("shop", lambda value: "new-" + value, "new_categories"),
    ],
)
def test_a_broken_field_is_named_until_it_is_mended(taught, rng, field, broken, change):
    rows = [row | {field: broken(row[field])} for row in payments(rng, 2100)]
    assert alarms_after(taught, rows) - {(None, "predictions")} == {(field, change)}
    assert any(f"'{field}'" in warning for warning in taught.metrics()["warnings"])
    assert alarms_after(taught, payments(rng, 1100)) == set()


def test_a_shift_in_the_share_flagged_is_an_alarm(taught, rng):
    rows = [row | {"risk": 3.5} if n % 5 == 0 else row for n, row in enumerate(payments(rng, 2100))]
    assert alarms_after(taught, rows) == {(None, "predictions")}


def test_a_slow_drift_and_a_new_month_raise_none(taught, rng):
    for step in range(40):
        drifted = {"month": f"m{step // 10}", "counter": 0}
        rows = [
            row | drifted | {"celsius": row["celsius"] * 1.03**step, "counter": 1000 * step + n}
            for n, row in enumerate(payments(rng, 1000, labelled=True))
        ]
        assert alarms_after(taught, rows) == set()


def test_an_alarm_ends_once_the_model_has_learned_the_change(taught, rng):
    rows = [row | {"celsius": 5 * row["celsius"]} for row in payments(rng, 5000, labelled=True)]
    found = [("celsius", "scale") in alarms_after(taught, rows) for _ in range(12)]
    assert found == [True] * 10 + [False] * 2


def test_a_model_that_is_opened_afresh_knows_what_is_usual(taught, rng):
    opened = Engine.restore(taught.snapshot(), taught.config, scores=False)
    rows = [row | {"country": None} for row in payments(rng, 2100)]
    for first in range(0, len(rows), 77):
        alarms_after(opened, rows[first : first + 77])
    assert alarms_after(taught, rows) == {("country", "missing")}
    assert opened.metrics()["alarms"] == taught.metrics()["alarms"]
