import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamclf.errors import UserError
from streamclf.persist.journal import DamagedEntryError, Entry


def example(**changes):
    columns = {
        "times_ms": np.array([5, -1, 2**62]),
        "feedback": np.array([False, True, False]),
        "positions": np.array([7, 0, 8]),
        "source": np.array([0, 1, 0]),
        "sources": ["events-0-", "labels-0-"],
        "lessons": [b"one", b"two"],
        "extra": {"offsets": {"events": [9]}},
    }
    return Entry.of(41, [b'{"x": 1}', b"", b"\xff"], **columns | changes)


@pytest.mark.parametrize("entry", [example(), Entry(1), Entry.of(2, [b"{}"])])
def test_an_entry_survives_encoding(entry):
    copy = Entry.decode(entry.encode())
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
        with pytest.raises((DamagedEntryError, UserError)):
            Entry.decode(data)


@pytest.mark.parametrize(
    "changes", [{"source": np.array([0, 2, 0])}, {"times_ms": np.array([1])}, {"lessons": [3]}]
)
def test_a_right_checksum_does_not_excuse_wrong_contents(changes):
    with pytest.raises(DamagedEntryError):
        Entry.decode(example(**changes).encode())


def test_a_later_format_asks_for_an_upgrade():
    encoded = example().encode()
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        Entry.decode(encoded[:4] + b"\2" + encoded[5:])
