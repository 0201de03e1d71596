"""Who gave a label: the field that `fields.labeller` names, which is spelled as an id is."""

from functools import lru_cache
from hashlib import blake2b

from streamclf import limits
from streamclf.jit import StructArray
from streamclf.records.batch import Batch
from streamclf.records.ids import ids_of

NOBODY = 0
"""The code of a label that names no labeller."""


@lru_cache(4096)
def labeller_code(name: str) -> int:
    """Give the hash that stands for a labeller in events, in the log and between shards."""
    return int.from_bytes(blake2b(_cut(name).encode(), digest_size=8).digest()) >> 1 or 1


def read_labellers(batch: Batch, field: str, head: StructArray) -> list[str | None]:
    """Write each record's labeller into its event, and return their names."""
    names = [name and _cut(name) for name in ids_of(batch, field)]
    head["labeller"] = [labeller_code(name) if name else NOBODY for name in names]
    return names


def _cut(name: str) -> str:
    return name.strip()[: limits.ID_BYTES]
