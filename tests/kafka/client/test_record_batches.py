"""Our record batches against aiokafka's own, slower, reader and writer."""

import struct

import numpy as np
import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from streamclf.kafka.client import record_batches
from streamclf.kafka.client.record_batches import pack, partitions, strings, unpack

ABORT, COMMIT = b"\0\0\0\0", b"\0\0\0\1"


def resealed(batch):
    batch = bytearray(batch)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch)


def theirs(first, values, *, codec=0, producer=-1, key=None, flags=0, headers=()):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for step, value in enumerate(values):
        builder.append(step, 1000 - 7 * step, key, value, list(headers))
    batch = bytearray(builder.build())
    struct.pack_into(">q", batch, 0, first)
    batch[22] |= flags
    return resealed(batch)


def marker(offset, producer, kind):
    return theirs(offset, [b""] if kind else [], producer=producer, key=kind, flags=32)


def read(data, start=0, aborted=(), budget=1 << 30):
    fetched, following, _ = unpack(data, start, aborted, budget)
    return fetched.values(), following


def random_strings(rng, count):
    return [rng.bytes(rng.choice([0, 1, 63, 64, 200, 8191, 8192])) for _ in range(count)]


@pytest.mark.parametrize("codec", range(5))
def test_unpack_reads_what_the_client_writes(codec):
    values = [*random_strings(np.random.default_rng(codec), 90), b"", b"a" * 5_000_000]
    data = theirs(10, values, codec=codec, key=b"k", headers=[("h", b"v")])
    fetched, following, _ = unpack(data, 12, [], 1 << 30)
    assert fetched.values() == values[2:]
    assert fetched.positions.tolist() == list(range(12, following))
    assert fetched.times_ms.tolist() == [1000 - 7 * step for step in range(2, len(values))]


def test_one_fetch_may_mix_plain_and_compressed_batches():
    values = [bytes([65 + n]) * 500 for n in range(5)]
    batches = (theirs(n, [values[n]], codec=codec) for n, codec in enumerate([0, 4, 0, 1, 0]))
    assert read(b"".join(batches)) == (values, 5)


def test_a_tombstone_is_stepped_over_but_a_record_with_nothing_in_it_is_not():
    assert read(theirs(0, [b"a", None], key=b"k") + theirs(2, [None])) == ([b"a", b""], 3)


@pytest.mark.parametrize("limit", [200, 20_000, 10**6])
def test_the_client_reads_what_pack_writes(limit):
    rng = np.random.default_rng(limit)
    keys, values = random_strings(rng, 150), random_strings(rng, 150)
    found = []
    for packed in pack(strings(keys), strings(values), limit):
        assert len(packed.data) <= limit or packed.records == 1
        batch = DefaultRecordBatch(packed.with_header(77, True, (5, 1, 9)))
        assert batch.validate_crc()
        assert (batch.is_transactional, batch.producer_id, batch.base_sequence) == (True, 5, 9)
        found += [(record.key, record.value, record.timestamp) for record in batch]
    assert found == [(key or None, value, 77) for key, value in zip(keys, values, strict=True)]


def test_keys_go_where_the_java_client_sends_them():
    rng = np.random.default_rng(0)
    keys = [rng.bytes(length) for length in range(60)]
    expected = [(murmur2(key) & 0x7FFFFFFF) % 1009 for key in keys]
    assert partitions(strings(keys), 1009).tolist() == expected


def test_log_append_time_overrides_the_records_own():
    fetched, *_ = unpack(theirs(0, [b"a", b"b"], flags=8), 0, [], 1 << 30)
    assert fetched.times_ms.tolist() == [1000, 1000]


def test_aborted_records_and_markers_are_stepped_over():
    log = [
        theirs(0, [b"undone"], producer=1),
        theirs(1, [b"other"], producer=2),
        marker(2, 1, ABORT),
        theirs(3, [b"again"], producer=1),
        marker(4, 1, COMMIT),
    ]
    assert read(b"".join(log), aborted=[(1, 0)]) == ([b"other", b"again"], 5)


def test_an_empty_marker_wedges_nothing():
    assert read(marker(0, 1, None) + theirs(5, [b"next"])) == ([b"next"], 6)


def test_a_batch_cut_short_is_left_for_the_next_fetch():
    assert read(theirs(0, [b"a"]) + theirs(1, [b"b" * 99])[:-5]) == ([b"a"], 1)


def test_decompression_stops_at_the_budget():
    data = b"".join(theirs(n, [bytes(100_000)], codec=4) for n in range(50))
    assert read(data, budget=250_000)[1] == 3


def test_a_batch_that_expands_too_far_becomes_one_bad_record(monkeypatch):
    monkeypatch.setattr(record_batches, "INFLATED_BYTES", 1 << 20)
    values, following = read(theirs(0, [bytes(1 << 20)] * 2, codec=4) + theirs(2, [b"next"]))
    assert (values[1:], following) == ([b"next"], 3)
    assert b"does not expand within 1 MiB" in values[0]


@pytest.mark.parametrize("codec", range(1, 8))
def test_so_does_a_batch_that_its_codec_cannot_read(codec):
    values, _ = read(theirs(0, [b"plain"], flags=codec) + theirs(1, [b"next"]))
    assert (b"does not expand" in values[0], values[1:]) == (True, [b"next"])


def test_damaged_records_are_never_read_out_of_bounds():
    rng = np.random.default_rng(0)
    whole = theirs(0, [b"some value"] * 5, key=b"key")
    with pytest.raises(CorruptRecordException):
        read(whole[:-1] + b"\1")
    refused = 0
    for _ in range(2000):
        damaged = bytearray(whole)
        damaged[rng.integers(57, len(whole))] = rng.integers(256)
        try:
            assert sum(map(len, read(resealed(damaged))[0])) < len(whole)
        except CorruptRecordException:
            refused += 1
    assert refused > 100
