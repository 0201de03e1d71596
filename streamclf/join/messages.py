"""What one shard tells the others: examples, corrections, and labels that it could not match.

Classes go by name and fields by hash, since each shard numbers its own. The bytes are

    format (u16)  revision (u16)  MessagePack: the classes, and each array's type and bytes by name
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.errors import UserError
from streamclf.features import events
from streamclf.features.derived import derivation
from streamclf.features.events import Events
from streamclf.jit import Struct, StructArray, inline, routine, struct_dtype
from streamclf.persist import container
from streamclf.persist.format1.join import migrate_messages
from streamclf.persist.state import State
from streamclf.persist.versions import FORMAT, REVISION

# What a message is about. These numbers are part of the format.
EXAMPLE = 1  # an event that was learned
CORRECTION = 2  # an example whose label has changed
FORWARD = 3  # a label whose event the sender does not have
CLAIM = 4  # a forwarded label has found its event
RELEASE = 5  # the sender has stopped looking for a forwarded label's event
UNLEARNED = 6  # a label that is held, or that repeats the event's; it is for the example log
SIGHTING = 7  # a new event, for the history of its keys, with its label if it has one yet
REPORT = 8  # a later label of such an event, which may be long before it is learned

MESSAGE = struct_dtype(
    subject=np.uint8,
    previous=np.int16,  # the label that a correction withdraws, or -1
    previous_weight=np.float64,  # and the weight
    given_ms=np.int64,  # when the label was given
    kind=np.uint8,  # that of its row in the example log
)

_VERSIONS = struct.Struct("<HH")
_decode = msgspec.msgpack.Decoder(tuple[list[str], dict[str, tuple[str, bytearray]]]).decode
_describe_dtype = lru_cache(16)(container.describe_dtype)
_read_dtype = lru_cache(16)(container.read_dtype)


class Messages(NamedTuple):
    events: Events
    """Only those for the example log or for the history by key have features."""
    about: StructArray  # [message], beside `events.head`


def allocate(count: int, features: int, tokens: int) -> Messages:
    held = events.allocate(count, features, tokens, count * events.ID_ROOM)
    return Messages(held, np.zeros(count, MESSAGE))


@inline
def is_logged(subject: int) -> bool:
    return subject == EXAMPLE or subject == CORRECTION or subject == UNLEARNED


@routine
def append(
    messages: Messages, source: Events, index: int, subject: int, label: int, previous: int
) -> Struct:
    """Add a message, and return its event's head."""
    about = messages.about[messages.events.used[0].head]
    about.subject, about.previous = subject, previous
    about.previous_weight = events.weight_of(source.head[index])
    event = events.append(messages.events, source, index, is_logged(subject))
    event.label = label
    if subject >= SIGHTING:
        features, held = (
            source.features[source.head[index].first : source.head[index].last],
            messages.events,
        )
        event.last = held.used[0].features = derivation.copy_for_history(
            features, held.features, event.first
        )
    return event


@inline
def latest(messages: Messages) -> Struct:
    """Give the `MESSAGE` that was added last, to be amended."""
    return messages.about[messages.events.used[0].head - 1]


def encode(messages: Messages, classes: Sequence[str]) -> bytes:
    """Give the messages as bytes, or no bytes if there are none."""
    if not (count := messages.events.used[0].head):
        return b""
    arrays = events.filled_arrays(messages.events) | {"about": messages.about[:count]}
    typed = {
        name: (_describe_dtype(array.dtype), array.view(np.uint8).data)
        for name, array in arrays.items()
    }
    return _VERSIONS.pack(FORMAT, REVISION) + msgspec.msgpack.encode([classes, typed])


def decode(data: bytes) -> tuple[Messages, list[str]]:
    """Give the messages, and the classes that their labels stand for."""
    try:
        classes, saved = _read(data)
        held = events.restored(saved, len(classes))
        about = saved.array("about", MESSAGE, held.head.shape, {"previous_weight": 1.0})
        events.check_slots(about["previous"], len(classes))
        if (
            (held.head["label"] < 0) & ~np.isin(about["subject"], (CLAIM, RELEASE, SIGHTING))
        ).any():
            raise ValueError("an example has no label")
    except (KeyError, ValueError, struct.error, msgspec.MsgspecError) as error:
        raise UserError(
            f"another shard's examples cannot be read ({error}); run one release on every worker"
        ) from None
    return Messages(held, about), classes


def _read(data: bytes) -> tuple[list[str], State]:
    format_, revision = _VERSIONS.unpack_from(data)
    if format_ == 1:
        return migrate_messages(data)
    if format_ > FORMAT or revision > REVISION:
        raise UserError("another shard runs a later release of streamclf; upgrade this worker too")
    classes, typed = _decode(memoryview(data)[_VERSIONS.size :])
    arrays = {name: np.frombuffer(raw, _read_dtype(type_)) for name, (type_, raw) in typed.items()}
    return classes, State(arrays=arrays)
