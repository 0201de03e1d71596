import numpy as np
import pytest

from scripts.traces import plain_bytes
from streamclf.errors import UserError
from streamclf.records.ids import key_of
from tests.engine.retraction.support import (
    beliefs,
    engine_after,
    erase,
    post,
    through_file,
    undo,
)
from tests.support import batch_of, feed, predictions

SECRET = "xyzzy plugh frobnitz quux zork grue"
MODELS = ["nb", "knn", "auto"]


def forum(size, author="mallory", others=("ann", "bob")):
    """Give posts, of which every tenth is by the `author`. Some are labelled late, some never."""
    rng, records = np.random.default_rng(2), []
    for number in range(size):
        event = post(rng, number, number % 2) | {"author": others[number % 3 % 2]}
        if number % 10 == 9:
            event |= {"id": f"private{number}", "author": author, "text": SECRET}
            event |= {"town": "Innsmouth", "hidden_field": 1}
        label = {"label": ["ham", "spam"][number % 2]}
        records += [[event | label], [event, {"id": event["id"]} | label], [event]][number % 3]
    return records


def of_others(records):
    return [record for record in records if not record["id"].startswith("private")]


def proba_of(engine, text):
    return predictions(engine.predict(batch_of([{"text": text}])))[0]["proba"]


@pytest.mark.parametrize("ignored", [[], ["author"]], ids=["a feature", "ignored"])
@pytest.mark.parametrize("model", MODELS)
def test_nothing_is_left_of_an_author(model, ignored):
    records, settings = forum(200), {"model": model, "fields.ignore": ignored}
    engine = engine_after(records, settings)
    unknown = "aa bb cc dd ee ff"
    assert proba_of(engine, SECRET) != proba_of(engine, unknown)
    traces = [b"private", b"Innsmouth", b"hidden_field", np.uint64(key_of("private9")).tobytes()]
    assert all(trace in plain_bytes(engine.snapshot().encode()) for trace in traces)

    counted = erase(engine, {"author": "mallory"}, dry_run=True)
    assert (counted["events"], counted["labels"]) == (20, 14)
    assert erase(engine, {"author": "mallory"}) == counted | {"dry_run": False}

    saved = plain_bytes(engine.snapshot().encode())
    assert not [trace for trace in [*traces, b"mallory"] if trace in saved]
    assert b"post198" in saved
    assert proba_of(engine, SECRET) == proba_of(engine, unknown)
    clean = engine_after(of_others(records), settings)
    assert engine.metrics()["labels"]["waiting"] == clean.metrics()["labels"]["waiting"]
    for ours, theirs in zip(beliefs(engine), beliefs(clean), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-9)
    assert beliefs(through_file(engine)) == beliefs(engine)


@pytest.mark.parametrize("role", ["ignore", "categorical", "text", None])
@pytest.mark.parametrize(
    ("sent", "others", "typed"),
    [
        (42, (41, 43), "42"),
        ("42", ("41", "420"), 42),
        (42.0, ("ann", "bob"), " 42"),
        ("007", (7, "07"), "007"),
        (2**60 + 1, (2**60, 2**60 + 2), str(2**60 + 1)),
        (True, (False, False), True),
        ("Zoë Ng", ("Zoe Ng", "Zoë"), "ZOË ng"),
        (
            "Sir John of the Long Name",
            ("Sir John of the Other Name", "x"),
            "Sir John of the Long Name",
        ),
        (42, ("one two three four five six",) * 2, "42"),
        (["a@b.c", "d@e.f"], (["d@e.f"], []), "a@b.c"),
    ],
)
def test_a_value_is_found_as_it_is_typed(role, sent, others, typed):
    engine = engine_after(forum(40, sent, others), {f"fields.{role}": ["author"]} if role else {})
    assert erase(engine, {"author": typed}, dry_run=True)["events"] == 4


def test_events_are_erased_by_id_and_by_several_fields():
    engine = engine_after([*forum(40), {"id": 7, "x": 1}, {"id": "unseen", "label": "ham"}])
    assert erase(engine, {"author": "mallory", "board": "nowhere"})["events"] == 0
    assert erase(engine, {"id": "post3"}, ids=[7.0, "unseen"])["events"] == 2
    assert erase(engine, {"author": "mallory", "town": "innsmouth"}, ids=["post4"])["events"] == 5
    assert b"unseen" not in plain_bytes(engine.snapshot().encode())


def test_an_erased_labeller_leaves_no_name_and_no_label():
    records = forum(60)
    labels = [{"id": f"post{n}", "label": "spam", "by": "eve@example.org"} for n in (0, 2, 8)]
    engine = engine_after([*records, *labels])
    assert erase(engine, {"by": "eve@example.org"})["labels"] == 3
    assert b"eve@" not in plain_bytes(engine.snapshot().encode())
    assert beliefs(engine) == beliefs(engine_after(records))


