"""Random streams that mix every kind of field, label and setting, and a way to run them."""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Undo
from streamclf.errors import UserError
from streamclf.persist.snapshot import Snapshot
from tests.support import batch_of, configured, feed

KINDS = ("numbers", "categories", "text")


def random_settings(rng, model):
    settings = {"model": model, "metrics.every": int(rng.integers(200, 3000))}
    settings |= {"fields.time": "time", "fields.weight": "weight", "verdicts.positive": "c1"}
    settings |= {"labels.patience": "10m", "labels.memory_mb": int(rng.choice([1, 64]))}
    if rng.random() < 0.4:
        after = int(rng.integers(1, 300))
        settings |= {"labels.default": "c0", "labels.after": [after, f"{after}s"][after % 2]}
    if model == "nb":
        fading = {"nb.fading": 0.2, "nb.text": str(rng.choice(["multinomial", "complement"]))}
        settings |= fading if rng.random() < 0.5 else {"nb.text": "bernoulli"}
    if model == "knn":
        settings["knn.window"] = int(rng.choice([50, 1500, 6000]))
    return settings


def _event(rng, number, label, kinds):
    event = {"id": number, "time": 1.7e9 + number}
    if "numbers" in kinds:
        x, y, z = rng.normal(label, 1.5, 3).tolist()
        event |= {"x": x, "y": round(y), "row": number, f"rare{number // 400}": z}
    if "categories" in kinds:
        event |= {"shop": f"s{label + rng.integers(4)}", "card": f"k{rng.integers(1 + number)}"}
    if "text" in kinds:
        words = [
            *rng.integers(6 * label, 6 * label + 25, 6),
            *rng.integers(20 * number + 1, size=3),
        ]
        event["text"] = " ".join(f"word{word}" for word in words)
    if rng.random() < 0.2:
        event["weight"] = float(rng.choice([0, 0.3, 2, 7, 1e12], p=[0.1, 0.4, 0.3, 0.19, 0.01]))
    return {key: value for key, value in event.items() if key == "id" or rng.random() < 0.95}


