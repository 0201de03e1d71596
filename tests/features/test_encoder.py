"""These tests follow JSON to features: the types of values, ids, labels, and the limits."""

import json

import numpy as np
import pytest

from streamclf import limits
from streamclf.engine import Engine
from streamclf.records.decode import from_json
from tests.join.reference import cut
from tests.support import batch_of, engine_with, feed, predictions


def kinds(records, **settings):
    engine = engine_with(settings)
    feed(engine, [record | {"label": "a"} for record in records])
    return {name: field["kind"] for name, field in engine.describe()["fields"].items()}


def reason(record, **settings):
    outcomes = engine_with(settings).process(batch_of([record]))
    ((_, why),) = [rejection for outcome in outcomes for rejection in outcome.rejected]
    return why


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["N/A", 1.5, " 2.5 ", "", "?", None, "1e3"], "numeric"),
        (["New York", "Paris", "United Arab Emirates", "Oslo"], "categorical"),
        (["007", "0420", 10**18], "categorical"),
        (["2026-01-05", "Mon 5 Jan 2026 10:00"], "categorical"),
        (["are you coming", "ok", "see you there then"], "text"),
        (["are you coming over"] * 5 + [645, "12"], "text"),
        (["今日はいい天気ですね"], "text"),
        ([1, "many"], "mixed"),
    ],
)
def test_the_type_belongs_to_the_value(values, kind):
    assert kinds([{"f": value} for value in values]) == {"f": kind}


def test_declared_kinds_cover_nested_fields():
    record = {"zip": 1234, "note": "hi", "n": "007", "meta": {"a": 1}, "tags": ["x", "y"]}
    declared = {"fields.categorical": "zip", "fields.text": "note", "fields.numeric": "n"}
    assert kinds([record], **declared, **{"fields.ignore": "meta"}) == {
        "zip": "categorical",
        "note": "text",
        "n": "numeric",
        "tags[]": "text",
    }


def test_a_category_is_the_same_however_it_is_spelled():
    engine = engine_with({"fields.categorical": "code"})
    spellings = [(1.5, "Zürich"), ("1.50", " ZÜRICH\u00a0"), (" 1.5", "zu\u0308rich")]
    feed(engine, [{"code": code, "city": city, "label": "a"} for code, city in spellings])
    fields = engine.describe()["fields"]
    assert list(fields["code"]["classes"]["a"]["probabilities"]) == ["1.5"]
    assert list(fields["city"]["classes"]["a"]["probabilities"]) == ["Zürich"]


def test_labels_are_shown_as_first_spelled():
    engine = engine_with()
    labels = [
        1,
        1.0,
        "1",
        " 1.00",
        "Spam",
        "spam ",
        "ÉTÉ",
        "été",
        True,
        "TRUE",
        "01",
        "",
        None,
        "?",
    ]
    feed(engine, [{"x": 1, "label": label} for label in labels])
    counts = {name: row["learned"] for name, row in engine.metrics()["classes"].items()}
    assert counts == {"1": 4, "Spam": 2, "ÉTÉ": 2, "true": 2, "01": 1}


