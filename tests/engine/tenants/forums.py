"""Forums that share an engine, with posts that are either texts or rows of a table."""

import numpy as np

from tests.support import batch_of, engine_with, predictions

LABELS = "ham", "spam"


def post(rng, kind, is_spam):
    if kind == "table":
        return {"x": rng.normal(4 * is_spam), "y": rng.normal(), "board": f"b{rng.integers(5)}"}
    words = [*rng.integers(30 * is_spam, 30 * is_spam + 30, 5), *rng.integers(100, 300, 3)]
    return {"text": " ".join(f"word{word}" for word in words)}


def labelled(rng, kind, forums):
    """Give a post for each of the `forums`. The lenient one sees no spam, and the contrary lies."""
    records = []
    for forum in forums:
        is_spam = bool(rng.random() < 0.3)
        said = {"lenient": False, "contrary": not is_spam}.get(forum, is_spam)
        records.append(post(rng, kind, is_spam) | {"forum": forum, "label": LABELS[said]})
    return records


def strict(rng, size):
    return [f"strict{number}" for number in rng.integers(7, size=size)]


def shared_by(records, model="auto", **settings):
    engine = engine_with({"fields.tenant": "forum", "model": model} | settings)
    engine.process(batch_of(records))
    return engine


def answers(engine, kind, forum, is_spam, explain=False):
    rng = np.random.default_rng(0)
    batch = batch_of([post(rng, kind, is_spam) | {"forum": forum} for _ in range(100)])
    return predictions(engine.predict(batch, explain))


def marked(engine, kind, forum, is_spam=True):
    """Give the share of some new posts that a forum would call spam."""
    return np.mean([a["prediction"] == "spam" for a in answers(engine, kind, forum, is_spam)])
