"""The questions of a moderator, and one replica's answers to them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamclf.engine import Engine
from streamclf.features.encoder import Encoded
from streamclf.features.events import Events
from streamclf.join import states
from streamclf.join.recall import find_events, gathered, recorded_answer
from streamclf.records.decode import from_json
from streamclf.results.outcome import Answered, Outcome
from streamclf.runtime.review import near_copies
from streamclf.runtime.review.queue import Candidate, ReviewQueue
from streamclf.runtime.review.traits import Traits

_SPELLING_BYTES = 1 << 18
"""So much of the queue's content is read for the words of an event whose own is gone."""
_STATUS = {
    states.WAITING: "waiting",
    states.CENSORED: "waiting",
    states.HELD: "held",
    states.LEARNED: "learned",
}


class Shortlist(msgspec.Struct, tag=True):
    """It asks for the events most worth a label, of the tenant with this code or else of all."""

    limit: int
    tenant: int | None = None


class Lookup(msgspec.Struct, tag=True):
    """It asks what became of the event with this key."""

    key: int


Inquiry = Shortlist | Lookup


class Finding(msgspec.Struct, array_like=True):
    """One event of an answer, with what is needed to merge the answers of several shards."""

    json: bytes
    rank: float
    """The highest comes first."""
    tenant: str = ""
    traits: Traits = msgspec.field(default_factory=lambda: Traits(b"", b""))


def answer(inquiry: Inquiry, engine: Engine, queue: ReviewQueue) -> list[Finding]:
    """Answer from one shard's events, and change nothing."""
    if isinstance(inquiry, Lookup):
        entries = find_events(engine.join.store, [inquiry.key]).tolist()
        return [_remembered(engine, queue, entry) for entry in entries]
    best = queue.best(engine, inquiry.tenant, inquiry.limit)
    if not best:
        return []
    held = gathered(engine.join.store, np.array([each.entry for each in best]))
    outcomes = engine.predict_again(Encoded(held, [], {}))
    records = chain.from_iterable(outcome.records() for outcome in outcomes)
    return [
        Finding(
            _encoded({"proba": {}} | record | _shown(each.candidate, engine)),
            each.worth,
            each.candidate.tenant,
            each.traits,
        )
        for each, record in zip(best, records, strict=True)
    ]


def merged(inquiry: Inquiry, shards: Sequence[list[Finding]]) -> list[Finding]:
    """Make one answer of all the shards'."""
    found = sorted(chain.from_iterable(shards), key=lambda each: -each.rank)
    if isinstance(inquiry, Lookup):
        return found[:1]
    if len(shards) == 1:
        return found
    by_tenant: dict[str, list[int]] = {}
    for at, each in enumerate(found):
        by_tenant.setdefault(each.tenant, []).append(at)
    kept = [
        own[at]
        for own in by_tenant.values()
        for at in near_copies.distinct([found[n].traits for n in own], inquiry.limit)
    ]
    return [found[at] for at in sorted(kept)[: inquiry.limit]]


def _remembered(engine: Engine, queue: ReviewQueue, entry: int) -> Finding:
    """Give the prediction as it was recorded, and the reasons of the model as it is now."""
    store, classes = engine.join.store, engine.learner.classes.names
    known, held = store.entries[entry], gathered(store, np.array([entry]))
    others = queue.of_tenant(int(held.head[0].tenant))
    own = [each for each in others if (each.key, each.serial) == (known.key, known.serial)]
    (now,) = engine.predict_again(_with_words(engine, held, own, others), explain=True)
    recorded = Answered(held, *recorded_answer(store, entry, len(classes)))
    (then,) = Outcome(classes, recorded).records()
    then["label"] = classes[known.label] if known.label >= 0 else None
    then["status"] = _STATUS[int(known.state)]
    if explained := now.records()[0].get("explain"):
        if "words" in explained:
            explained["words"] = [each for each in explained["words"] if _is_spelled(each["word"])]
        then["explain"] = _argued_for(then["prediction"], explained)
    if own and then["status"] == "waiting":
        then |= _shown(own[0], engine)
    return Finding(_encoded(then), float(known.time_ms))


def _argued_for(prediction: str | None, reasons: dict[str, Any]) -> dict[str, Any]:
    """If the model has come to prefer the runner-up, turn its reasons round."""
    if prediction is None or reasons.get("against") != prediction:
        return reasons
    for reason in (*reasons.get("features", ()), *reasons.get("words", ())):
        reason["weight"] *= -1
    weights = {key: -value for key, value in reasons.items() if isinstance(value, float)}
    return reasons | weights | {"for": prediction, "against": reasons["for"]}


def _with_words(
    engine: Engine, held: Events, own: Sequence[Candidate], others: Sequence[Candidate]
) -> Encoded:
    """Give one stored event, which has only hashes, with texts that may spell its words."""
    if not len(held.tokens) or not (sources := own or others):
        return Encoded(held, [], {})
    encoder, sizes = engine.learner.encoder, np.cumsum([len(each.content) for each in sources])
    count = 1 if encoder.vectors.embedder else int(np.sum(sizes <= _SPELLING_BYTES))
    texts = encoder.encode(from_json([each.content for each in sources[:count]]), 0, learn=False)
    assert texts.spans is not None
    assert texts.records is not None
    texts.spans["row"] = 0
    if not own:  # Or another event's values would be shown as this one's.
        texts.records.starts[:] = 0
    return replace(texts, events=held, errors={})


def _is_spelled(phrase: str | None) -> bool:
    return bool(phrase and all(phrase.split(" ")))


def _shown(candidate: Candidate, engine: Engine) -> dict[str, Any]:
    tenant = {"tenant": candidate.tenant} if engine.config.fields.tenant else {}
    return tenant | {"event": msgspec.Raw(candidate.content)}


def _encoded(record: dict[str, Any]) -> bytes:
    record.pop("type")
    return msgspec.json.encode({"id": record["id"], "prediction": None} | record)
