"""Telling a truncated log. `scripts/clusters.py` truncates a real one."""

from contextlib import closing
from unittest.mock import AsyncMock

import pytest

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import connect
from streamclf.kafka.client.failures import TruncationError
from streamclf.kafka.client.fetcher import Fetcher
from streamclf.kafka.client.leader_epochs import NO_EPOCH, EpochEntry, LogPosition
from tests.kafka.support import configure


@pytest.mark.parametrize(
    ("epoch", "end", "expected"),
    [(3, 100, None), (3, 500, None), (3, 70, 70), (2, 20, 20), (2, 500, 50), (-1, -1, 50)],
)
def test_where_a_log_diverges_from_offsets_50_to_99_of_epoch_3(epoch, end, expected):
    assert EpochEntry(3, 50).divergence(100, epoch, end) == expected


def test_a_service_without_epochs_never_diverges():
    assert EpochEntry(0, 0).divergence(100, -1, -1) is None


async def fetch(fetcher, partition):
    while not (found := list(fetcher.collect())):
        fetcher.request([partition], 0)
        await fetcher.wait()
    return found[0][1].values()


async def test_a_fetch_goes_on_only_from_an_epoch_that_the_log_has(rig):
    rig.create(rig.events)
    rig.produce(rig.events, [b"a", b"b", b"c"])
    partition = TopicPartition(rig.events, 0)
    async with connect(configure(rig).kafka) as cluster:
        with closing(Fetcher(cluster, AsyncMock())) as fetcher:
            await fetcher.add(partition, 0)
            assert await fetch(fetcher, partition) == [b"a", b"b", b"c"]
            assert fetcher.epoch_before(partition, 0) == NO_EPOCH
            assert (read := fetcher.epoch_before(partition, 3)) == EpochEntry(0, 0)
            assert await cluster.divergence(partition, LogPosition(3, read)) is None
            assert await cluster.divergence(partition, LogPosition(9, read)) == 3
            await fetcher.add(partition, 2, EpochEntry(7, 1))
            with pytest.raises(TruncationError, match="offset 1 as it was read"):
                await fetch(fetcher, partition)
