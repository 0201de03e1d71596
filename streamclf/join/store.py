"""Recent events by id, with the answers that they got, and labels that came before their events.

Entries are appended in order of arrival. When they outgrow their budget, one sweep drops the
oldest, settled ones first, and closes the gaps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.events import EVENT, FEATURE, Events
from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import extend, grown

# What an entry is.
GONE = 0
WAITING = 1
HELD = 2  # it has a label, which is learned at the age `labels.after`
SETTLED = 3
EARLY = 4  # a label that waits for its event
FOREIGN = 5  # the same, and another shard reports it if the event never comes
UNMATCHED = 6  # a label that has given up, until it is reported

MARKS = struct_dtype(
    proba=np.int64,  # how much of these two arrays is filled
    logits=np.int64,
    memo_width=np.int64,
    sweep_at=np.int64,  # bytes
    fleeting=np.int64,  # the bytes of such entries that are settled
    next_due=np.int64,  # no earlier entry still waits for `labels.after`
    next_early=np.int64,  # no earlier label still waits for `labels.patience`
)

_ENTRY_BYTES = EVENT.itemsize + 16  # with its share of the index
_FEATURE_BYTES = FEATURE.itemsize
_FLEETING_BYTES = 16 << 20
_HALF = np.uint64(32)


class Memory(NamedTuple):
    events: Events
    proba: Floats
    logits: NDArray[np.int16]
    marks: StructArray
    slots: NDArray[np.uint64]  # the index: the top half of an entry's key, then its number plus one


def create(memo_width: int, budget: int) -> Memory:
    marks = np.zeros(1, MARKS)
    marks["memo_width"], marks["sweep_at"] = memo_width, budget // 2
    empty = events.allocate(0, 0, 0, 0)
    return Memory(empty, np.empty(0), np.empty(0, np.int16), marks, np.zeros(2, np.uint64))


def filled(memory: Memory) -> Memory:
    """Views of the parts that are in use."""
    marks = memory.marks[0]
    proba, logits = memory.proba[: marks.proba], memory.logits[: marks.logits]
    return memory._replace(events=events.filled(memory.events), proba=proba, logits=logits)


def with_room(memory: Memory, more: tuple[int, ...], classes: int) -> Memory:
    """Make room for `more` entries, features, tokens and bytes of ids."""
    proba, logits, memo_width, *_ = memory.marks[0].item()
    arrays = [*events.parts(memory.events), memory.proba, memory.logits]
    used = [*memory.events.used[0].item(), proba, logits]
    extra = [*more, more[0] * classes, more[0] * classes * memo_width]
    if all(len(array) >= n + m for array, n, m in zip(arrays, used, extra, strict=True)):
        return memory
    for part, (array, n, m) in enumerate(zip(arrays, used, extra, strict=True)):
        if len(array) < n + m:
            arrays[part] = grown(array[:n], (2 * (n + m),))
    head, features, tokens, text, probas, memos = arrays
    larger = Events(head, features, tokens, text, memory.events.used)
    return indexed(memory._replace(events=larger, proba=probas, logits=memos))


def indexed(memory: Memory) -> Memory:
    """With an index that is large enough for all the entries that there is room for."""
    slots = len(memory.events.head) * 5 // 4
    if len(memory.slots) <= slots:
        memory = memory._replace(slots=np.zeros(1 << slots.bit_length(), np.uint64))
        if memory.events.used[0].head:
            _reindex(memory)
    return memory


@inline
def _probe(memory: Memory, key: np.uint64) -> np.uint64:
    """Where the index has `key`, or where it would."""
    mask = np.uint64(len(memory.slots) - 1)
    at = key & mask
    while memory.slots[at] and (
        memory.slots[at] >> _HALF != key >> _HALF
        or memory.events.head[np.uint32(memory.slots[at]) - 1].key != key
    ):
        at = (at + np.uint64(1)) & mask
    return at


@inline
def find(memory: Memory, key: np.uint64) -> int:
    """The entry for an id, or -1."""
    entry = int64(np.uint32(memory.slots[_probe(memory, key)])) - 1
    return int(entry) if entry >= 0 and GONE < memory.events.head[entry].kind < UNMATCHED else -1


@inline
def _enter(memory: Memory, entry: int) -> None:
    key = memory.events.head[entry].key
    memory.slots[_probe(memory, key)] = (key >> _HALF << _HALF) | np.uint64(entry + 1)


@inline
def _weight(event: Struct, memo_width: int) -> int:
    features = int64(event.last - event.first) * _FEATURE_BYTES
    tokens = int64(event.last_token - event.first_token) * 4
    answer = event.classes * (8 if event.kind == SETTLED else 8 + 2 * memo_width)
    return int(_ENTRY_BYTES + features + tokens + int64(event.id_end - event.id) + answer)


@inline
def settle(memory: Memory, event: Struct) -> None:
    event.kind = SETTLED
    memory.marks[0].fleeting += _weight(event, 0) if event.fleeting else 0


@inline
def _reserve_answer(memory: Memory, event: Struct) -> None:
    marks = memory.marks[0]
    event.proba, event.logits = marks.proba, marks.logits
    if event.kind == SETTLED:
        settle(memory, event)
    marks.proba += event.classes
    marks.logits += 0 if event.kind == SETTLED else event.classes * marks.memo_width


@inline
def remember(memory: Memory, source: Events, index: int, kind: int, classes: int) -> int:
    """Add an event, with room for an answer over so many classes; returns its entry."""
    entry: int = memory.events.used[0].head
    event = events.append(memory.events, source, index, kind < EARLY)
    event.kind, event.classes = kind, classes
    _reserve_answer(memory, event)
    _enter(memory, entry)
    return entry


@inline
def _size(used: Struct, marks: Struct) -> int:
    bodies = used.features * _FEATURE_BYTES + used.tokens * 4 + used.text
    return int(used.head * _ENTRY_BYTES + bodies + marks.proba * 8 + marks.logits * 2)


@kernel
def size(used: StructArray, marks: StructArray) -> int:
    """The bytes that count against the budget."""
    return _size(used[0], marks[0])


@kernel
def overfull(used: StructArray, marks: StructArray) -> bool:
    total, fleeting = _size(used[0], marks[0]), marks[0].fleeting
    return bool(total > marks[0].sweep_at or fleeting > max(3 * _FLEETING_BYTES, total // 2))


@kernel
def _reindex(memory: Memory) -> None:
    for entry in range(memory.events.used[0].head):
        if memory.events.head[entry].kind != GONE:
            _enter(memory, entry)


@kernel
def evict(memory: Memory, budget: int, lost: Ints) -> None:
    """Mark what must go, and count it by kind in `lost`. Labels are marked `UNMATCHED`.

    Three quarters of the budget are kept at most, and settled events have one quarter at most.
    Fleeting ones have so little that a stream without ids stays small.
    """
    head, marks = memory.events.head[: memory.events.used[0].head], memory.marks[0]
    open_bytes = settled_bytes = 0
    for event in head:
        if event.kind == SETTLED and event.fleeting and marks.fleeting > _FLEETING_BYTES:
            marks.fleeting -= _weight(event, marks.memo_width)
            event.kind = GONE
        if event.kind == SETTLED:
            settled_bytes += _weight(event, marks.memo_width)
        elif event.kind != GONE:
            open_bytes += _weight(event, marks.memo_width)
    settled_room = min(budget // 4, budget * 3 // 4 - open_bytes)
    for event in head:
        if event.kind == SETTLED and settled_bytes > settled_room:
            settled_bytes -= _weight(event, marks.memo_width)
            event.kind = GONE
        elif event.kind != SETTLED and event.kind != GONE and open_bytes > budget * 3 // 4:
            open_bytes -= _weight(event, marks.memo_width)
            lost[event.kind] += 1
            event.kind = UNMATCHED if event.kind == EARLY or event.kind == HELD else GONE
    marks.sweep_at = min(budget, open_bytes + budget // 2)


@kernel
def _move(target: Memory, source: Memory, entries: Ints) -> None:
    """Append entries with their answers; `target` may be `source`, emptied, if they rise."""
    marks = target.marks[0]
    for entry in entries:
        event = events.append(target.events, source.events, entry, True)
        proba, logits = int64(event.proba), int64(event.logits)
        _reserve_answer(target, event)
        extend(target.proba, event.proba, source.proba, proba, proba + event.classes)
        extend(
            target.logits, event.logits, source.logits, logits, logits + marks.logits - event.logits
        )


def compact(memory: Memory) -> None:
    """Close the gaps that `GONE` entries have left."""
    kept = np.flatnonzero(heads(memory)["kind"])
    marks = memory.marks[0]
    marks.next_due, marks.next_early = np.searchsorted(kept, [marks.next_due, marks.next_early])
    marks.proba = marks.logits = marks.fleeting = memory.events.used[0] = 0
    _move(memory, memory, kept)
    memory.slots[:] = 0
    _reindex(memory)


def heads(memory: Memory) -> StructArray:
    return memory.events.head[: memory.events.used[0].head]


@kernel
def _renumber(target: Memory, source: Memory, slots: Ints, classes: int) -> None:
    """Append all of `source`, whose class `c` is `slots[c]` here; the last slot is -1."""
    width = target.marks[0].memo_width
    for entry in range(source.events.used[0].head):
        old = source.events.head[entry]
        if old.kind == GONE or old.kind == FOREIGN:
            continue
        new = target.events.head[remember(target, source.events, entry, old.kind, classes)]
        new.label, new.previous, new.choice = (
            slots[old.label],
            slots[old.previous],
            slots[old.choice],
        )
        new.verdict = slots[old.verdict] if old.verdict >= 0 else old.verdict
        for slot in range(classes):
            target.proba[new.proba + slot] = -0.0
        for slot in range(old.classes):
            if slots[slot] >= 0:
                target.proba[new.proba + slots[slot]] = source.proba[old.proba + slot]
                logits = old.logits + slot * width
                end = logits if old.kind == SETTLED else logits + width
                extend(target.logits, new.logits + slots[slot] * width, source.logits, logits, end)


def merged(parts: list[tuple[Memory, Ints]], classes: int, budget: int) -> Memory:
    """The entries of several memories in order of time. Each comes with its classes' new slots."""
    sizes = tuple(np.sum([part.events.used[0].item() for part, _ in parts], axis=0).tolist())
    width = int(parts[0][0].marks[0].memo_width)
    joined, ordered = (with_room(create(width, budget), sizes, classes) for _ in range(2))
    for part, slots in parts:
        _renumber(joined, part, slots, classes)
    head = heads(joined)
    _move(ordered, joined, np.lexsort((head["serial"], head["time_ms"])))
    _reindex(ordered)
    return ordered
