"""Small keyed streams, and ways to see what has been derived."""

import math

import numpy as np

from streamclf.features import events
from streamclf.features.derived import catalogue
from streamclf.features.derived.catalogue import Derived
from streamclf.join import store as stores
from tests.support import engine_with, feed

START = 1_780_000_000
KEYED = {"fields.keys": ["card"], "fields.time": "ts"}


def payments(rng, count, first=0, cards=12):
    """Give events that are about ten minutes apart. Each card has its own usual amount."""
    times = START + 600 * first + np.sort(rng.integers(600 * count, size=count))
    return [
        {
            "id": first + n,
            "ts": int(time),
            "card": f"c{card}",
            "amount": rng.normal(20 + 9 * card, 3),
        }
        for n, (time, card) in enumerate(zip(times, rng.integers(cards, size=count), strict=True))
    ]


def warmed_up(settings=KEYED):
    """Give an engine that has found the amount and both classes, by cards that never come again."""
    engine, rng = engine_with(settings), np.random.default_rng(0)
    past = payments(rng, 70, first=-70)
    feed(engine, [e | {"card": e["card"] + "x", "label": "ab"[e["id"] % 2]} for e in past])
    return engine


def stored(engine, event_id):
    """Give the statistics that a remembered event has, by name."""
    store = engine.join.store
    held, wording = (
        stores.unpacked(store, np.arange(stores.length(store))),
        engine.learner.names().derived,
    )
    entry = max(at for at in range(held.used[0].head) if events.id_of(held, at) == str(event_id))
    found = {}
    for key, value in held.features[held.head[entry].first : held.head[entry].last].tolist():
        statistic = Derived.of(key).statistic
        if key & 3 == events.DERIVED and statistic > catalogue.PLAIN:
            unit = catalogue.UNITS.get(statistic)
            found[wording.name(key)] = unit * math.sinh(value) if unit else value
    return found


def admitted(engine):
    deriver, wording = engine.learner.deriver, engine.learner.names().derived
    return set(
        map(wording.name, deriver.arrays.candidates["key"][: deriver.status.admitted].tolist())
    )


def rows(engine):
    deriver = engine.learner.deriver
    return deriver.arrays.rows[1 : deriver.status.rows]
