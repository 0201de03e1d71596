"""Each of these fails with aiokafka left to itself."""

import asyncio
import socket
import struct
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import uvloop
from aiokafka import TopicPartition, errors
from aiokafka.conn import AIOKafkaConnection

from streamclf.kafka.client import workarounds
from streamclf.kafka.client.cluster import Cluster, connect
from streamclf.kafka.client.fetcher import Fetcher
from streamclf.kafka.client.security import probe
from tests.kafka.support import configure


async def test_a_coordinator_error_is_not_read_as_no_offsets():
    replies = [
        SimpleNamespace(error_code=errors.CoordinatorLoadInProgressError.errno, topics=[]),
        SimpleNamespace(error_code=0, topics=[("events", [(0, 42, "", 0)])]),
    ]
    client = SimpleNamespace(coordinator_lookup=AsyncMock(), send=AsyncMock(side_effect=replies))
    assert await Cluster(client).committed("group") == {("events", 0): (42, "")}


async def test_an_error_on_one_partition_loses_nothing_of_another(rig):
    for topic in (rig.events, rig.labels):
        rig.create(topic)
        rig.produce(topic, [topic.encode()])
    async with connect(configure(rig).kafka) as cluster:
        with closing(Fetcher(cluster, AsyncMock(return_value=True))) as fetcher:
            for topic in (rig.events, rig.labels):
                await fetcher.add(TopicPartition(topic, 0), 0)
            real = cluster.client.send

            async def spoil(*args):
                cluster.client.send, reply = real, await real(*args)
                answers = reply.topics[1][1]
                answers[0] = (0, errors.NotLeaderForPartitionError.errno, *answers[0][2:])
                return reply

            cluster.client.send, found = spoil, []
            while len(found) < 2:
                fetcher.request(fetcher.positions, 100)
                await fetcher.wait()
                found += [value for _, fetched in fetcher.collect() for value in fetched.values()]
    assert sorted(found) == [rig.events.encode(), rig.labels.encode()]


async def test_asking_about_a_topic_does_not_create_it(rig):
    async with connect(configure(rig).kafka) as cluster:
        await cluster.client.add_topic(rig.events)
        await cluster.create(rig.results, 1, None, {})
        assert list(await cluster.describe([rig.events, rig.results])) == [rig.results]


async def test_brokers_that_have_all_moved_are_found_through_the_bootstrap_servers(rig):
    rig.create(rig.events)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        async with connect(configure(rig).kafka) as cluster, asyncio.timeout(60):
            brokers = cluster.client.cluster._brokers
            brokers[0] = brokers[0]._replace(port=nobody.getsockname()[1])
            assert await cluster.end(TopicPartition(rig.events, 0)) == 0


async def test_a_starting_broker_that_names_no_brokers_is_not_believed(rig, monkeypatch):
    rig.create(rig.events)
    kafka, real, empty = configure(rig).kafka, AIOKafkaConnection.send, 3

    async def send(connection, request, **options):
        nonlocal empty
        reply = await real(connection, request, **options)
        if empty and hasattr(reply, "brokers"):
            empty, reply.brokers, reply.topics = empty - 1, [], []
        return reply

    async with connect(kafka) as cluster:
        monkeypatch.setattr(AIOKafkaConnection, "send", send)
        assert "still starting" in await probe(kafka)
        with pytest.raises(errors.MetadataEmptyBrokerList):
            async with connect(kafka):
                pass
        assert list(await cluster.describe([rig.events])) == [rig.events]
    assert not empty


def test_a_connection_that_was_reset_is_not_offered_for_writing():
    async def reset_and_write():
        with socket.create_server(("127.0.0.1", 0)) as server:
            connection = AIOKafkaConnection(*server.getsockname())
            connection._do_version_lookup = AsyncMock()
            _, writer = await connection.connect()
            with server.accept()[0] as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        while not writer.is_closing():
            await asyncio.sleep(0)
        assert not connection.connected()
        with pytest.raises(ConnectionResetError):
            await writer.wait_closed()
        connection.close()

    workarounds.install()
    uvloop.run(reset_and_write())