def test_ids_and_labels_come_back_as_they_went_in():
    ids = ['a"b\\c\nd', "é😀", 17, 17.25, -3, 2**63 + 1, "007"]
    answers = feed(engine_with(), [{"id": x, "n": 1, "label": f"<{x}>"} for x in ids])
    assert [answer["id"] for answer in answers] == list(map(str, ids))
    assert list(answers[2]["proba"]) == ['<a"b\\c\nd>', "<é😀>"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"", "empty"),
        (b"{'a': 1}", "not valid JSON"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"[1]", "not a JSON object"),
        (b"{}", "not a JSON object"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "nested more than"),
        (b'{"a":' + b"[" * 10_000 + b"]" * 10_000 + b"}", "nested more than"),
        (b'{"a":"' + b"x" * limits.RECORD_BYTES + b'"}', "larger than"),
        ({"a": list(range(limits.RECORD_FIELDS + 1))}, "fields"),
        ({"a" * 200: {"b" * 200: 1}}, "name is longer"),
        ({"a": 1e200}, "'a' is beyond"),
        (b'{"a": -1e300}', "'a' is beyond"),
        ({"a": 1, "id": "x" * 999}, "id is longer"),
        ({"a": 1, "label": "x" * 999}, "label is longer"),
        ({"a": 1, "label": ["x"]}, "single values"),
        ({"a": 1, "id": {"b": 1}}, "single values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_with_its_cause(record, cause):
    assert cause in reason(record)


def test_a_reason_never_quotes_a_value():
    assert "secret" not in reason({"n": "secret"}, **{"fields.numeric": "n"})


def test_mangled_records_are_answered_or_refused(rng):
    good = json.dumps({"id": 5, "a": {"b": [1.5, "x y z", None]}, "c": "é", "label": 1}).encode()
    payloads = []
    for _ in range(3000):
        mangled = bytearray(good)
        for at in rng.integers(len(good) - 3, size=rng.integers(1, 3)):
            mangled[at : at + rng.integers(2)] = rng.choice(list(b'{}[]",:0e-\\\xc3 '), 1).tolist()
        payloads.append(bytes(mangled))
    engine = engine_with()
    outcomes = engine.predict(from_json(payloads)) + engine.process(from_json(payloads))
    refused = sum(len(outcome.rejected) for outcome in outcomes)
    answered = sum(len(outcome.records()) for outcome in outcomes)
    assert min(refused, answered) > 300
    assert 0 <= 2 * len(payloads) - refused - answered < 300  # A few have become feedback.


@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
@pytest.mark.parametrize("junk", ["field", "category", "label"])
def test_endless_new_names_do_not_crowd_out_the_real_ones(rng, model, junk):
    def flood(n):
        return {
            "field": {**{f"f{n}.{k}": 1 for k in range(8)}, "label": ["up", "down"][n % 2]},
            "category": {f"c{k}": f"c{n}" for k in range(16)} | {"label": ["up", "down"][n % 2]},
            "label": {"x": 1, "label": f"junk{n}"},
        }[junk]

    engine = engine_with(model=model)
    feed(engine, map(flood, range(1500)))
    labels = rng.choice(["up", "down"], 300).tolist()
    real = [{"real": rng.normal(9 * (y == "up")), "kind": y[0], "label": y} for y in labels]
    for n, record in enumerate(real):
        feed(engine, [flood(-n - 1), record])

    answers = predictions(engine.predict(batch_of(real), live=True))
    assert np.mean([answer["prediction"] for answer in answers] == np.array(labels)) > 0.9
    assert len(engine.learner.classes.names) <= limits.CLASSES
    assert engine.learner.columns.sizes[0].live <= limits.FIELDS
    assert "real" in engine.describe()["fields"]


def test_labels_past_the_limit_are_refused_until_they_recur(rng):
    records = [
        {"x": n, "label": n} for n in [*range(2000), *rng.integers(1500, 2500, 600).tolist()]
    ]
    refusals = []
    for longest in (40, 9999):
        engine, rows, done = engine_with(), [], 0
        for part in cut(rng, records, longest):
            rows += [done + row for o in engine.process(batch_of(part)) for row, _ in o.rejected]
            engine, done = Engine.restore(engine.snapshot(), engine.config), done + len(part)
        refusals.append(rows)
    assert refusals[0] == refusals[1]
    assert refusals[0][: 2000 - limits.CLASSES] == list(range(limits.CLASSES, 2000))
    assert len(refusals[0]) < 2000 - limits.CLASSES + 50


def test_too_many_real_classes_are_refused():
    engine = engine_with()
    feed(engine, [{"x": 1, "label": n} for n in range(limits.CLASSES) for _ in range(3)])
    outcomes = engine.process(batch_of([{"x": 1, "label": "more"}, {"x": 1, "label": 3}]))
    assert [why for o in outcomes for _, why in o.rejected] == [
        "more than 512 classes; is the right field the label?"
    ]
    assert engine.metrics()["learned"] == 3 * limits.CLASSES + 1
