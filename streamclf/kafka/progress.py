"""What a shard stores beside its engine, and what it sends to the other shards.

Fields are stored by name, so one with a default can be added without a new format.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.fingerprints import Fingerprint, thinned
from streamclf.kafka.client.leader_epochs import NO_EPOCH, EpochEntry, LogPosition
from streamclf.kafka.topics import DamagedStateError
from streamclf.persist.format1.journal import STOP_SIGN, migrate_progress, migrate_shard_update
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.versions import FORMAT, REVISION, refuse_newer
from streamclf.results.feedback import LabelStatus

Offsets = dict[str, dict[int, int]]
"""By topic and partition, the offset to read next."""
Epochs = dict[str, dict[int, EpochEntry]]
"""By topic and partition, the leader epoch of the last record that was read."""
_Value = TypeVar("_Value")

_EXTRA = "kafka"
"""The key of `Progress` in a snapshot's extras."""
_VERSIONS = {"format": FORMAT, "revision": REVISION}


class ReadProgress(msgspec.Struct, omit_defaults=True, frozen=True):
    """How far a shard has read its inputs, by which the others release their default labels."""

    asks: int = 0
    """The shard's last entry with records. The others are to read all that came before it."""
    answered: dict[int, int] = {}
    """For each other shard, the latest `asks` for which this one has done so."""
    read_to_ms: int | None = None
    """The record time that it has reached, while it has a backlog."""
    reports_from_ms: int | None = None
    """The record time at which its backlog on the labels topic begins, while it has one."""


class ShardUpdate(msgspec.Struct, omit_defaults=True):
    """A message from one shard to all the others."""

    shard: int
    sequence: int
    """The journal entry in whose transaction it was sent."""
    consumed: dict[int, int]
    """For each other shard, the offset up to which the sender has journaled that one's updates."""
    replication: list[bytes] = []
    """The sender's replicated examples and forwarded labels, for `Engine.replicate`."""
    scores: bytes | None = None
    """The sender's `Engine.encoded_scores`, now and then."""
    metrics_due: bool = False
    """Whether the sender has passed a multiple of `metrics.every`."""
    watermark_ms: int | None = None
    """The record time that the sender has reached, while it has labels still to read."""
    time_ms: int | None = None
    """The record time of the sender's input, by which the others merge this with their own."""
    read: ReadProgress | None = None
    """This is sent by a service that gives default labels."""
    awaited: bool = False
    """Whether a request waits to hear what becomes of a label that is forwarded here."""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(_builtins(self) | _VERSIONS | STOP_SIGN)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            fields = msgspec.msgpack.decode(data, type=dict[str, Any])
            return msgspec.convert(_current(fields, "a shard's update", migrate_shard_update), cls)
        except (msgspec.DecodeError, TypeError):
            raise DamagedStateError(
                "the lessons topic holds a record that no shard wrote"
            ) from None


class _UpdateTime(msgspec.Struct):
    time_ms: int | None = None


def update_time_ms(data: bytes, timestamp: int) -> int:
    """Give an encoded update's record time. Format 1 has it in its record's `timestamp`."""
    try:
        time_ms = msgspec.msgpack.decode(data, type=_UpdateTime).time_ms
    except msgspec.DecodeError:  # `ShardUpdate.decode` says what is wrong.
        return timestamp
    return timestamp if time_ms is None else time_ms


class Reply(msgspec.Struct, array_like=True):
    """The answer to a record that a request waits for."""

    name: str
    """The record's topic, partition and offset, as in `JournalEntry.name_of`."""
    answer: bytes
    """It is JSON, or the reason if the record `is_rejected`."""
    is_rejected: bool
    is_waiting: bool
    """Whether it is a label whose event this shard lacks."""


class ProgressDelta(msgspec.Struct, omit_defaults=True):
    """How one journal entry changes `Progress`. It is stored in the entry's extras."""

    offsets: Offsets = {}
    """The offsets that have moved."""
    topic_ids: dict[str, str] = {}
    """The ids of the topics that a new owner reads."""
    updates: list[ShardUpdate] = []
    """The updates that were consumed. Their replicated examples are in the entry itself."""
    backlog_bytes: int | None = None
    """The owner's `Replica.backlog_bytes` before the entry, by which a standby knows its own."""
    epochs: Epochs = {}
    """The epochs that have changed."""
    fingerprints: dict[str, dict[int, Fingerprint]] = {}
    """That of each partition's last record in the entry."""
    amended: int = 0
    """A new owner's `Backstop.amended`. A replica that replayed that entry must be restored."""
    replies: list[Reply] = []
    claims: list[tuple[str, LabelStatus]] = []
    """The id and the status of each label in an `awaited` update that found its event here."""

    def to_extra(self) -> dict[str, Any]:
        return _builtins(self)

    @classmethod
    def from_extra(cls, extra: dict[str, Any]) -> Self:
        return msgspec.convert(extra, cls)


class Commit(NamedTuple):
    """A journal entry that has been committed."""

    sequence: int
    delta: ProgressDelta
    journal_offset: int
    """Where the next entry is to be looked for."""


