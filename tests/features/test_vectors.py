import json

import numpy as np
import pytest

from streamclf import Blend, limits
from streamclf.engine import Engine
from streamclf.features.events import TAG
from streamclf.features.vectors import unpack
from tests.support import batch_of, configured, feed, predictions


def pictures(rng, count, length=48, first=0):
    """Give events whose vectors are in three clusters."""
    centres = np.random.default_rng(0).normal(size=(3, length))
    return [
        {
            "id": n,
            "image": (centres[n % 3] + rng.normal(size=length)).tolist(),
            "label": "abc"[n % 3],
        }
        for n in range(first, first + count)
    ]


def encoded(record, **settings):
    """Give a record's vectors, how many other features it has, and why it is bad."""
    result = Engine(configured(settings)).prepare(batch_of([record]))
    event, tokens = result.events.head[0], result.events.tokens
    vectors = [v.numbers.tolist() for v in unpack(tokens[event.last_token - event.vectors :])]
    features = np.count_nonzero(result.events.features["key"][event.first : event.last] != TAG)
    return vectors, features - len(vectors), result.errors.get(0)


LONG, DECLARED = list(range(40)), {"fields.vector": "v"}


@pytest.mark.parametrize(
    ("record", "settings", "vectors", "others"),
    [
        ({"a": 1, "v": LONG, "b": "some words in a text"}, {}, [LONG], 2),
        ({"in": {"v": LONG}, "pair": [1, 2]}, {}, [LONG], 2),
        ({"v": LONG[:31]}, {}, [], 31),
        ({"v": LONG}, {"fields.vector": ""}, [], 40),
        ({"v": LONG}, {"fields.numeric": "v"}, [], 40),
        ({"v": LONG}, {"fields.ignore": "v"}, [], 0),
        ({"v": LONG}, {"model": "knn"} | DECLARED, [], 40),
        ({"v": {str(9 * n): 1 for n in LONG}}, {}, [], 40),
        ({"v": [1, 2], "w": LONG}, DECLARED, [[1, 2]], 40),
        ({"v": "[1, 2.5e0]"}, DECLARED, [[1, 2.5]], 0),
        ({"v": "", "w": 1}, DECLARED, [], 1),
    ],
)
def test_a_list_is_a_vector_if_it_is_long_or_declared(record, settings, vectors, others):
    assert encoded(record, **settings) == (vectors, others, None)


@pytest.mark.parametrize(
    "value", [3, "cat", [1, "cat"], [[1], [2]], {"x": 1}, [1e31], str([0] * 5000)]
)
def test_what_cannot_be_a_declared_vector_is_refused(value):
    assert encoded({"v": value}, **DECLARED)[2].startswith("'v")


def test_a_vector_leaves_a_long_text_within_the_limit():
    record = {"text": "word " * limits.TOKENS, "v": LONG}
    events = Engine(configured()).prepare(batch_of([record, record])).events
    assert events.head["last_token"].tolist() == [limits.TOKENS, 2 * limits.TOKENS]
    assert encoded(record)[0] == [LONG]


def test_vectors_are_learned_as_one_field_the_same_in_any_batches_and_after_a_restart(rng):
    events = pictures(rng, 90)
    for event in events[::7]:
        event["text"] = f"a picture of {event['label']}"
    events[20]["image"][5] = None
    late = [{"id": event["id"], "label": event.pop("label")} for event in events[1:60:3]]
    records = [*events[:70], *late, {"id": 3, "label": "b"}, events[4], *events[70:]]
    expected, answers = feed(whole := Engine(configured()), records), []
    engine = Engine(configured())
    for first in range(0, len(records), 9):
        answers += feed(engine, records[first : first + 9])
        engine = Engine.restore(engine.snapshot(), configured())
    assert answers == expected
    assert [answer["prediction"] for answer in answers[-20:]] == [e["label"] for e in events[70:]]
    assert whole.metrics()["duplicates"] == 1
    assert whole.describe()["fields"]["image"] == {"kind": "vector", "length": 48}
    assert whole.fields == ["image", "text"]


def test_odd_vectors_do_no_lasting_harm(rng):
    engine, asked = Engine(configured()), pictures(rng, 30, first=100)
    odd = [pictures(rng, 1, length, first=length * 9)[0] for length in range(32, 45)]
    huge = {"image": [1e29, *[0] * 47], "label": "a"}, {"image": [0] * 48, "label": "b"}
    feed(engine, [odd[0], *pictures(rng, 9), *huge, *odd[1:], *pictures(rng, 30, first=9)])
    answers = predictions(engine.predict(batch_of(asked)))
    assert [answer["prediction"] for answer in answers] == [event["label"] for event in asked]


def test_python_and_a_table_take_vectors_too(rng, command, saved):
    events, model = pictures(rng, 40), Blend()
    for event in events[:-1]:
        model.learn_one({"image": np.array(event["image"], np.float32)}, event["label"])
    assert model.predict_one({"image": events[-1]["image"]}) == events[-1]["label"]
    assert model.explain_one({"image": events[0]["image"]})["neighbors"][0]["distance"] < 0.05
    rows = "".join(f'"{event["image"]}",{event["label"]}\n' for event in events)
    out, _ = command(
        "replay", saved(f"image,label\n{rows}"), "--set", "fields.vector=image", "--json"
    )
    assert json.loads(out)["accuracy"] > 0.85
