"""A replica: an engine whose state is a snapshot plus the journal entries since.

The local service, a Kafka shard's owner, its standbys and `export` each hold one. They differ only
in where snapshots and entries are kept. Live input and recovery both go through `outcomes`, which
is why they build the same model.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from streamclf.config import Config
from streamclf.config import saved as saved_settings
from streamclf.config.saved import SavedSettings
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.features.events import id_of
from streamclf.features.reshaper import Reshaped, Reshaper
from streamclf.features.tenants import qualified_id
from streamclf.join import Watermark, messages
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.versions import REVISION, refuse_newer
from streamclf.records import codecs, framing
from streamclf.records.batch import Batch, Embeddings
from streamclf.records.binary.transcode import OversizedBatchError
from streamclf.records.envelopes import connect
from streamclf.records.payloads import Payloads
from streamclf.results import Outcome
from streamclf.results.feedback import LabelStatus
from streamclf.runtime import commands, intake
from streamclf.runtime.checkpoint_policy import CheckpointPolicy
from streamclf.runtime.review import inquiries
from streamclf.runtime.review.queue import ReviewQueue
from streamclf.runtime.seed import seeded_engine

KILLER = "handling this record kills the worker"
"""The reason for refusing a row in `JournalEntry.skipped`."""
_SCHEMAS = "schemas"
"""The key of `Replica.schemas` in a snapshot's extras."""
_KEPT_SCHEMAS = 64
_REVIEW = "review"
"""The queue's part of a snapshot. An engine passes over it, so no exported model has it."""


class StaleReplicaError(UserError):
    """The journal goes on from an upgraded snapshot, and this replica was not restored from it."""

    def __init__(self) -> None:
        super().__init__("the journal goes on from the snapshot of an upgrade, not from this one")


