import numpy as np
import pytest

from streamclf.jit import kernel, struct_dtype
from streamclf.jit.hash_table import entry_at, locate, new_index, point, probe

KEYED = struct_dtype(key=np.uint64)


@kernel
def _number_keys(index, entries, keys, hashes, numbers):
    """Number each distinct key in order of first appearance."""
    count = 0
    for at in range(len(keys)):
        slot = locate(index, entries, keys[at], hashes[at])
        if entry_at(index, slot) < 0:
            entries[count].key = keys[at]
            point(index, slot, hashes[at], count)
            count += 1
        numbers[at] = entry_at(index, slot)


@kernel
def _count_keys(table_keys, counts, keys, homes):
    for at in range(len(keys)):
        slot = probe(table_keys, counts, keys[at], homes[at])
        table_keys[slot] = keys[at]
        counts[slot] += 1


@pytest.mark.parametrize(
    "hashed",
    [
        lambda keys: keys * np.uint64(0x9E3779B97F4A7C15),
        lambda keys: keys,
        lambda keys: keys << np.uint64(32),
        lambda keys: np.full_like(keys, 2**64 - 1),
    ],
    ids=["spread", "one-tag", "one-home", "all-collide-at-the-end"],
)
@pytest.mark.parametrize("distinct", [1, 2, 102, 500])
def test_an_index_matches_a_dict(hashed, distinct, rng):
    keys, expected = rng.integers(distinct, size=4000, dtype=np.uint64), {}
    numbers = np.empty(len(keys), np.int64)
    _number_keys(new_index(distinct), np.zeros(distinct, KEYED), keys, hashed(keys), numbers)
    assert numbers.tolist() == [expected.setdefault(key, len(expected)) for key in keys.tolist()]


def test_probing_matches_a_dict_in_a_table_of_any_length(rng):
    keys = rng.integers(100, size=2000, dtype=np.uint64)
    table_keys, counts = np.zeros(101, np.uint64), np.zeros(101, np.int64)
    _count_keys(table_keys, counts, keys, 95 + keys % 6)
    found = dict(zip(table_keys[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
    assert found == {key: keys.tolist().count(key) for key in set(keys.tolist())}


def test_an_index_always_has_a_vacant_slot():
    for entries in range(300):
        slots = len(new_index(entries))
        assert slots > entries
        assert slots.bit_count() == 1