@pytest.mark.parametrize("model", ["knn", "auto"])
@pytest.mark.parametrize("ignored", [[], ["author"]], ids=["by value", "by the join's memory"])
def test_windows_lose_examples_that_have_left_the_log(model, ignored):
    engine = engine_after(forum(100), {"model": model, "fields.ignore": ignored})
    engine.log_keeper.close()
    engine = type(engine).restore(engine.snapshot(remembered=bool(ignored)), engine.config)
    feed(engine, [{"x": 0, "label": "ham"}])  # The checkpoint now has the examples too.
    probe = batch_of([{"text": SECRET, "town": "Innsmouth"}])

    def shown():
        return str(predictions(engine.predict(probe, explain=True))[0]["explain"]["neighbors"])

    assert "private" in shown()
    erase(engine, {"author": "mallory"})
    undo(engine, ids=[engine.records])
    assert "private" not in shown()
    assert "None" not in shown()
    saved = plain_bytes(engine.snapshot().encode())
    assert b"private" not in saved
    assert b"mallory" not in saved


@pytest.mark.parametrize(
    ("where", "complaint"),
    [({}, "say which"), ({"a": " "}, "empty"), ({"label": "x"}, "undo"), ({"id": 1, "a": 1}, "id")],
)
def test_a_request_that_makes_no_sense_is_refused(where, complaint):
    with pytest.raises(UserError, match=complaint):
        erase(engine_after([]), where)


def test_spellings_go_when_nothing_says_whose_they_are():
    posts = [r | {"label": f"topic{n % 9}"} for n, r in enumerate(forum(90)) if "text" in r]
    settings = {"model": "auto", "labels.history_mb": 0, "fields.ignore": ["author"]}
    engine = engine_after(posts, settings)
    engine = type(engine).restore(engine.snapshot(remembered=False), engine.config)
    feed(engine, [{"id": "new", "text": "a post by one who stays", "label": "topic1"}])

    def spellings():
        parts = engine.learner.model.state().walk()
        (kept,) = (part.arrays["spellings"] for part in parts if "spellings" in part.arrays)
        return np.count_nonzero(kept.any(axis=1))

    assert spellings() > 50
    erase(engine, {"author": "mallory"})
    assert spellings() == 1


@pytest.mark.parametrize(
    ("where", "erased"),
    [
        ({"author": "Mallory"}, slice(0, None, 5)),
        ({"author": "mallory", "age": 0}, slice(0, None, 15)),
        ({"forum": "b"}, slice(1, None, 2)),
        ({"forum": "a", "author": "mallory"}, slice(0, None, 10)),
    ],
)
def test_vectors_are_found_by_a_field_when_nothing_else_remembers_them(rng, where, erased):
    vectors = rng.normal(size=(60, 32)).astype(np.float32)
    posts = [
        {"id": n, "image": image, "forum": "ab"[n % 2], "age": n % 3, "label": n % 4}
        | {"author": f"user{n}" if n % 5 else "mallory"}
        for n, image in enumerate(vectors.tolist())
    ]
    settings = {"fields.ignore": ["author", "age"], "fields.tenant": "forum"}
    engine = engine_after(posts, settings | {"model": "auto", "labels.history_mb": 0})
    engine = type(engine).restore(engine.snapshot(remembered=False), engine.config)
    erase(engine, where)
    saved = plain_bytes(engine.snapshot().encode())
    assert [n for n in range(60) if vectors[n].tobytes() not in saved] == list(range(60)[erased])


def test_an_event_with_no_feature_is_found_by_an_ignored_field():
    posts = [{"id": "empty", "author": "mallory", "text": ""}, {"id": "p", "author": "ann", "x": 1}]
    resent = {"id": "p", "author": "mallory"}
    engine = engine_after([*posts, resent], {"fields.ignore": ["author"]})
    assert erase(engine, {"author": "mallory"})["events"] == 1
    assert erase(engine, {"x": 1})["events"] == 1


def test_a_fitted_forest_s_sample_loses_examples_that_have_left_the_log():
    table = [{key: r[key] for key in r.keys() - {"text"}} for r in forum(900)]
    engine = engine_after(table, {"model": "auto", "labels.history_mb": 0})
    engine = type(engine).restore(engine.snapshot(remembered=False), engine.config)

    def trees():
        return engine.learner.model.state().parts["members"].parts["trees"].parts

    assert len(trees()["forest"].arrays["nodes"])
    assert len(trees()["sample"].arrays["examples"]) == 600
    erase(engine, {"author": "mallory"})
    assert len(trees()["sample"].arrays["examples"]) == 540
    assert b"private" not in plain_bytes(engine.snapshot().encode())
    feed(engine, table)
