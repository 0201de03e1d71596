import asyncio
from contextlib import closing
from unittest.mock import AsyncMock

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import connect
from streamclf.kafka.client.fetcher import IDLE_WAIT_MS, Fetcher
from tests.kafka.support import configure


async def test_records_in_slow_tiered_storage_are_waited_for(rig):
    """Like Kafka 3.6, this broker gives up a read that takes longer than the fetch may wait."""
    rig.create(rig.events)
    rig.produce(rig.events, [b"remote"])
    partition, read_ms, waits = TopicPartition(rig.events, 0), 3000, []
    async with connect(configure(rig).kafka) as cluster, asyncio.timeout(60):
        real = cluster.client.send

        async def send(node, request):
            waits.append(request._max_wait_ms)
            reply = await real(node, request)
            answers = reply.topics[0][1]
            answers[0] = answers[0] if waits[-1] >= read_ms else (*answers[0][:-1], b"")
            return reply

        with closing(Fetcher(cluster, AsyncMock())) as fetcher:
            await fetcher.add(partition, 0)
            cluster.client.send, found = send, []
            while len(waits) < 3:
                fetcher.request([partition], IDLE_WAIT_MS)
                await fetcher.wait(60)
                found += [value for _, fetched in fetcher.collect() for value in fetched.values()]
    assert found == [b"remote"]
    assert waits[2] == IDLE_WAIT_MS  # At the log's end nothing is held up.
