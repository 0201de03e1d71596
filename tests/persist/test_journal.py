import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamclf.persist.journal import DamagedEntryError, JournalEntry
from streamclf.persist.versions import FORMAT, REVISION, NewerReleaseError


def example(**changes):
    columns = {
        "times_ms": np.array([5, -1, 2**62]),
        "feedback": np.array([False, True, False]),
        "positions": np.array([7, 0, 8]),
        "source": np.array([0, 1, 0]),
        "sources": ["events-0-", "labels-0-"],
        "replication": [b"one", b"two"],
        "replicates_first": True,
        "received_ms": 1_700_000_000_000,
        "defaults_until": (5, 6),
        "skipped": [2],
        "codec": "avro",
        "settings": {"all": {"model": "nb"}},
        "revision": 1,
        "extra": {"offsets": {"events": [9]}},
    }
    return JournalEntry.of(41, [b'{"x": 1}', b"", b"\xff"], **columns | changes)


@pytest.mark.parametrize("entry", [example(), JournalEntry(1), JournalEntry.of(2, [b"{}"])])
def test_an_entry_survives_encoding(entry):
    copy = JournalEntry.decode(entry.encode())
    for name, value in vars(entry).items():
        assert_array_equal(getattr(copy, name), value)


def test_every_truncation_and_flipped_bit_is_noticed():
    encoded = example().encode()
    damaged = [encoded[:length] for length in range(len(encoded))]
    for bit in range(8 * len(encoded)):
        flipped = bytearray(encoded)
        flipped[bit // 8] ^= 1 << bit % 8
        damaged.append(bytes(flipped))
    for data in damaged:
        with pytest.raises((DamagedEntryError, NewerReleaseError)):
            JournalEntry.decode(data)


@pytest.mark.parametrize(
    "changes", [{"source": np.array([0, 2, 0])}, {"times_ms": np.array([1])}, {"replication": [3]}]
)
def test_a_right_checksum_does_not_excuse_wrong_contents(changes):
    with pytest.raises(DamagedEntryError):
        JournalEntry.decode(example(**changes).encode())


def test_a_later_format_asks_for_an_upgrade():
    encoded = example().encode()
    with pytest.raises(NewerReleaseError, match=rf"format {FORMAT + 1}.*upgrade"):
        JournalEntry.decode(encoded[:4] + bytes([FORMAT + 1]) + encoded[5:])


def test_a_later_revision_asks_for_an_upgrade_whatever_its_fields_hold():
    with pytest.raises(NewerReleaseError, match=rf"revision {REVISION + 1}.*upgrade"):
        JournalEntry.decode(example(revision=REVISION + 1, replication=[3]).encode())
