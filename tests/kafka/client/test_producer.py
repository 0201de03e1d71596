"""Producing within the limits that a cluster sets, and through its failures."""

import asyncio
import random
import signal

import pytest
from aiokafka import errors

from scripts.rig import until
from streamclf.kafka.chunking import split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import CommittedOffset, connect
from streamclf.kafka.client.producer import ProduceBatch, open_producer
from streamclf.kafka.client.record_batches import strings
from streamclf.kafka.client.transactions import TransactionManager
from tests.kafka.support import configure


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_a_full_batch_still_fits_once_the_topic_has_compressed_it(rig, codec):
    rig.create(rig.results, settings={"compression.type": codec, "max.message.bytes": "1000012"})
    kafka, batch = configure(rig).kafka, ProduceBatch()
    async with connect(kafka) as cluster, open_producer(kafka, [rig.results]) as producer:
        limit = await cluster.batch_limit(rig.results)
        batch.add(TopicPartition(rig.results, 0), split(random.Random(0).randbytes(10**6), limit))
        assert list((await producer.send(batch)).values()) == [[range(1), range(1, 2)]]


async def test_a_transaction_timeout_above_the_brokers_limit_is_lowered(rig):
    rig.create(rig.results)
    batch = ProduceBatch()
    batch.add(TopicPartition(rig.results, 0), split(b"value", 1000))
    opening = open_producer(configure(rig).kafka, [rig.results], rig.name, seconds=86_400)
    async with opening as producer, producer.transaction():
        assert list((await producer.send(batch)).values()) == [[range(1)]]


async def commit(producer, messages):
    batch = ProduceBatch()
    for topic, message in messages.items():
        batch.add_by_key(topic, 1, 10**6, strings([b"key"]), strings([message]))
    async with producer.transaction():
        await producer.send(batch)


async def test_a_refused_batch_fails_its_transaction_and_the_next_producer_aborts_it(rig):
    kafka, topics = configure(rig).kafka, [rig.events, rig.results]
    rig.create(rig.events)
    rig.create(rig.results, settings={"max.message.bytes": "1000"})
    async with open_producer(kafka, topics, rig.name) as first:
        with pytest.raises(errors.MessageSizeTooLargeError):
            await commit(first, {rig.events: b"half", rig.results: bytes(2000)})
    async with open_producer(kafka, topics, rig.name) as second:
        await commit(second, {rig.events: b"whole"})
    assert until(lambda: [message.value() for message in rig.messages(rig.events)]) == [b"whole"]


async def test_a_silent_broker_holds_up_neither_a_commit_nor_a_close(rig, broker):
    rig.create(rig.events)
    tasks = asyncio.all_tasks()
    try:
        async with open_producer(configure(rig).kafka, [rig.events], rig.name) as opened:
            opened._seconds = 0.2
            broker.process.send_signal(signal.SIGSTOP)
            with pytest.raises(TimeoutError):
                await commit(opened, {rig.events: b"value"})
        assert asyncio.all_tasks() == tasks
    finally:
        broker.process.send_signal(signal.SIGCONT)


def test_sequence_numbers_wrap_to_zero():
    manager, partition = TransactionManager(None, "any"), TopicPartition("any", 0)
    numbers = [manager.number(partition, records)[2] for records in (2**31 - 2, 5, 1)]
    assert numbers == [0, 2**31 - 2, 3]


async def test_every_request_is_harmless_to_repeat_after_its_reply_was_lost(rig):
    rig.create(rig.events, 2)
    kafka, batch, values = configure(rig).kafka, ProduceBatch(), [b"%03d" % n for n in range(30)]
    batch.add_by_key(rig.events, 2, 130, strings(values), strings(values))
    offsets = {TopicPartition(rig.events, 0): CommittedOffset(7, "note")}
    async with open_producer(kafka, [rig.events], rig.name) as producer:
        real, lose = producer._client.send, {}

        async def lose_every_other(node, request, **options):
            reply, kind = await real(node, request, **options), type(request).__name__
            lose[kind] = not lose.get(kind) and "Coordinator" not in kind
            if lose[kind]:
                raise errors.KafkaConnectionError
            return reply

        producer._client.send = lose_every_other
        async with producer.transaction():
            written = await producer.send(batch)
            await producer.send_offsets(rig.name, offsets)
    assert sorted(until(lambda: [m.value() for m in rig.messages(rig.events)])) == values
    for spans in written.values():
        assert len(spans) > 1
        assert [offset for span in spans for offset in span] == list(range(spans[-1].stop))
    async with connect(kafka) as cluster:
        assert await cluster.committed(rig.name) == offsets


async def test_a_producer_whose_send_was_cut_short_sends_and_commits_nothing_more(rig):
    rig.create(rig.events)
    async with open_producer(configure(rig).kafka, [rig.events], rig.name) as producer:
        sending = asyncio.create_task(commit(producer, {rig.events: b"lost"}))
        await asyncio.sleep(0)
        sending.cancel()
        await asyncio.wait([sending])
        with pytest.raises(errors.KafkaError, match="earlier send"):
            await producer.send(ProduceBatch())
        with pytest.raises(errors.KafkaError, match="not committed"):
            await commit(producer, {})