OnCommit = Callable[[TopicPartition, Commit], None]
"""It hears of each commit to a journal."""


class Progress(msgspec.Struct):
    """Where a shard stands in its journal and its inputs. It is stored in a snapshot's extras."""

    journal_id: str = ""
    """The id of the journal's topic, by which a re-created one is told. An export has none."""
    seeded: bool = False
    """Whether the service began from a model file."""
    sequence: int = 0
    """The number of the last journal entry that was applied."""
    journal_offset: int = 0
    """Where the next entry is to be looked for."""
    offsets: Offsets = {}
    topic_ids: dict[str, str] = {}
    """The id of the topic that each name in `offsets` stood for."""
    peers: dict[int, ShardUpdate] = {}
    """Each other shard's latest update, with its latest scores."""
    epochs: Epochs = {}
    fingerprints: dict[str, dict[int, list[Fingerprint]]] = {}
    """Those of some records before each of the `offsets`, in order, and always of the last."""

    def offset(self, partition: TopicPartition) -> int | None:
        return self.offsets.get(partition.topic, {}).get(partition.partition)

    def epoch(self, partition: TopicPartition) -> EpochEntry:
        return self.epochs.get(partition.topic, {}).get(partition.partition, NO_EPOCH)

    def fingerprints_of(self, partition: TopicPartition) -> list[Fingerprint]:
        return self.fingerprints.get(partition.topic, {}).get(partition.partition, [])

    def position(self, partition: TopicPartition) -> LogPosition:
        last = self.fingerprints_of(partition)[-1:]
        return LogPosition(self.offset(partition) or 0, self.epoch(partition), *last)

    def take_over(self, other: "Progress", partition: TopicPartition) -> None:
        """Go on reading a partition where another stands."""
        topic, index = partition
        self.offsets.setdefault(topic, {})[index] = other.offsets[topic][index]
        self.epochs.setdefault(topic, {})[index] = other.epoch(partition)
        self.fingerprints.setdefault(topic, {})[index] = other.fingerprints_of(partition)

    def changed(self, epochs: Mapping[TopicPartition, EpochEntry]) -> Epochs:
        """Give those of the epochs that differ from the stored ones."""
        return by_topic({key: epoch for key, epoch in epochs.items() if epoch != self.epoch(key)})

    def moved(self, positions: Mapping[TopicPartition, int]) -> Offsets:
        """Give those of the positions that differ from the stored ones."""
        return by_topic({key: at for key, at in positions.items() if at != self.offset(key)})

    def peer_scores(self) -> list[bytes]:
        return [update.scores for _, update in sorted(self.peers.items()) if update.scores]

    def advance(self, delta: ProgressDelta) -> None:
        """Move past one journal entry."""
        self.sequence += 1
        for topic, topic_id in delta.topic_ids.items():
            if self.topic_ids.get(topic) != topic_id:
                self.topic_ids[topic] = topic_id
                self.offsets[topic], self.fingerprints[topic] = {}, {}
        for topic, offsets in delta.offsets.items():
            self.offsets.setdefault(topic, {}).update(offsets)
            kept, new = self.fingerprints.setdefault(topic, {}), delta.fingerprints.get(topic, {})
            for index, offset in offsets.items():  # An offset that was accepted can go back.
                earlier = [one for one in kept.get(index, ()) if one.offset < offset]
                kept[index] = thinned([*earlier, new[index]]) if index in new else earlier
        for topic, epochs in delta.epochs.items():
            self.epochs.setdefault(topic, {}).update(epochs)
        for update in delta.updates:
            scores = update.scores or self.peers.get(update.shard, update).scores
            self.peers[update.shard] = msgspec.structs.replace(update, scores=scores)

    def to_extra(self) -> dict[str, Any]:
        return {_EXTRA: msgspec.to_builtins(self, str_keys=True) | _VERSIONS}

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Give the progress in a snapshot. It is empty if no Kafka service wrote the snapshot."""
        if _EXTRA not in snapshot.extra:
            return cls()
        fields = _current(snapshot.extra[_EXTRA], "the service's snapshot", migrate_progress)
        return msgspec.convert(fields, cls, str_keys=True)


def by_topic(values: Mapping[TopicPartition, _Value]) -> dict[str, dict[int, _Value]]:
    nested: dict[str, dict[int, _Value]] = {}
    for (topic, partition), value in values.items():
        nested.setdefault(topic, {})[partition] = value
    return nested


def _builtins(struct: msgspec.Struct) -> dict[str, Any]:
    """Give a struct's fields for MessagePack, which can hold bytes as they are."""
    return dict(msgspec.to_builtins(struct, builtin_types=(bytes,)))


def _current(
    fields: dict[str, Any], subject: str, migrate: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    """Give stored fields in this release's format. Only format 1 does not name itself."""
    if "format" not in fields:
        return migrate(fields)
    refuse_newer(subject, fields["format"], fields.get("revision", REVISION))
    return fields
