"""Events as the engine holds them: in a batch, in its memory and in the lessons between shards.

Fields are named by hash, not by column, so that an event means the same in every process.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Bytes, Struct, StructArray, inline, struct_dtype
from streamclf.jit.arrays import extend

# What an event in a batch is.
BAD = 0
NAMED = 1  # it came with its id
GENERATED = 2  # it did not, so it is never a re-send
ANONYMOUS = 3  # it is labelled and nothing can refer to it, so it is not remembered
FEEDBACK = 4

# What a lesson from another shard is.
EXAMPLE = 5
CORRECTION = 6
FORWARDED = 7  # feedback whose event that shard does not have
CLAIM = 8  # the forwarded label has found its event
RELEASE = 9  # that shard has stopped looking for the label's event

EVENT = struct_dtype(
    key=np.uint64,  # the hash of the id
    fingerprint=np.uint64,  # the hash of the features, in any order
    time_ms=np.int64,
    serial=np.int64,  # how many events had come, this one included
    first=np.uint32,  # its features are features[first:last]
    last=np.uint32,
    first_token=np.uint32,
    last_token=np.uint32,
    id=np.uint32,  # its id is text[id:id_end]
    id_end=np.uint32,
    label=np.int32,  # -1 for none
    # The rest is for remembered events and lessons.
    proba=np.uint32,
    logits=np.uint32,
    classes=np.int16,
    previous=np.int16,  # the label that the event came with, or that a correction withdraws
    choice=np.int16,
    verdict=np.int16,
    lookers=np.int16,  # the shards that still look for an early label's event
    kind=np.uint8,
    fleeting=np.bool_,  # it has no id of its own, and once settled is unlikely to be named
)

FEATURE = struct_dtype(key=np.uint64, value=np.float64)
"""`key` is the field's key with its last two bits replaced by one of these."""
NUMBER, CATEGORY, TEXT = np.uint64(0), np.uint64(1), np.uint64(2)
SORT = np.uint64(3)

USED = struct_dtype(head=np.int64, features=np.int64, tokens=np.int64, text=np.int64)


class Events(NamedTuple):
    head: StructArray
    features: StructArray
    tokens: NDArray[np.uint32]
    text: Bytes
    used: StructArray
    """One record: how much of each array is filled."""


def allocate(events: int, features: int, tokens: int, text: int) -> Events:
    return Events(
        np.zeros(events, EVENT),
        np.empty(features, FEATURE),
        np.empty(tokens, np.uint32),
        np.empty(text, np.uint8),
        np.zeros(1, USED),
    )


def parts(events: Events) -> list[StructArray]:
    """The arrays, in the order of `USED`."""
    return [events.head, events.features, events.tokens, events.text]


def filled(events: Events) -> Events:
    """Views of the parts that are in use."""
    counts = events.used[0].item()
    head, features, tokens, text = (p[:n] for p, n in zip(parts(events), counts, strict=True))
    return Events(head, features, tokens, text, events.used)


def in_bounds(events: Events, classes: int) -> bool:
    """Whether events that were read from bytes are safe to hand to a kernel."""
    head = events.head
    spans = [
        (head["first"], head["last"], events.features, limits.RECORD_FIELDS),
        (head["first_token"], head["last_token"], events.tokens, limits.TOKENS),
        (head["id"], head["id_end"], events.text, 2 * limits.ID_BYTES),
    ]
    return all(
        ((begin <= end) & (end <= len(array)) & (end - begin <= most)).all()
        for begin, end, array, most in spans
    ) and all(((head[name] >= -1) & (head[name] < classes)).all() for name in ("label", "previous"))


def id_of(events: Events, index: int) -> str:
    event = events.head[index]
    return events.text[event.id : event.id_end].tobytes().decode(errors="replace")


@inline
def append(target: Events, source: Events, index: int, whole: bool) -> Struct:
    """Copy an event, `whole` or without its features, and return the copy's head.

    The target may be the source, when events only move towards the front.
    """
    used = target.used[0]
    target.head[used.head] = source.head[index]
    event = target.head[used.head]
    first, first_token, id_ = used.features, used.tokens, used.text
    if whole:
        used.features = extend(target.features, first, source.features, event.first, event.last)
        used.tokens = extend(
            target.tokens, first_token, source.tokens, event.first_token, event.last_token
        )
    used.text = extend(target.text, id_, source.text, event.id, event.id_end)
    used.head += 1
    event.first, event.first_token, event.id = first, first_token, id_
    event.last, event.last_token, event.id_end = used.features, used.tokens, used.text
    return event
