"""Events as the engine holds them: in a batch, in the example log and on their way between shards.

Fields are named by hash, not by column, so that an event means the same in every process.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Bytes, Struct, StructArray, inline, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.persist.state import State

# What the encoder can tell of a record on its own, which is an event's `kind`.
BAD = 0  # it was refused
NAMED = 1  # it came with its id
GENERATED = 2  # it did not, so it is never a re-send
ANONYMOUS = 3  # it is labelled and nothing can refer to it, so it is not remembered
FEEDBACK = 4  # it is an id and a label
TICK = 5  # it stands for no record, and only lets timers fire

UNWEIGHTED = -1.0
"""The weight of a record that names none: one for an event, and its event's for feedback."""

EVENT = struct_dtype(
    key=np.uint64,  # the hash of the id, and of the tenant if there is one
    fingerprint=np.uint64,  # the hash of the features, in any order
    time_ms=np.int64,  # Unix time, or zero for none
    weight=np.float64,  # or `UNWEIGHTED`
    labeller=np.int64,  # the code of whoever gave its label, or zero
    tenant=np.uint64,  # the code of its tenant, or zero
    group=np.uint32,  # the code of its value of `metrics.by`, or zero
    first=np.uint32,  # its features are features[first:last]
    last=np.uint32,
    first_token=np.uint32,  # its tokens are tokens[first_token:last_token]
    last_token=np.uint32,
    id=np.uint32,  # its id is text[id:id_end]
    id_end=np.uint32,
    label=np.int32,  # -1 for none
    vectors=np.uint16,  # so many of its last tokens are its `vectors`,
    spelling=np.uint8,  # and so many before those are its `text.spelling`
    kind=np.uint8,
    fleeting=np.bool_,  # it has no id of its own, and once labelled is unlikely to be named again
)

FEATURE = struct_dtype(
    key=np.uint64,  # the field's key, with the feature's type in its last two bits
    value=np.float64,  # a number, or the code of a category or of a whole text; zero if unknown
)
NUMBER, CATEGORY, TEXT = np.uint64(0), np.uint64(1), np.uint64(2)
DERIVED = np.uint64(3)
"""A feature of this type is not one of the record's fields, and follows them: see `derived`."""
TYPE_BITS = np.uint64(3)
"""The bits of a feature's key that hold its type."""
TAG = TEXT
"""The whole key of a tag: the code of an ignored field's value, by which erasure finds the event.

As a text with no tokens, it reaches no model.
"""

USED = struct_dtype(head=np.int64, features=np.int64, tokens=np.int64, text=np.int64)
"""How much of each array of `Events` is filled."""

ID_ROOM = 2 * limits.ID_BYTES
"""The longest id, with room for a generated one that holds a topic's name."""


class Events(NamedTuple):
    """A ragged array of events: one `EVENT` each, and the arrays that they point into."""

    head: StructArray
    features: StructArray
    tokens: NDArray[np.uint32]
    text: Bytes
    used: StructArray  # [1]


def allocate(events: int, features: int, tokens: int, text: int) -> Events:
    return Events(
        np.zeros(events, EVENT),
        np.empty(features, FEATURE),
        np.empty(tokens, np.uint32),
        np.empty(text, np.uint8),
        np.zeros(1, USED),
    )


def parts(events: Events) -> list[NDArray[Any]]:
    """List the arrays, in the order of `USED`."""
    return [events.head, events.features, events.tokens, events.text]


def id_of(events: Events, index: int) -> str:
    event = events.head[index]
    return events.text[event.id : event.id_end].tobytes().decode(errors="replace")


@inline
def weight_of(event: Struct) -> float:
    return 1.0 if event.weight == UNWEIGHTED else float(event.weight)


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


def filled_arrays(events: Events) -> dict[str, NDArray[Any]]:
    """Give views of the parts that are in use, by the names under which they are saved."""
    filled = zip(USED.names or (), parts(events), events.used[0].item(), strict=True)
    return {name: array[:length] for name, array, length in filled}


def restored(saved: State, classes: int) -> Events:
    """Reverse `filled_arrays`. Raises ValueError unless the events are safe to hand to a kernel."""
    head = saved.array("head", EVENT, defaults={"weight": UNWEIGHTED})
    features = saved.array("features", FEATURE)
    tokens, text = saved.array("tokens", np.uint32), saved.array("text", np.uint8)
    spans = [
        (head["first"], head["last"], features, limits.RECORD_FIELDS),
        (head["first_token"], head["last_token"], tokens, limits.TOKENS),
        (head["id"], head["id_end"], text, ID_ROOM),
    ]
    for begin, end, array, most in spans:
        if not in_order(begin, end, len(array)) or (end - begin > most).any():
            raise ValueError("an event points out of bounds")
    check_slots(head["label"], classes)
    used = np.array([(len(head), len(features), len(tokens), len(text))], USED)
    return Events(head, features, tokens, text, used)


def in_order(begin: NDArray[Any], end: NDArray[Any], room: int) -> bool:
    """Say whether spans follow each other, without overlap, inside an array of length `room`."""
    return bool((begin <= end).all() and (end[:-1] <= begin[1:]).all() and (end <= room).all())


def check_slots(slots: NDArray[Any], classes: int, least: int = -1) -> None:
    """Raise ValueError unless each value is a class slot, or a mark no lower than `least`."""
    if not ((slots >= least) & (slots < classes)).all():
        raise ValueError("a class is out of range")
