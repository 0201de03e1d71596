"""The ids of the latest examples, so that an explanation can name its neighbours."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, int64, struct_dtype
from streamclf.persist.state import State

_ID_SPAN = struct_dtype(
    key=np.uint64,  # the hash of the id
    begin=np.int64,  # where the id is in `text`, counting every byte ever written there
    end=np.int64,
)
_USUAL_BYTES = 48  # A UUID and a prefix.
_ROOMY_WINDOW = 8192  # A window no larger than this has room for ids of any length.


class RecentIds(NamedTuple):
    """Two ring buffers, which overwrite their oldest items."""

    spans: StructArray
    text: Bytes
    next: Ints  # the next span, and the next byte


def create(examples: int) -> RecentIds:
    room = max(examples * _USUAL_BYTES, min(examples, _ROOMY_WINDOW) * limits.ID_BYTES)
    text = np.zeros(1 << (room - 1).bit_length(), np.uint8)
    return RecentIds(np.zeros(examples, _ID_SPAN), text, np.zeros(2, np.int64))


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


def by_key(ids: RecentIds) -> dict[int, str]:
    """Give all that `find` could."""
    held = state(ids).arrays
    text, ends = held["text"].tobytes(), held["lengths"].cumsum().tolist()
    names = [text[begin:end].decode(errors="replace") for begin, end in pairwise([0, *ends])]
    return dict(zip(held["keys"].tolist(), names, strict=True))


def erase(ids: RecentIds, keys: NDArray[np.uint64]) -> None:
    """Remove some ids, and leave no byte of them."""
    if not len(ids.spans):
        return
    held = state(ids).arrays
    kept = ~np.isin(held["keys"], keys)
    text = held["text"][np.repeat(kept, held["lengths"])]
    for array in ids:
        array[:] = 0
    arrays = {"keys": held["keys"][kept], "lengths": held["lengths"][kept], "text": text}
    restore(ids, State(arrays=arrays))


def state(ids: RecentIds) -> State:
    """Give the ids that are still whole, oldest first."""
    spans, written = np.roll(ids.spans, -ids.next[0]), int(ids.next[1])
    spans = spans[(spans["end"] > 0) & (spans["begin"] >= written - len(ids.text))]
    lengths = spans["end"] - spans["begin"]
    text = np.roll(ids.text, -written)[len(ids.text) - lengths.sum() :]
    return State(arrays={"keys": spans["key"], "lengths": lengths, "text": text})


def restore(ids: RecentIds, saved: State) -> None:
    """Fill new rings with as many of the saved ids as they hold."""
    saved.require("list of recent ids", 1)
    keys = saved.array("keys", np.uint64)
    lengths, text = saved.array("lengths", np.int64, keys.shape), saved.array("text", np.uint8)
    if lengths.sum() != len(text) or (lengths <= 0).any():
        raise ValueError("the recent ids do not match their text")
    fitting = int(np.count_nonzero(lengths[::-1].cumsum() <= len(ids.text)))
    kept = min(fitting, len(ids.spans))
    if not kept:
        return
    spans, ends = ids.spans[:kept], lengths[-kept:].cumsum()
    spans["key"], spans["begin"], spans["end"] = keys[-kept:], ends - lengths[-kept:], ends
    ids.text[: ends[-1]] = text[-ends[-1] :]
    ids.next[:] = kept % len(ids.spans), ends[-1]
