"""The kernel that reads keys and headers, against aiokafka's own writer of record batches."""

import numpy as np
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from streamclf.kafka.client.headers import encode_headers, header_values, keys_of, select_headers
from streamclf.kafka.client.record_batches import strings, unpack

NAMES = ["a", "A", "ab", "b", "", "\u00e9"]


@pytest.mark.parametrize("seed", range(5))
def test_keys_and_headers_are_read_as_they_were_written(seed):
    rng = np.random.default_rng(seed)

    def value():
        return None if rng.random() < 0.2 else rng.bytes(rng.choice([0, 3, 200]))

    def headers():
        return [(str(name), value()) for name in rng.choice(NAMES, rng.integers(4))]

    sent = [(value(), headers()) for _ in range(60)]
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    for offset, (key, own) in enumerate(sent):
        builder.append(offset, 0, key, b"{}", own)
    order = rng.permutation(50)
    fetched = unpack(bytes(builder.build()), 10, [], 1 << 20, with_keys=True).records
    metadata, sent = fetched.reordered(order).metadata, [sent[10 + row] for row in order]
    assert keys_of(metadata).tolist() == [key or b"" for key, _ in sent]
    last = [{name.lower(): item for name, item in own}.get("a") or b"" for _, own in sent]
    assert header_values(metadata, "a").tolist() == last
    for (_, own), found in zip(sent, select_headers(metadata, ["ab", "b"]).tolist(), strict=True):
        wanted = tuple(pair for pair in own if pair[0] in ("ab", "b"))
        if all(item is not None for _, item in wanted):
            assert found == (encode_headers(wanted) if wanted else b"")


def test_malformed_metadata_is_not_read_past_its_end():
    rng = np.random.default_rng(0)
    damaged = [
        rng.choice([0, 1, 2, 97, 200], rng.integers(12)).astype(np.uint8).tobytes()
        for _ in range(2000)
    ]
    metadata = strings(damaged)
    for read in (
        keys_of(metadata),
        header_values(metadata, "a"),
        select_headers(metadata, ["a", ""]),
    ):
        assert (np.diff(read.offsets) <= np.diff(metadata.offsets)).all()
