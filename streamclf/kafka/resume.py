"""Where a shard resumes its inputs, and when it must not.

The journal is the authority on offsets. The group's are a copy, for lag monitors; the metadata of
each tells it from one that an operator has set.
"""

import logging
import re

from streamclf.errors import UserError
from streamclf.kafka.changelog import Changelog
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import CommittedOffset
from streamclf.kafka.client.leader_epochs import LogPosition
from streamclf.kafka.progress import Progress
from streamclf.kafka.topics import DamagedStateError, Topics

log = logging.getLogger(__name__)


def own_offset(offset: int, sequence: int) -> CommittedOffset:
    """Mark an offset as the service's own, committed with that journal entry."""
    return CommittedOffset(offset, f"streamclf entry {sequence} offset {offset}")


def sequence_of(committed: CommittedOffset) -> int | None:
    """Give the journal entry of an `own_offset`, or None if the offset is someone else's."""
    match = re.fullmatch(rf"streamclf entry (\d+) offset {committed.offset}", committed.metadata)
    return int(match[1]) if match else None


def check_events_topic(topics: Topics, progress: Progress) -> None:
    """Keep two services that share a name by mistake from coming to share a model."""
    topic, read = topics.kafka.events_topic, sorted(progress.topic_ids.keys() - {topics.updates})
    is_new = set(topics.events).isdisjoint(read)
    if progress.sequence and is_new and not topics.kafka.accept_offsets:
        raise UserError(
            f"service {topics.group} reads {' and '.join(read)}, not {topic}; give a second "
            "service its own `name`, or move this model there with --set kafka.accept_offsets=true"
        )


async def start_positions(
    changelog: Changelog, progress: Progress
) -> dict[TopicPartition, LogPosition]:
    """Give the place to read next in each of a shard's partitions, or refuse to go on."""
    topics, cluster = changelog.topics, changelog.cluster
    check_events_topic(topics, progress)
    committed = await cluster.committed(topics.group)
    found = {}
    for partition in topics.input_partitions(changelog.shard):
        foreign = committed.get(partition)
        if foreign and (sequence := sequence_of(foreign)):
            if sequence > progress.sequence:
                raise DamagedStateError(
                    f"the journal ends at entry {progress.sequence}, but {sequence} were written"
                )
            foreign = None
        offset, cause = await _start_offset(changelog, progress, partition, foreign)
        if cause:
            _accept(topics, f"{partition.topic}[{partition.partition}] {cause}", offset)
        stored = progress.position(partition)
        found[partition] = stored if offset == stored.offset and not cause else LogPosition(offset)
    for partition in topics.peer_partitions(changelog.shard):
        found[partition] = stored = progress.position(partition)
        trimmed = stored.offset < await cluster.start(partition)
        if trimmed or _was_recreated(topics, progress, partition):
            raise DamagedStateError(f"topic {partition.topic} has lost lessons not yet learned")
        if await _truncation(changelog, progress, partition) is not None:
            raise DamagedStateError(f"topic {partition.topic} was truncated")
    return found


async def _start_offset(
    changelog: Changelog,
    progress: Progress,
    partition: TopicPartition,
    foreign: CommittedOffset | None,
) -> tuple[int, str | None]:
    """Give the offset to read next and, if that skips or repeats anything, why."""
    offset, first = progress.offset(partition), await changelog.cluster.start(partition)
    if _was_recreated(changelog.topics, progress, partition):
        return first, "was re-created"
    if offset is None:
        return first, None
    if foreign and foreign.offset != offset and progress.sequence:
        reset = min(max(foreign.offset, first), await changelog.cluster.end(partition))
        return reset, f"had its group offset reset from {offset} to {foreign.offset}"
    if offset < first:
        return first, f"has expired: offsets {offset} to {first - 1} were deleted unread"
    if (cut := await _truncation(changelog, progress, partition)) is not None:
        cut = max(cut, first)
        return cut, f"was truncated: offsets {cut} to {offset - 1} were read, then lost"
    return offset, None


async def _truncation(
    changelog: Changelog, progress: Progress, partition: TopicPartition
) -> int | None:
    """Give the first offset that may no longer hold what was read, if any."""
    cluster, position = changelog.cluster, progress.position(partition)
    if (cut := await cluster.divergence(partition, position)) is None:
        cut = min(position.offset, await cluster.end(partition))
    before = [read for read in progress.fingerprints_of(partition) if read.offset < cut]
    while before and await cluster.has_replaced(partition, before.pop()):
        cut = before[-1].offset + 1 if before else 0
    return cut if cut < position.offset else None


def _was_recreated(topics: Topics, progress: Progress, partition: TopicPartition) -> bool:
    return topics.info[partition.topic].differs_from(progress.topic_ids.get(partition.topic, ""))


def _accept(topics: Topics, cause: str, offset: int) -> None:
    if not topics.kafka.accept_offsets:
        raise UserError(
            f"input {cause}; to keep the model and go on from offset {offset}, "
            "start once with --set kafka.accept_offsets=true"
        )
    log.warning("input %s; going on from offset %d", cause, offset)
