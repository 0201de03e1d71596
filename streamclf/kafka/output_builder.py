"""The records that one journal entry gives rise to: results, dead letters and a shard update."""

import base64
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamclf.errors import UserError
from streamclf.features.envelope_warnings import advice
from streamclf.kafka import metadata
from streamclf.kafka.changelog import ShardState
from streamclf.kafka.chunking import split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.producer import ProduceBatch
from streamclf.kafka.client.record_batches import HEADROOM, blanks, gathered, joined, strings
from streamclf.kafka.progress import ProgressDelta, ReadProgress, ShardUpdate
from streamclf.kafka.replies import ReplyCollector
from streamclf.kafka.topics import Topics
from streamclf.persist.journal import JournalEntry
from streamclf.results import Outcome, Strings
from streamclf.runtime.answer_size import prediction_bytes

log = logging.getLogger(__name__)

MetricsRecord = dict[str, Any]

_SCORES_SECONDS = 1.0
"""Merging the shards' scores is slow, so a busy service does it no more often than this."""
_METRICS_KEY = b"metrics"
_PART_BYTES = 16 << 20
"""Results are sent once there are so many: with hundreds of classes, an entry's fill gigabytes."""
_FULL_SHARE = 0.9
"""A prediction may fill this much of its topic's limit, since it can grow when it is converted."""


class _Outgoing(NamedTuple):
    topic: str
    keys: Strings
    values: Strings
    headers: Strings | None = None


_Draft = _Outgoing | Callable[[], _Outgoing]
"""Records, or a function that writes them and needs no engine."""


class OutputPart(NamedTuple):
    """Some of an entry's output, or nearly always all of it."""

    render: Callable[[], ProduceBatch]
    """It serialises the records. Any thread may call it, while the engine goes on."""
    nbytes: int
    """The size of the predictions, roughly."""
    is_last: bool


