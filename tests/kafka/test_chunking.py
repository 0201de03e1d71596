import numpy as np
import pytest

from streamclf.kafka.chunking import Reassembler, split
from streamclf.kafka.client.record_batches import unpack

ANYONE = (-1, -1, -1)


@pytest.mark.parametrize("size", [1, 913, 914, 915, 1828, 50_000])
def test_a_message_of_any_size_is_split_and_joined(size):
    message, reassembler, found = np.random.default_rng(size).bytes(size), Reassembler(), []
    for packed in split(message, 1000):
        assert len(packed.data) <= 1000
        found += reassembler.feed(unpack(packed.with_header(0, False, ANYONE), 0, [], 1 << 30)[0])
    assert [joined.data for joined in found] == [message]
