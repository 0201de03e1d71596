"""Which worker gets which shard: a sticky assignment that prefers the warmest standby."""

from collections.abc import Mapping

import msgspec

Claims = dict[int, tuple[bool, int]]
"""For each shard that a worker has in memory: whether it owns it, and up to which entry.

Any member may lead the group, whatever its release, so the JSON of this must never change.
"""


def encode_claims(claims: Claims) -> bytes:
    return msgspec.json.encode(claims)


def assign_encoded(shards: int, encoded: Mapping[str, bytes]) -> dict[str, list[int]]:
    """Call `assign_shards` with each member's `encode_claims`."""
    claims = {member: msgspec.json.decode(data, type=Claims) for member, data in encoded.items()}
    return assign_shards(shards, claims)


def assign_shards(shards: int, claims: Mapping[str, Claims]) -> dict[str, list[int]]:
    """Spread the shards evenly, each if possible to the worker that is best prepared for it."""
    least, spare = divmod(shards, len(claims))
    shares: dict[str, list[int]] = {member: [] for member in claims}
    bids = [
        (claims[member].get(shard, (False, -1)), member, shard)
        for member in claims
        for shard in range(shards)
    ]
    free = set(range(shards))
    for _, member, shard in sorted(bids, reverse=True):
        held = len(shares[member])
        if shard in free and (held < least or (held == least and spare)):
            spare -= held == least
            shares[member].append(shard)
            free.remove(shard)
    return shares