class OutputBuilder:
    """It runs on the engines' thread. With several shards, shard 0 publishes the metrics of all."""

    def __init__(self, topics: Topics, shard: int, state: ShardState) -> None:
        self._topics, self._shard, self._state = topics, shard, state
        self.serialise: Callable[[Strings], Strings] | None = None
        """It converts the results from JSON, if they are to be in another format."""
        self._sharded = topics.kafka.shards > 1
        # The last owner may have stopped before its input went idle.
        self._scores_unsent = self._metrics_unsent = state.progress.sequence > 0
        self._scores_sent_at = self._metrics_sent_at = 0.0
        self._metrics_due = False
        self._record_time_ms = 0
        self._warnings: list[str] = []
        """These are about the headers, which the engine does not see."""
        self._sent_watermark_ms: int | None = -1
        """No watermark equals the first value, so a new owner always announces itself."""
        self._sent_read: ReadProgress | None = None

    def has_unsent(self, watermark_ms: int | None) -> bool:
        """Tell whether there is something to publish once the input is idle."""
        update_unsent = self._scores_unsent or watermark_ms != self._sent_watermark_ms
        return (self._metrics_unsent and self._shard == 0) or (update_unsent and self._sharded)

    def build(
        self,
        entry: JournalEntry,
        delta: ProgressDelta,
        pending: Iterable[Outcome],
        idle: bool,
        watermark_ms: int | None,
        read: ReadProgress | None,
    ) -> Iterator[OutputPart]:
        """Give the output of an entry, taking only as many of its outcomes as each part needs."""
        results: list[_Draft] = []
        outcomes, size, changed = [], 0, bool(len(entry) or entry.replication or entry.command)
        results_topic = self._topics.kafka.results_topic
        replies, traces = ReplyCollector(entry, delta), metadata.trace_headers(entry)
        self._check_for_cloudevents(entry)
        for outcome in pending:
            replies.collect(outcome)
            if len(outcome.rows):
                results.append(partial(self._predictions, outcome, traces))
                size += len(outcome.rows) * prediction_bytes(outcome.classes)
            if not self._sharded and outcome.make_metrics:
                results.append(partial(self._metrics, outcome.make_metrics))
            for record in outcome.retractions if self._shard == 0 else ():
                key, value = record["type"].encode(), msgspec.json.encode(record)
                results.append(_Outgoing(results_topic, strings([key]), strings([value])))
            changed |= outcome.answered is not None
            outcomes.append(replace(outcome, answered=None, records_read=None))  # They are bulky.
            if size > _PART_BYTES:
                yield OutputPart(partial(self._render, results, ProduceBatch()), size, False)
                results, size = [], 0
        self._scores_unsent |= changed
        self._metrics_unsent |= changed or any(update.scores for update in delta.updates)
        results += self._merged_metrics(outcomes, delta, idle)
        if dead_letters := list(self._dead_letters(entry, outcomes)):
            keys, values = zip(*dead_letters, strict=True)
            results.append(_Outgoing(self._topics.dead_letters, strings(keys), strings(values)))
        batch = ProduceBatch()
        # The others keep this shard's last scores, which may name a labeller who is now erased.
        with_scores = idle or bool(entry.command)
        if self._sharded and (update := self._update(outcomes, with_scores, watermark_ms, read)):
            update.awaited = any(reply.is_waiting for reply in delta.replies)
            self._add_update(batch, update, entry)
        yield OutputPart(partial(self._render, results, batch), size, is_last=True)

    def _predictions(self, outcome: Outcome, traces: Strings | None) -> _Outgoing:
        """Give the predictions. One that is too large goes without what its event gave it."""
        topic, ids, lines = self._topics.kafka.results_topic, outcome.ids, outcome.messages
        if traces is None and outcome.kept is None:
            return _Outgoing(topic, ids, lines)
        rows = outcome.rows
        headers = gathered(traces, outcome.first_row + rows) if traces else blanks(len(rows))
        room = _FULL_SHARE * self._topics.limits[topic] - HEADROOM
        if (large := np.diff(ids.offsets + lines.offsets + headers.offsets) > room).any():
            pairs = zip(large.tolist(), headers.tolist(), strict=True)
            headers = strings([b"" if is_large else own for is_large, own in pairs])
            if outcome.kept is not None:
                dropped = set(rows[np.diff(ids.offsets + lines.offsets) > room].tolist())
                outcome.kept = [b"null" if r in dropped else k for r, k in enumerate(outcome.kept)]
                lines = outcome.lines()
        return _Outgoing(topic, ids, lines, headers)

    def _check_for_cloudevents(self, entry: JournalEntry) -> None:
        if self._warnings or not entry.keys_and_headers:
            return
        is_read = any(name.startswith("@header.ce_") for name in entry.metadata)
        is_opened = self._state.engine.config.records.envelope == "cloudevents"
        if not (is_read or is_opened) and metadata.has_binary_cloudevents(entry):
            self._warnings = [advice("cloudevents")]
            log.warning(self._warnings[0])

    def _render(self, drafts: list[_Draft], batch: ProduceBatch) -> ProduceBatch:
        records = [draft() if callable(draft) else draft for draft in drafts]
        drafts.clear()  # They hold the whole batch in memory, and the commit does not need it.
        for topic in dict.fromkeys(part.topic for part in records):
            self._add(batch, topic, [part for part in records if part.topic == topic])
        return batch

    def _merged_metrics(
        self, outcomes: list[Outcome], delta: ProgressDelta, idle: bool
    ) -> Iterator[_Outgoing]:
        if self._sharded:
            asked_for = any(update.metrics_due for update in delta.updates)
            self._metrics_due |= asked_for or _metrics_fell_due(outcomes)
        due = self._metrics_due and time.monotonic() - self._metrics_sent_at > _SCORES_SECONDS
        if self._shard == 0 and (due or (idle and self._metrics_unsent)):
            yield self._metrics(self._state.metrics)
            self._metrics_unsent = self._metrics_due = False
            self._metrics_sent_at = time.monotonic()

    def _metrics(self, make: Callable[[], MetricsRecord]) -> _Outgoing:
        metrics = make()
        metrics = metrics | {"warnings": [*dict.fromkeys(self._warnings + metrics["warnings"])]}
        line = msgspec.json.encode(metrics)
        room = self._topics.limits[self._topics.metrics] - HEADROOM - len(_METRICS_KEY)
        for bulky in ("confusion", "classes"):  # With hundreds of classes; /stats has them still.
            if len(line) > room:
                line = msgspec.json.encode(metrics := _without(metrics, bulky))
        return _Outgoing(self._topics.metrics, strings([_METRICS_KEY]), strings([line]))

    def _dead_letters(
        self, entry: JournalEntry, outcomes: list[Outcome]
    ) -> Iterator[tuple[bytes, bytes]]:
        for outcome in outcomes:
            for row, reason in outcome.rejected:
                yield _rejection(self._topics, entry, outcome.first_row + row, reason)
            for name, label in outcome.unmatched:
                reason = "no event with this id came in time"
                record = {"type": "unmatched_label", "reason": reason, "id": name, "label": label}
                yield name.encode(), msgspec.json.encode(record)

    def _update(
        self,
        outcomes: list[Outcome],
        with_scores: bool,
        watermark_ms: int | None,
        read: ReadProgress | None,
    ) -> ShardUpdate | None:
        """Give the update for the other shards, if it has any news."""
        progress = self._state.progress
        update = ShardUpdate(
            self._shard,
            progress.sequence,
            consumed=progress.offsets.get(self._topics.updates, {}),
            replication=[outcome.replication for outcome in outcomes if outcome.replication],
            metrics_due=_metrics_fell_due(outcomes),
            watermark_ms=watermark_ms,
            read=read,
        )
        stale = time.monotonic() - self._scores_sent_at > _SCORES_SECONDS
        if self._scores_unsent and (with_scores or stale or update.metrics_due):
            update.scores = self._state.engine.encoded_scores()
            self._scores_unsent, self._scores_sent_at = False, time.monotonic()
        moved = (watermark_ms, read) != (self._sent_watermark_ms, self._sent_read)
        self._sent_watermark_ms, self._sent_read = watermark_ms, read
        return update if update.replication or update.scores or moved else None

    def _add_update(self, batch: ProduceBatch, update: ShardUpdate, entry: JournalEntry) -> None:
        if entry.times_ms is not None:
            self._record_time_ms = max(0, int(entry.times_ms.max()))
        # One record from the future must not hold the update back.
        update.time_ms = min(self._record_time_ms, time.time_ns() // 1_000_000)
        partition = TopicPartition(self._topics.updates, self._shard)
        batch.add(partition, split(update.encode(), self._topics.limits[partition.topic]))

    def _add(self, batch: ProduceBatch, topic: str, parts: list[_Outgoing]) -> None:
        keys, values = joined([p.keys for p in parts]), joined([p.values for p in parts])
        headers = None
        if any(part.headers for part in parts):
            headers = joined([p.headers or blanks(len(p.keys.offsets) - 1) for p in parts])
        if self.serialise and topic == self._topics.kafka.results_topic:
            values = self.serialise(values)
        limit = self._topics.limits[topic]
        if (longest := int(np.diff(keys.offsets + values.offsets).max()) + HEADROOM) > limit:
            raise UserError(
                f"a record of {longest} bytes does not fit topic {topic}; "
                "raise its max.message.bytes"
            )
        batch.add_by_key(topic, self._topics.info[topic].partitions, limit, keys, values, headers)


def _metrics_fell_due(outcomes: list[Outcome]) -> bool:
    return any(outcome.make_metrics for outcome in outcomes)


def _without(metrics: MetricsRecord, key: str) -> MetricsRecord:
    inner = {"recent": _without(metrics["recent"], key)} if "recent" in metrics else {}
    return {name: value for name, value in metrics.items() if name != key} | inner


def add_rejection(
    batch: ProduceBatch, topics: Topics, entry: JournalEntry, row: int, reason: str
) -> None:
    """Add the dead letter of one refused record."""
    topic, (key, value) = topics.dead_letters, _rejection(topics, entry, row, reason)
    count, limit = topics.info[topic].partitions, topics.limits[topic]
    batch.add_by_key(topic, count, limit, strings([key]), strings([value]))


def _rejection(topics: Topics, entry: JournalEntry, row: int, reason: str) -> tuple[bytes, bytes]:
    """Give the key and value of a refused record's dead letter."""
    room = topics.limits[topics.dead_letters] // 8  # Escaping can make a byte six.
    assert entry.source is not None
    assert entry.positions is not None
    prefix, offset = entry.sources[entry.source[row]], int(entry.positions[row])
    topic, partition, _ = prefix.rsplit("-", 2)
    record: dict[str, Any] = {"type": "rejected", "reason": reason, "topic": topic}
    record |= {"partition": int(partition), "offset": offset}
    value = entry.payload(row)
    record["value"] = text = value[:room].decode(errors="replace")
    if len(value) > room:
        record["truncated"] = True
    elif text.encode() != value:
        record["value_base64"] = base64.b64encode(value).decode()
    return f"{prefix}{offset}".encode(), msgspec.json.encode(record)
