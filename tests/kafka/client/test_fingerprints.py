"""Telling a truncated log whose leader epoch has not changed."""

from contextlib import closing
from itertools import pairwise
from unittest.mock import AsyncMock

import numpy as np
import pytest

from streamclf.kafka.client import TopicPartition, workarounds
from streamclf.kafka.client.cluster import connect
from streamclf.kafka.client.failures import TruncationError
from streamclf.kafka.client.fetcher import Fetcher
from streamclf.kafka.client.fingerprints import Fingerprint, thinned
from tests.kafka.client.test_leader_epochs import fetch
from tests.kafka.support import configure


def test_the_fingerprints_that_are_kept_bound_what_is_read_again_at_any_age():
    kept = []
    for offset in np.random.default_rng(0).integers(1, 10, 5000).cumsum().tolist():
        kept = thinned([*kept, Fingerprint(offset, 0)])
    ages = [offset + 10 - fingerprint.offset for fingerprint in kept]
    assert (len(kept), kept[-1].offset) == (24, offset)
    assert kept[0].offset < 10
    assert max(older / newer for older, newer in pairwise(ages)) < 3


async def test_the_last_record_is_checked_once_the_connection_has_changed(rig):
    rig.create(rig.events)
    partition = TopicPartition(rig.events, 0)
    async with connect(configure(rig).kafka) as cluster:
        with closing(Fetcher(cluster, AsyncMock())) as fetcher:
            await fetcher.add(partition, 0)
            for value in (b"a", b"b"):
                rig.produce(rig.events, [value])
                assert await fetch(fetcher, partition) == [value]
                await workarounds.connection_to(cluster.client, 0).close()
            rig.produce(rig.events, [b"c"])
            fetcher._last[partition] = fetcher._last[partition]._replace(checksum=0)
            with pytest.raises(TruncationError, match="offset 1 as it was read"):
                await fetch(fetcher, partition)


@pytest.mark.parametrize(("policy", "replaced"), [("delete", True), ("compact", False)])
async def test_a_record_that_is_gone_was_replaced_unless_it_can_have_been_deleted(
    rig, policy, replaced
):
    rig.create(rig.events, settings={"cleanup.policy": policy})
    rig.produce(rig.events, [None, b"value"], key=b"key")  # A tombstone reads as no record.
    partition = TopicPartition(rig.events, 0)
    async with connect(configure(rig).kafka) as cluster:
        assert await cluster.has_replaced(partition, Fingerprint(0, 0)) == replaced
        if policy == "delete":
            await cluster.trim(partition, 1)
            assert not await cluster.has_replaced(partition, Fingerprint(0, 0))