def random_stream(rng, size):
    """Give so many events, with labels that are prompt, late, early, absent, wrong or corrected.

    Each class has its own kinds of field, and some have no text. Spells of the stream differ in
    their classes and delays, and some have no labels at all.
    """
    kinds = [[kind for kind in KINDS if rng.random() < 0.7] or ["numbers"] for _ in range(5)]
    kinds[0], kinds[rng.integers(1, 3)] = KINDS, KINDS[:2]
    timed = []
    for number in range(size):
        if number % (size // 8) == 0:
            shares = rng.dirichlet(np.full(3 + 2 * (number > size // 2), 0.7))
            delay, labelled = rng.choice([1, 5, size // 5]), rng.choice([0, 0.3, 1, 1, 1])
        label = int(rng.choice(len(shares), p=shares))
        event = _event(rng, number, label, kinds[label])
        given = f"c{label if rng.random() < 0.93 else rng.integers(len(shares))}"
        roll, due = rng.random(), number + rng.integers(-1, delay + 1) + 0.5
        if rng.random() < labelled:
            if roll < 0.4:
                event["label"] = given
            else:
                timed.append((due, {"id": number, "label": given}))
            if given != f"c{label}":
                weight = {"weight": 3} if roll > 0.8 else {}
                correction = {"id": number, "label": f"c{label}"} | weight
                timed.append((due + rng.choice([1, 9, size // 3]), correction))
        timed.append((number, event))
        if rng.random() < 0.03:
            odd = [event, b"{oops", event | {"weight": -1}, event | {"id": None, "label": "N/A"}]
            timed.append((number + rng.integers(9), odd[rng.integers(len(odd))]))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def random_batches(rng, records):
    """Cut records into batches: mostly of a few, and some of hundreds."""
    at = 0
    while at < len(records):
        size = int(rng.integers(1, rng.choice([4, 40, 400], p=[0.8, 0.15, 0.05])))
        yield records[at : at + size]
        at += size


def reopened(engine):
    return Engine.restore(Snapshot.decode(engine.snapshot().encode()), engine.config)


def results_of(settings, batches, between=lambda engine: engine):
    """Give all that an engine says. `between` may replace it after each batch."""
    engine, results, unmatched = Engine(configured(settings)), [], []
    for batch in batches:
        for outcome in engine.process(batch_of(batch)):
            results += outcome.lines().tolist()
            unmatched += outcome.unmatched
            results += [outcome.metrics] if outcome.metrics else []
        engine = between(engine)
    return [*results, *unmatched, engine.finish().unmatched, engine.metrics()]


def with_tenants(records):
    """Share events out by id: first to one tenant, and then to many, of which one is contrary."""

    def owned(record):
        number = record["id"] or 0
        tenant = 0 if number < 150 else number % 5 if number % 7 else number
        contrary = (
            {"label": {"c0": "c1", "c1": "c0"}.get(record["label"], "c2")}
            if tenant == 0 and "label" in record
            else {}
        )
        return record | {"forum": tenant} | contrary

    return [owned(record) if isinstance(record, dict) else record for record in records]


def _random_retraction(rng, fields, reach):
    """Give an undo or an erasure that may touch any of the first `reach` events."""
    number, name = int(rng.integers(reach)), f"u{rng.integers(8)}"
    tenant = {"tenant": str(number % 5)} if fields.tenant else {}
    ids = {"ids": rng.integers(reach, size=20).tolist()} | tenant
    since = {"since": 1.7e9 + number, "until": 1.7e9 + number + 50}
    wheres = [{"by": name}, {"shop": f"s{rng.integers(6)}"}, {"y": int(rng.integers(4))}]
    requests = [Undo.of(fields, **criteria) for criteria in ({"by": name}, ids, since)]
    requests += [Erase.of(fields, where, ()) for where in wheres] + [Erase.of(fields, {}, **ids)]
    return requests[rng.integers(len(requests))]


def check_retractions(model, seed, size, tenants=False):
    """Raise AssertionError if saving around an undo or an erasure changes anything."""
    rng = np.random.default_rng(seed)
    settings, records = random_settings(rng, model), random_stream(rng, size)
    settings |= {"fields.labeller": "by"} | ({"fields.tenant": "forum"} if tenants else {})
    records = [
        record | {"by": f"u{rng.integers(8)}"} if isinstance(record, dict) else record
        for record in (with_tenants(records) if tenants else records)
    ]
    steady, saved = (Engine(configured(settings)) for _ in range(2))
    for begin, end in pairwise([0, *np.sort(rng.integers(len(records), size=5)), len(records)]):
        assert feed(saved, records[begin:end]) == feed(steady, records[begin:end]), (
            settings,
            begin,
        )
        request = _random_retraction(rng, steady.config.fields, steady.join.events + 1)
        saved = reopened(saved)
        with suppress(UserError):  # The first labels may have no time.
            assert steady.retractions.carry_out(request) == saved.retractions.carry_out(request)
        saved = reopened(saved)
        assert saved.metrics() == steady.metrics(), (settings, request)


def check_determinism(model, seed, size, tenants=False):
    """Raise AssertionError if batching, saving or asking changes what a random stream gives."""
    rng = np.random.default_rng(seed)
    settings, records = random_settings(rng, model), random_stream(rng, size)
    if tenants:
        settings |= {"fields.tenant": "forum", "metrics.by": "forum"}
        records = with_tenants(records)

    def disturb(engine):
        roll = rng.random() * size
        if roll < 300:
            engine.predict(batch_of([{"new": 1, "label": "q"}, *records[:9]]))
        return reopened(engine) if roll < 100 else engine

    whole = results_of(settings, [records])
    pieces = results_of(settings, random_batches(rng, records), disturb)
    for number, (ours, expected) in enumerate(zip(pieces, whole, strict=True)):
        assert ours == expected, f"{settings}, seed {seed}, result {number}: {ours} != {expected}"
