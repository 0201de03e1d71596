"""Dictionary encoding for the join's store: what many events have in common is kept once.

A layout is an event less all that is its own: the keys of its features, in order, and its tenant,
labeller and group. Most streams have a handful. One in which no two events are alike costs about
as much as it would without the dictionary.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Struct, StructArray, hash_table, inline, int64, kernel, struct_dtype
from streamclf.jit.hashing import GOLDEN_RATIO, mix

LAYOUT = struct_dtype(
    key=np.uint64,  # its hash
    labeller=np.int64,  # from here to `fleeting`, these are the fields of `EVENT`
    tenant=np.uint64,
    group=np.uint32,
    vectors=np.uint16,
    spelling=np.uint8,
    kind=np.uint8,
    fleeting=np.bool_,
    first=np.uint32,  # its features have the keys keys[first:last]
    last=np.uint32,
    founder=np.uint32,  # the entry that had it first, against which its bytes are counted
)
LAYOUTS_USED = struct_dtype(head=np.int64, keys=np.int64)
_LAYOUT_BYTES = LAYOUT.itemsize + hash_table.INDEX_SLOT.itemsize

FeatureKeys = NDArray[np.uint64]


class Layouts(NamedTuple):
    head: StructArray  # [layout]
    keys: FeatureKeys
    used: StructArray  # [1]
    by_hash: StructArray


def allocate(layouts: int, keys: int) -> Layouts:
    used, index = np.zeros(1, LAYOUTS_USED), hash_table.new_index(layouts)
    return Layouts(np.zeros(layouts, LAYOUT), np.empty(keys, np.uint64), used, index)


def indexed(head: StructArray, keys: FeatureKeys, used: StructArray) -> Layouts:
    """Make a dictionary of arrays that may be part filled."""
    layouts = Layouts(head, keys, used, hash_table.new_index(len(head)))
    if used[0].head:
        _index_layouts(layouts)
    return layouts


@inline
def bytes_of(layouts: int, keys: int) -> int:
    return int64(layouts) * _LAYOUT_BYTES + int64(keys) * 8


@inline
def copy_shared(target: Struct, source: Struct) -> None:
    """Copy the fields that a layout and an event have in common, from either to either."""
    target.labeller, target.tenant, target.group = source.labeller, source.tenant, source.group
    target.vectors, target.spelling = source.vectors, source.spelling
    target.kind, target.fleeting = source.kind, source.fleeting


@inline
def _small_fields(like: Struct) -> int:
    marks = int64(like.spelling) << 8 | int64(like.kind) << 1 | int64(like.fleeting)
    return int64(like.group) << 32 | int64(like.vectors) << 16 | marks


@inline
def _hash(like: Struct, keys: FeatureKeys) -> np.uint64:
    hashed = mix(like.tenant + np.uint64(_small_fields(like))) + np.uint64(like.labeller)
    for at in range(len(keys)):
        hashed = hashed * GOLDEN_RATIO + keys[at]
    return mix(hashed)


@inline
def _matches(layouts: Layouts, number: int, like: Struct, keys: FeatureKeys) -> bool:
    """Say whether a layout is the one sought. Its hash is too weak to be trusted with that."""
    layout = layouts.head[number]
    own = layouts.keys[layout.first : layout.last]
    same = len(own) == len(keys) and _small_fields(layout) == _small_fields(like)
    for at in range(len(keys) if same else 0):
        same &= own[at] == keys[at]
    return bool(same and layout.tenant == like.tenant and layout.labeller == like.labeller)


@inline
def intern(layouts: Layouts, like: Struct, keys: FeatureKeys, entry: int) -> int:
    """Give the number of the layout that has these keys and is otherwise `like` an event."""
    hashed, used = _hash(like, keys), layouts.used[0]
    slot = hash_table.locate(layouts.by_hash, layouts.head, hashed, hashed)
    number = hash_table.entry_at(layouts.by_hash, slot)
    if number >= 0 and _matches(layouts, number, like, keys):
        return number
    number, layout = int64(used.head), layouts.head[used.head]
    copy_shared(layout, like)
    layout.key, layout.founder = hashed, entry
    layout.first, layout.last = used.keys, used.keys + len(keys)
    for at in range(len(keys)):
        layouts.keys[used.keys + at] = keys[at]
    used.head, used.keys = number + 1, layout.last
    hash_table.point(layouts.by_hash, slot, hashed, number)
    return number


@kernel
def _index_layouts(layouts: Layouts) -> None:
    for number in range(layouts.used[0].head):
        layout = layouts.head[number]
        layout.key = _hash(layout, layouts.keys[layout.first : layout.last])
        slot = hash_table.locate(layouts.by_hash, layouts.head, layout.key, layout.key)
        hash_table.point(layouts.by_hash, slot, layout.key, number)
