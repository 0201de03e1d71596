"""Streams in which a vandal gives some of the labels, and ways to compare what they leave."""

import numpy as np

from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Undo
from streamclf.persist.snapshot import Snapshot
from tests.support import batch_of, configured, predictions

START = 1_700_000_000


def post(rng, number, label):
    words = [*rng.integers(8 * label, 8 * label + 14, 6), rng.integers(1000)]
    return {
        "id": f"post{number}",
        "time": START + number,
        "x": rng.normal(label),
        "board": f"b{label + rng.integers(3)}",
        "text": " ".join(f"word{word}" for word in words),
    }


def vandalised(rng, size, delay=20):
    """Give events and labels. The vandal's come first, last or alone, and some are right."""
    timed = []
    for number in range(size):
        label = int(rng.integers(2))
        event, due = post(rng, number, label), number + 0.5
        for turn in range(rng.choice(4, p=[0.1, 0.5, 0.3, 0.1])):
            by = str(rng.choice(["ann", "bob", "vandal"] if number > 9 else ["ann"]))
            wrong = by == "vandal" and rng.random() < 0.8
            given = {"label": ["ham", "spam"][label ^ wrong], "by": by}
            if not turn and rng.random() < 0.4:
                event |= given
            else:
                due += rng.integers(delay)
                timed.append((due, {"id": event["id"], "time": START + int(due)} | given))
        timed.append((number, event))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def without_labels(records, gone):
    """Give the records as they would have been if the labels that are `gone` had not come."""
    stripped = [
        {key: value for key, value in record.items() if key not in ("label", "by")}
        if "label" in record and gone(record)
        else record
        for record in records
    ]
    return [record for record in stripped if record.keys() - {"id", "time"}]


def engine_after(records, settings=None, **more):
    own = {"model": "nb", "fields.labeller": "by", "fields.time": "time"}
    engine = Engine(configured(own | (settings or {}) | more))
    engine.process(batch_of(records))
    return engine


def undo(engine, dry_run=False, **criteria):
    return engine.retractions.carry_out(Undo.of(engine.config.fields, **criteria), dry_run)


def erase(engine, where=None, ids=(), dry_run=False):
    request = Erase.of(engine.config.fields, where or {}, ids)
    return engine.retractions.carry_out(request, dry_run)


def beliefs(engine):
    """Give the probabilities for some new events."""
    rng = np.random.default_rng(0)
    batch = batch_of([post(rng, number, number % 2) for number in range(40)])
    return [answer["proba"] for answer in predictions(engine.predict(batch, live=True))]


def through_file(engine, **options):
    return Engine.restore(Snapshot.decode(engine.snapshot().encode()), engine.config, **options)
