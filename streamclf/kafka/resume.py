"""Where a shard resumes its inputs, and when it must not.

The journal is the authority on offsets. The group's are a copy, for lag monitors; a note on each
tells them from an operator's.
"""

import logging
import re

from aiokafka import TopicPartition

from streamclf.errors import UserError
from streamclf.kafka.cluster import Committed
from streamclf.kafka.layout import DamagedStateError
from streamclf.kafka.progress import Progress
from streamclf.kafka.replica import Archive

log = logging.getLogger(__name__)


def noted(offset: int, sequence: int) -> Committed:
    return Committed(offset, f"streamclf entry {sequence} offset {offset}")


def sequence_of(committed: Committed) -> int | None:
    """The journal entry with which an offset was committed, or None if it is someone else's."""
    match = re.fullmatch(rf"streamclf entry (\d+) offset {committed.offset}", committed.note)
    return int(match[1]) if match else None


def check_events_topic(archive: Archive, progress: Progress) -> None:
    """Two services that share a name by mistake must not come to share a model."""
    layout, topic = archive.layout, archive.config.kafka.events_topic
    read = sorted(progress.topic_ids.keys() - {layout.lessons})
    if progress.sequence and topic not in read and not layout.kafka.accept_offsets:
        raise UserError(
            f"service {layout.group} reads {' and '.join(read)}, not {topic}; give a second "
            "service its own `name`, or move this model there with --set kafka.accept_offsets=true"
        )


async def positions(archive: Archive, progress: Progress) -> dict[TopicPartition, int]:
    layout, cluster = archive.layout, archive.cluster
    check_events_topic(archive, progress)
    committed = await cluster.committed(layout.group)
    found = {}
    for partition in layout.share(archive.shard):
        theirs = committed.get(partition)
        if theirs and (sequence := sequence_of(theirs)):
            if sequence > progress.sequence:
                raise DamagedStateError(
                    f"the journal ends at entry {progress.sequence}, but {sequence} were written"
                )
            theirs = None
        log_range = range(await cluster.start(partition), await cluster.end(partition) + 1)
        found[partition], cause = _decide(archive, progress, partition, log_range, theirs)
        if cause:
            _accept(archive, f"{partition.topic}[{partition.partition}] {cause}", found[partition])
    for partition in layout.peers(archive.shard):
        found[partition] = offset = progress.offset(partition) or 0
        if _replaced(archive, progress, partition) or offset < await cluster.start(partition):
            raise DamagedStateError(f"topic {partition.topic} has lost lessons not yet learned")
    return found


def _decide(
    archive: Archive,
    progress: Progress,
    partition: TopicPartition,
    log_range: range,
    theirs: Committed | None,
) -> tuple[int, str | None]:
    """The offset to read next and, if that skips or repeats anything, why."""
    offset, first, last = progress.offset(partition), log_range[0], log_range[-1]
    if _replaced(archive, progress, partition):
        return first, "was re-created"
    if offset is None:
        return first, None
    if theirs and theirs.offset != offset and progress.sequence:
        reset = min(max(theirs.offset, first), last)
        return reset, f"had its group offset reset from {offset} to {theirs.offset}"
    if offset < first:
        return first, f"has expired: offsets {offset} to {first - 1} were deleted unread"
    if offset > last:
        return last, f"was truncated: it ends at offset {last}, and {offset} had been read"
    return offset, None


def _replaced(archive: Archive, progress: Progress, partition: TopicPartition) -> bool:
    current = archive.layout.topics[partition.topic].id
    return progress.topic_ids.get(partition.topic, current) != current


def _accept(archive: Archive, cause: str, offset: int) -> None:
    if not archive.config.kafka.accept_offsets:
        raise UserError(
            f"input {cause}; to keep the model and go on from offset {offset}, "
            "start once with --set kafka.accept_offsets=true"
        )
    log.warning("input %s; going on from offset %d", cause, offset)
