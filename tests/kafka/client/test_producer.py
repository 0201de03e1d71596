"""Producing within the limits that a cluster sets."""

import random

import pytest

from streamclf.kafka.chunking import split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import connect
from streamclf.kafka.client.producer import ProduceBatch, open_producer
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
