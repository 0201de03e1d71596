from itertools import product

from streamclf.kafka.assignment import assign_shards


def test_shards_are_spread_evenly_and_a_newcomer_moves_the_fewest():
    for shards, members in product(range(1, 13), range(1, 7)):
        before = assign_shards(shards, {f"m{n}": {} for n in range(members)})
        claims = {member: dict.fromkeys(owned, (True, 1)) for member, owned in before.items()}
        after = assign_shards(shards, claims | {"new": dict.fromkeys(range(shards), (False, 2))})
        sizes = [len(owned) for owned in after.values()]
        assert sorted(shard for owned in after.values() for shard in owned) == list(range(shards))
        assert max(sizes) - min(sizes) <= 1
        assert all(set(after[member]) <= set(before[member]) for member in before)
        assert len(after["new"]) == shards // (members + 1)


def test_an_orphaned_shard_goes_to_the_warmest_standby():
    assert assign_shards(1, {"a": {0: (False, 9)}, "b": {0: (False, 3)}, "c": {}})["a"] == [0]