class Replica:
    """It does no I/O, and is no more thread-safe than its engine."""

    def __init__(
        self, engine: Engine, config: Config, seeded: bool, revision: int = REVISION
    ) -> None:
        self.engine = engine
        """It has the settings that the journal has reached. A change of settings replaces it."""
        self.seeded = seeded
        """Whether saved settings stand in for all that are left unset, as after `--load`."""
        self.policy = CheckpointPolicy.of(config)
        self.applied_bytes = 0
        """The cost of replaying every entry that this replica has applied."""
        self.schemas: dict[int, str] = {}
        """The journal's latest schemas, with which a new owner goes on if the registry is away."""
        self.review = ReviewQueue()
        self._checkpointed_bytes = 0
        self._config = config
        self._revision = revision

    @classmethod
    def start(cls, config: Config, seed: Snapshot | None = None, fresh: bool = False) -> Self:
        """Begin a service, from nothing or from a model file. `fresh` is as in `open_model`."""
        engine = seeded_engine(seed, config, fresh) if seed else Engine(config)
        return cls(engine, config, seeded=seed is not None)

    @classmethod
    def restore(cls, snapshot: Snapshot, config: Config, seeded: bool) -> Self:
        """Open a service's snapshot, unless `config` contradicts what it has learned.

        The engine keeps the snapshot's settings, because the journal must give the answers that
        it gave. Those in `config` begin after it, by `configured_settings` and `reconfigure`.
        """
        refuse_newer("the service's snapshot", revision=snapshot.revision)
        _reconcile(snapshot.settings, config, seeded)
        engine = Engine.restore(snapshot, saved_settings.restored(snapshot.settings, config))
        replica = cls(engine, config, seeded, snapshot.revision)
        replica.schemas = dict(snapshot.extra.get(_SCHEMAS, ()))
        replica.review = ReviewQueue.restore(snapshot.state.parts.get(_REVIEW))
        return replica

    @property
    def outdated(self) -> bool:
        """Whether the state rests on a snapshot or on entries of an earlier revision.

        If so, it may differ from the state that their writer had, and from any other replica's. The
        journal's owner must take a checkpoint before it appends an entry, and every other replica
        must be restored from that checkpoint.
        """
        return self._revision < REVISION

    def apply(self, entry: JournalEntry) -> None:
        """Run the next entry, for its effect on the state alone."""
        deque(self.outcomes(entry), maxlen=0)

    def outcomes(
        self, entry: JournalEntry, pieces: Iterable[range] | None = None
    ) -> Iterator[Outcome]:
        """Run the next entry as its outcomes are taken. `pieces` cut its rows into batches."""
        if entry.revision > self._revision:
            raise StaleReplicaError
        self._revision = entry.revision
        if entry.settings:
            self.reconfigure(entry.settings)
        if entry.defaults_until:
            yield from self.engine.hold_defaults(Watermark(*entry.defaults_until))
        else:
            self.engine.join.hold_defaults(None)
        framing.remember(self.schemas, framing.readable(entry.schemas), _KEPT_SCHEMAS)
        if entry.replicates_first:
            yield from self._replicate(entry)
        for rows in (pieces or [range(len(entry))]) if len(entry) else ():
            yield from self._process(entry, rows)
        if not entry.replicates_first:
            yield from self._replicate(entry)
        if entry.command:
            outcome = commands.run(self.engine, entry.command)
            self.review.drop_forgotten(self.engine)
            yield outcome
        self.review.end_entry(self.engine, entry.received_ms)
        self.applied_bytes += entry.nbytes + self.policy.entry_bytes

    def _replicate(self, entry: JournalEntry) -> Iterator[Outcome]:
        for examples in entry.replication:
            for outcome in self.engine.replicate(examples):
                forwarded = partial(_forwarded, examples, outcome.feedback())
                # Its rows are those of the other shard's messages, not of this entry.
                yield replace(outcome, rejected=[], statuses=None, forwarded=forwarded)

    def _process(self, entry: JournalEntry, rows: range) -> Iterator[Outcome]:
        try:
            reshaped = self._embedded_batch(entry, rows)
        except OversizedBatchError:
            yield from self._process(entry, rows[: len(rows) // 2])
            yield from self._process(entry, rows[len(rows) // 2 :])
            return
        for outcome in intake.process(self.engine, reshaped):
            outcome.first_row = rows.start
            self.review.offer(self.engine, outcome, partial(self._plain_payload, entry, rows))
            yield outcome

    def _plain_payload(self, entry: JournalEntry, rows: range, row: int) -> bytes | None:
        return None if self.engine.reshaper.envelope else entry.payload(rows[row])

    def answer(self, inquiry: inquiries.Inquiry) -> list[inquiries.Finding]:
        """Answer a moderator's question, and change nothing."""
        return inquiries.answer(inquiry, self.engine, self.review)

    def decode_ahead(self, entry: JournalEntry) -> None:
        """Decode an entry's records while the engine is busy with another. Any thread may call."""
        with suppress(Exception):  # It will come again in the entry's turn, where it is handled.
            entry.decoded = _batch_of(entry, range(len(entry)), [], self.engine.reshaper)

    def embed(self, entry: JournalEntry) -> None:
        """Give its vectors to an entry that is journaled before it is run. Any thread may call."""
        if self.engine.config.text.encoder:
            self._embedded_batch(entry, range(len(entry)))

    def _embedded_batch(self, entry: JournalEntry, rows: range) -> Reshaped:
        """Give a batch with the entry's vectors, which are made now if it does not have them."""
        reshaped = _reshaped(entry, rows, self.engine.reshaper)
        batch, embedder = reshaped.batch, self.engine.learner.encoder.vectors.embedder
        if embedder and len(entry.embeddings) < rows.stop:
            entry.fingerprint, vectors = embedder.embed(batch)
            entry.embeddings += vectors
        if embedder:
            batch.embeddings = Embeddings(
                entry.fingerprint, entry.embeddings[rows.start : rows.stop]
            )
        return reshaped

    def configured_settings(self) -> SavedSettings:
        """Give the settings that this process is to run with, once it owns the journal."""
        current = saved_settings.saved(self.engine.config)
        config = _reconcile(current, self._config, self.seeded)
        self.engine.learner.encoder.vectors.check_encoder(config.text.encoder)
        return saved_settings.saved(config)

    def reconfigure(self, settings: SavedSettings) -> bool:
        """Go on with these settings, and tell whether they are a change."""
        config = saved_settings.restored(settings, self.engine.config)
        changed = saved_settings.saved(config) != saved_settings.saved(self.engine.config)
        if changed:
            self.engine = Engine.restore(self.engine.snapshot(), config)
        return changed

    @property
    def backlog_bytes(self) -> int:
        """The cost of replaying the entries that no checkpoint covers."""
        return self.applied_bytes - self._checkpointed_bytes

    def snapshot(self, extra: dict[str, Any]) -> tuple[Snapshot, int]:
        """Begin a checkpoint. Give the state, and what `checkpointed` needs once it is durable."""
        schemas = {_SCHEMAS: list(self.schemas.items())} if self.schemas else {}
        snapshot = self.engine.snapshot(extra | schemas)
        snapshot.state.parts[_REVIEW] = self.review.state()
        return snapshot, self.applied_bytes

    def checkpointed(self, applied_bytes: int) -> None:
        """End a checkpoint. This may run on another thread, while entries are applied."""
        self._checkpointed_bytes, self._revision = applied_bytes, REVISION

    def cap_backlog(self, backlog_bytes: int) -> None:
        """Take the owner's word for the backlog, since a follower does not see its checkpoints."""
        self._checkpointed_bytes = max(self._checkpointed_bytes, self.applied_bytes - backlog_bytes)


def _reshaped(entry: JournalEntry, rows: range, reshaper: Reshaper) -> Reshaped:
    def cut(column: np.ndarray | None) -> np.ndarray | None:
        return None if column is None else column[rows.start : rows.stop]

    skipped = [row - rows.start for row in entry.skipped if row in rows]
    batch, entry.decoded = entry.decoded, None
    if batch is None or skipped or len(rows) < len(entry):
        batch = _batch_of(entry, rows, skipped, reshaper)
    batch.errors |= dict.fromkeys(skipped, KILLER)
    batch.times_ms, batch.feedback = cut(entry.times_ms), cut(entry.feedback)
    batch.positions, batch.received_ms = cut(entry.positions), entry.received_ms
    batch.source, batch.sources = cut(entry.source), entry.sources
    metadata = {name: values[rows.start : rows.stop] for name, values in entry.metadata.items()}
    return reshaper.reshape(batch, metadata)


def _batch_of(entry: JournalEntry, rows: range, skipped: list[int], reshaper: Reshaper) -> Batch:
    return (_unwrapped if reshaper.unwraps else _decoded)(entry, rows, skipped)


def _unwrapped(entry: JournalEntry, rows: range, skipped: list[int]) -> Batch:
    payloads = entry.payloads(rows)
    for row in skipped:
        payloads[row] = b""
    payloads, errors = connect.unwrap_all(payloads)
    inner = JournalEntry.of(entry.sequence, payloads, codec=entry.codec, schemas=entry.schemas)
    batch = _decoded(inner, range(len(rows)), skipped)
    batch.errors |= errors
    return batch


def _decoded(entry: JournalEntry, rows: range, skipped: list[int]) -> Batch:
    offsets = entry.offsets[rows.start : rows.stop + 1]
    if entry.schemas:
        return framing.from_framed(entry.data, offsets, entry.schemas, skipped)
    payloads: Sequence[bytes] = Payloads(entry.data, offsets)
    if skipped:
        payloads = [b"" if row in skipped else payload for row, payload in enumerate(payloads)]
    batch = codecs.decode(entry.codec, payloads)
    framed = [row for row in batch.errors if framing.is_framed(entry.payload(rows[row]))]
    batch.errors |= dict.fromkeys(framed, framing.NO_REGISTRY)
    return batch


def _forwarded(
    examples: bytes, statuses: list[tuple[int, LabelStatus]]
) -> list[tuple[str, LabelStatus]]:
    incoming, _ = messages.decode(examples)
    held, tenants = incoming.events, incoming.events.head["tenant"].tolist()
    return [(qualified_id(id_of(held, row), tenants[row]), status) for row, status in statuses]


def _reconcile(settings: SavedSettings, config: Config, seeded: bool) -> Config:
    """Fill the gaps in `config` from a service's settings, and refuse what may not change."""
    fill = saved_settings.adopted if seeded else saved_settings.resumed
    config = fill(settings, config)
    saved_settings.check(settings, config, from_file=False)
    return config
