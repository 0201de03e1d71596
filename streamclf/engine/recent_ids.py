"""The ids of the latest examples, so that an explanation can name its neighbours."""

from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, int64, struct_dtype

_SPAN = struct_dtype(key=np.uint64, begin=np.int64, end=np.int64)
_USUAL_BYTES = 48


class RecentIds(NamedTuple):
    """Two rings. A span's offsets count every byte ever written."""

    spans: StructArray
    text: Bytes
    next: Ints  # the next span, and the next byte


def create(reach: int) -> RecentIds:
    room = max(reach * _USUAL_BYTES, min(reach, 8192) * limits.ID_BYTES)
    text = np.zeros(1 << (room - 1).bit_length(), np.uint8)
    return RecentIds(np.zeros(reach, _SPAN), text, np.zeros(2, np.int64))


@inline
def add(ids: RecentIds, event: Struct, text: Bytes) -> None:
    if not len(ids.spans):
        return
    span, mask = ids.spans[ids.next[0]], len(ids.text) - 1
    span.key, span.begin = event.key, ids.next[1]
    span.end = span.begin + int64(event.id_end - event.id)
    for offset in range(span.end - span.begin):
        ids.text[np.uint64((span.begin + offset) & mask)] = text[np.uint64(event.id + offset)]
    ids.next[0], ids.next[1] = ids.next[0] + 1 if ids.next[0] + 1 < len(ids.spans) else 0, span.end


def find(ids: RecentIds, key: int) -> str | None:
    matches = ids.spans[ids.spans["key"] == np.uint64(key)]
    if not len(matches):
        return None
    _, begin, end = matches[matches["begin"].argmax()].item()
    if begin < ids.next[1] - len(ids.text):
        return None
    return ids.text.take(np.arange(begin, end) % len(ids.text)).tobytes().decode(errors="replace")
