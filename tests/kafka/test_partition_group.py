"""Merging partitions by time, with a reader that hands records over in random pieces."""

import numpy as np
import pytest

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.leader_epochs import LogPosition
from streamclf.kafka.client.record_batches import FetchedRecords
from streamclf.kafka.partition_group import PartitionGroup
from streamclf.kafka.topics import Topics
from tests.support import configured

PARTITIONS = [TopicPartition(topic, n) for topic in ("labels", "events") for n in range(2)]


class PiecemealFetcher:
    partition_bytes = 100

    def __init__(self, times, rng):
        self.times, self.rng = times, rng
        self.positions, self.asked = {}, set()

    async def add(self, partition, offset, *_):
        self.positions[partition] = offset

    def behind(self, partition):
        return self.positions[partition] < len(self.times[partition])

    def request(self, partitions, wait_ms):
        self.asked.update(partitions)

    async def wait(self):
        pass

    def collect(self):
        for partition in sorted(self.asked):
            if self.rng.random() < 0.5:
                self.asked.remove(partition)
                first = self.positions[partition]
                times = self.times[partition][first : first + self.rng.integers(20)]
                offsets = range(first, first + len(times))
                self.positions[partition] = offsets.stop
                values = [f"{partition.topic}-{partition.partition}-{n}".encode() for n in offsets]
                yield partition, FetchedRecords.of(values, offsets, times)


@pytest.mark.parametrize("seed", range(20))
async def test_records_come_once_by_time_and_events_before_labels(seed):
    rng = np.random.default_rng(seed)
    times = {key: rng.integers(3, size=rng.integers(200)).cumsum().tolist() for key in PARTITIONS}
    inputs = PartitionGroup(
        PiecemealFetcher(times, rng), Topics(configured({"kafka.labels_topic": "labels"}))
    )
    for partition in PARTITIONS:
        await inputs.add(partition, LogPosition(0))
    found = []
    while inputs.positions() != {partition: len(times[partition]) for partition in PARTITIONS}:
        if polled := await inputs.poll(int(rng.integers(1, 40)), hold_updates=False):
            entry = polled.entry
            for row in range(len(entry)):
                name = f"{entry.sources[entry.source[row]]}{entry.positions[row]}"
                assert entry.payload(row) == name.encode()
                feedback = entry.feedback is not None and entry.feedback[row]
                assert feedback == name.startswith("labels")
                found.append((entry.times_ms[row], feedback, name))
    assert len({name for *_, name in found}) == len(found) == sum(map(len, times.values()))
    assert [record[:2] for record in found] == sorted(record[:2] for record in found)
