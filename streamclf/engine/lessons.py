"""What one shard tells the others: examples, corrections, and feedback that it could not match.

Classes go by name and fields by hash, since each shard numbers its own.
"""

import struct
from collections.abc import Sequence

import msgspec
import numpy as np

from streamclf.engine import labels
from streamclf.engine.plan import Plan, add_step, lacks_slot, take_turn
from streamclf.errors import UserError
from streamclf.features import events
from streamclf.features.encoder import Encoded
from streamclf.features.events import Events
from streamclf.jit import Ints, inline, kernel
from streamclf.join import store as entries
from streamclf.join.store import Memory
from streamclf.models.base import CORRECT, LEARN

_FORMAT = struct.pack("<H", 1)
_decode = msgspec.msgpack.Decoder(tuple[list[str], list[bytearray]]).decode


def encode(lessons: Events, classes: Sequence[str]) -> bytes:
    if not lessons.used[0].head:
        return b""
    parts = [part.view(np.uint8).data for part in events.parts(events.filled(lessons))]
    return _FORMAT + msgspec.msgpack.encode([classes, parts])


def decode(data: bytes) -> Encoded:
    try:
        if not data.startswith(_FORMAT):
            raise ValueError("unknown format")
        classes, parts = _decode(memoryview(data)[len(_FORMAT) :])
        head, features, tokens, text = parts
        lessons = Events(
            np.frombuffer(head, events.EVENT),
            np.frombuffer(features, events.FEATURE),
            np.frombuffer(tokens, np.uint32),
            np.frombuffer(text, np.uint8),
            np.zeros(1, events.USED),
        )
        if not events.in_bounds(lessons, len(classes)):
            raise ValueError("offsets out of bounds")
    except (ValueError, msgspec.MsgspecError) as error:
        raise UserError(
            f"another shard's lessons cannot be read ({error}); run one release on every worker"
        ) from None
    return Encoded(lessons, classes, {})


@inline
def _take_news(plan: Plan, memory: Memory, entry: int, kind: int, label: int) -> None:
    """Another shard has claimed an early label, or stopped looking for its event."""
    if entry < 0:
        return
    early = memory.events.head[entry]
    if kind == events.RELEASE and early.kind == entries.EARLY:
        labels.stop_looking(plan, memory, entry)
    elif kind == events.CLAIM and early.kind >= entries.EARLY and early.label == label:
        labels.drop_early(plan, early)


@kernel
def plan_lessons(plan: Plan, memory: Memory, source: Events, slots: Ints) -> None:
    """Like `plan_records`, for another shard's lessons."""
    cursor = plan.cursor[0]
    while take_turn(plan) and not entries.overfull(memory.events.used, memory.marks):
        lesson = source.head[cursor.row]
        if lesson.kind == events.BAD:
            cursor.row += 1
            continue
        if lacks_slot(plan, slots, lesson.label):
            return
        label, previous = slots[lesson.label], slots[lesson.previous]
        if lesson.kind <= events.CORRECTION:
            step = add_step(
                plan, source, cursor.row, CORRECT if previous >= 0 else LEARN, label, previous
            )
            plan.steps.head[step].replicated = True
            cursor.since_label = 0
        elif lesson.kind == events.FORWARDED:
            labels.take_feedback(plan, memory, source, cursor.row, label)
        else:
            _take_news(plan, memory, entries.find(memory, lesson.key), lesson.kind, label)
        cursor.row += 1
