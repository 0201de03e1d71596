"""What one journal entry gives rise to: predictions, metrics, dead letters and a letter."""

import base64
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
from aiokafka import TopicPartition

from streamclf.errors import UserError
from streamclf.kafka.batches import HEADROOM, joined, strings
from streamclf.kafka.layout import Layout
from streamclf.kafka.messages import split
from streamclf.kafka.progress import Letter, Step
from streamclf.kafka.replica import Replica
from streamclf.kafka.writer import Parcel
from streamclf.persist.journal import Entry
from streamclf.results import Outcome, Strings

Metrics = dict[str, Any]
_TALLY_SECONDS = 1.0
"""Merging the shards' scores is slow, so a busy service does it no more often than this."""
_METRICS_KEY = strings([b"metrics"])


class Outbox:
    """Runs on the engine's thread. With several shards, shard 0 publishes the metrics of all."""

    def __init__(
        self, layout: Layout, shard: int, replica: Replica, note: Callable[[Metrics], object]
    ) -> None:
        self._layout, self._shard, self._replica, self._note = layout, shard, replica, note
        # The last owner may have stopped before its input went idle.
        self._unshared = self._unreported = replica.progress.sequence > 0
        self._due = False
        self._shared_at = self._reported_at = 0.0
        self._clock_ms = 0
        self._told_ms: int | None = -1

    def owes(self, backlog_ms: int | None) -> bool:
        """Whether there is something to publish once the input is idle."""
        untold = self._unshared or backlog_ms != self._told_ms
        return (self._unreported and self._shard == 0) or (untold and self._layout.kafka.shards > 1)

    def process(self, entry: Entry, step: Step, idle: bool, backlog_ms: int | None) -> Parcel:
        layout, parcel = self._layout, Parcel()
        outcomes = self._replica.apply(entry, step)
        self._unshared |= bool(len(entry) or entry.lessons)
        self._unreported |= bool(len(entry) or entry.lessons or any(x.tally for x in step.letters))
        self._results(parcel, outcomes, step, idle)
        if letters := list(self._dead_letters(entry, outcomes)):
            keys, values = zip(*letters, strict=True)
            self._spread(parcel, layout.dead_letters, [(strings(keys), strings(values))])
        if layout.kafka.shards > 1:
            self._letter(parcel, entry, outcomes, idle, backlog_ms)
        return parcel

    def _results(self, parcel: Parcel, outcomes: list[Outcome], step: Step, idle: bool) -> None:
        alone = self._layout.kafka.shards == 1
        records = []
        for outcome in outcomes:
            if len(outcome.rows):
                records.append((outcome.ids(), outcome.lines()))
            if alone and outcome.metrics:
                records.append(self._metrics(outcome.metrics))
        if not alone:
            self._due |= _metrics_due(outcomes) or any(x.metrics_due for x in step.letters)
        due = self._due and time.monotonic() - self._reported_at > _TALLY_SECONDS
        if self._shard == 0 and (due or (idle and self._unreported)):
            records.append(self._metrics(self._replica.metrics()))
            self._unreported, self._due, self._reported_at = False, False, time.monotonic()
        if records:
            self._spread(parcel, self._layout.kafka.results_topic, records)

    def _metrics(self, metrics: Metrics) -> tuple[Strings, Strings]:
        self._note(metrics)
        line = msgspec.json.encode(metrics)
        room = self._layout.limits[self._layout.kafka.results_topic] - HEADROOM - len(b"metrics")
        for bulky in ("confusion", "classes"):  # With hundreds of classes; /stats has them still.
            if len(line) > room:
                line = msgspec.json.encode(metrics := _without(metrics, bulky))
        return _METRICS_KEY, strings([line])

    def _spread(self, parcel: Parcel, topic: str, parts: list[tuple[Strings, Strings]]) -> None:
        keys, values = map(joined, zip(*parts, strict=True))
        limit = self._layout.limits[topic]
        if (longest := int(np.diff(keys.offsets + values.offsets).max()) + HEADROOM) > limit:
            raise UserError(
                f"a record of {longest} bytes does not fit topic {topic}; "
                "raise its max.message.bytes"
            )
        parcel.spread(topic, self._layout.topics[topic].partitions, limit, keys, values)

    def _dead_letters(self, entry: Entry, outcomes: list[Outcome]) -> Iterator[tuple[bytes, bytes]]:
        # Escaping can make a byte six.
        room = self._layout.limits[self._layout.dead_letters] // 8
        for outcome in outcomes:
            for row, reason in outcome.rejected:
                yield _rejected(entry, row, reason, room)
            for name, label in outcome.unmatched:
                reason = "no event with this id came in time"
                letter = {"type": "unmatched_label", "reason": reason, "id": name, "label": label}
                yield name.encode(), msgspec.json.encode(letter)

    def _letter(
        self,
        parcel: Parcel,
        entry: Entry,
        outcomes: list[Outcome],
        idle: bool,
        backlog_ms: int | None,
    ) -> None:
        layout, progress = self._layout, self._replica.progress
        letter = Letter(
            self._shard,
            progress.sequence,
            progress.offsets.get(layout.lessons, {}),
            [outcome.replication for outcome in outcomes if outcome.replication],
            metrics_due=_metrics_due(outcomes),
            backlog_ms=backlog_ms,
        )
        stale = time.monotonic() - self._shared_at > _TALLY_SECONDS
        if self._unshared and (idle or stale or letter.metrics_due):
            letter.tally = self._replica.engine.encoded_scores()
            self._unshared, self._shared_at = False, time.monotonic()
        if letter.lessons or letter.tally or backlog_ms != self._told_ms:
            self._told_ms = backlog_ms
            partition = TopicPartition(layout.lessons, self._shard)
            parcel.add(
                partition, split(msgspec.msgpack.encode(letter), layout.limits[layout.lessons])
            )
            # Stamped with record time, so that the others merge it with their own inputs.
            if entry.times_ms is not None:
                self._clock_ms = max(0, int(entry.times_ms.max()))
            parcel.times_ms[partition] = self._clock_ms


def _metrics_due(outcomes: list[Outcome]) -> bool:
    return any(outcome.make_metrics for outcome in outcomes)


def _without(metrics: Metrics, key: str) -> Metrics:
    inner = {"recent": _without(metrics["recent"], key)} if "recent" in metrics else {}
    return {name: value for name, value in metrics.items() if name != key} | inner


def _rejected(entry: Entry, row: int, reason: str, room: int) -> tuple[bytes, bytes]:
    assert entry.source is not None
    assert entry.positions is not None
    prefix, offset = entry.sources[entry.source[row]], int(entry.positions[row])
    topic, partition, _ = prefix.rsplit("-", 2)
    letter: dict[str, Any] = {"type": "rejected", "reason": reason, "topic": topic}
    letter |= {"partition": int(partition), "offset": offset}
    value = entry.payload(row)
    letter["value"] = text = value[:room].decode(errors="replace")
    if len(value) > room:
        letter["truncated"] = True
    elif text.encode() != value:
        letter["value_base64"] = base64.b64encode(value).decode()
    return f"{prefix}{offset}".encode(), msgspec.json.encode(letter)
