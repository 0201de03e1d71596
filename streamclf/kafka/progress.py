"""What a shard remembers beside its engine, and what it tells the other shards."""

from collections.abc import Mapping
from typing import Any

import msgspec
from aiokafka import TopicPartition

Offsets = dict[str, dict[int, int]]
"""By topic and partition, the offset to read next."""


class Letter(msgspec.Struct, omit_defaults=True):
    """One message on the lessons topic."""

    shard: int
    sequence: int
    """Of the journal entry with which it was written."""
    taken: dict[int, int]
    """How far its writer has read each other shard's letters."""
    lessons: list[bytes] = []
    tally: bytes | None = None
    metrics_due: bool = False
    backlog_ms: int | None = None
    """The record time that its writer has reached, if it has labels still to read."""


class Step(msgspec.Struct, omit_defaults=True):
    """How one journal entry changes `Progress`."""

    offsets: Offsets = {}
    topic_ids: dict[str, str] = {}
    letters: list[Letter] = []
    """Without their lessons, which are in the entry itself."""
    saved: int = 0
    settings: dict[str, Any] | None = None
    """A new owner's. Some may change between runs, and a replay must change them where it did."""


class Progress(msgspec.Struct):
    journal_id: str
    seeded: bool = False
    """The service began from a model file, whose settings stand in for any left unset."""
    sequence: int = 0
    journal_offset: int = 0
    """Where the entry after `sequence` is to be looked for."""
    weight: int = 0
    """The work of replaying every entry so far, in bytes."""
    saved: int = 0
    """The `weight` that the latest snapshot covers."""
    offsets: Offsets = {}
    topic_ids: dict[str, str] = {}
    peers: dict[int, Letter] = {}
    """Each other shard's latest letter, with its latest tally."""

    def offset(self, partition: TopicPartition) -> int | None:
        return self.offsets.get(partition.topic, {}).get(partition.partition)

    def moved(self, positions: Mapping[TopicPartition, int]) -> Offsets:
        """Those of the positions that are news."""
        return nested({key: at for key, at in positions.items() if at != self.offset(key)})

    def tallies(self) -> list[bytes]:
        return [letter.tally for _, letter in sorted(self.peers.items()) if letter.tally]

    def advance(self, step: Step, weight: int) -> None:
        self.sequence += 1
        self.weight += weight
        self.saved = max(self.saved, step.saved)
        for topic, topic_id in step.topic_ids.items():
            if self.topic_ids.get(topic) != topic_id:
                self.topic_ids[topic], self.offsets[topic] = topic_id, {}
        for topic, offsets in step.offsets.items():
            self.offsets.setdefault(topic, {}).update(offsets)
        for letter in step.letters:
            tally = letter.tally or self.peers.get(letter.shard, letter).tally
            self.peers[letter.shard] = msgspec.structs.replace(letter, tally=tally)


def nested(positions: Mapping[TopicPartition, int]) -> Offsets:
    offsets: Offsets = {}
    for (topic, partition), offset in positions.items():
        offsets.setdefault(topic, {})[partition] = offset
    return offsets
