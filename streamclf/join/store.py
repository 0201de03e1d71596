"""The join's state store: recent events by id, with their predictions, and early labels.

Entries are appended in order of arrival. When they outgrow their budget, one sweep evicts the
oldest, learned ones first, and a compaction closes the gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.events import EVENT, FEATURE, Events, check_slots
from streamclf.jit import Floats, Ints, StructArray, hash_table, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import extend, grown
from streamclf.jit.prefetch import prefetch
from streamclf.join import states
from streamclf.join.states import CLOSED, EARLY, GONE, HELD, LEARNED, PENDING, UNMATCHED
from streamclf.metrics.verdicts import FLAGGED, NO_VERDICT, PASSED
from streamclf.models.base import ABSENT, NO_DOUBT
from streamclf.persist.state import State, by_name

STORE_ENTRY = struct_dtype(
    serial=np.int64,  # how many events had come, this one included
    proba=np.uint32,  # its prediction is proba[proba:proba + classes]
    logits=np.uint32,  # while it is pending, it has the rows logits[logits:logits + classes]
    stands_for=np.float32,  # one over its chance of having been kept; see `sampling`
    classes=np.int16,  # how many class slots there were when it was predicted
    choice=np.int16,  # the class that was predicted, or -1
    verdict=np.int16,  # see `metrics.verdicts`
    carried=np.int16,  # the label that the event came with, which a re-send repeats; or -1
    searching=np.int16,  # for an early label, how many shards still look for its event
    doubt=np.uint8,  # its step's
    state=np.uint8,  # see `states`
    band=np.uint8,  # the band of its verdict, and whether it is a probe; see `exposure`
    probe=np.bool_,
)
"""What the store knows of an entry beside its `EVENT`, whose `label` is the latest one given."""

_TOTALS = struct_dtype(
    proba=np.int64,  # how much of `Store.proba` is filled
    logits=np.int64,  # how many rows of `Store.logits` are
    pending=np.int64,  # how many entries are PENDING
    pending_bytes=np.int64,  # their size
    early=np.int64,  # how many are EARLY
    fleeting_bytes=np.int64,  # the size of the LEARNED events that have no id of their own
    sweep_at=np.int64,  # the size at which the next sweep is due
    next_due=np.int64,  # no earlier entry still waits for `labels.after`
    next_early=np.int64,  # no earlier label still waits for `labels.patience`
)
_SAVED_TOTALS = ("fleeting_bytes", "sweep_at", "next_due", "next_early")

_ENTRY_BYTES = EVENT.itemsize + STORE_ENTRY.itemsize + hash_table.INDEX_SLOT.itemsize
_FEATURE_BYTES = FEATURE.itemsize
_FLEETING_BYTES = 16 << 20  # So little that a stream without ids stays small.
_LARGE_BYTES = 8 << 20
"""From this size on, a store's arrays get the address space for a whole budget of such entries."""
_LOOK_AHEAD = 8
"""A slot of the index is asked for this many entries before it is needed."""


class Store(NamedTuple):
    events: Events
    entries: StructArray  # [entry], beside `events.head`
    proba: Floats
    logits: NDArray[np.int16]  # [row, logit]
    totals: StructArray  # [1]
    by_id: StructArray  # a hash index of the newest entry with each id


def create(logits: int, budget: int) -> Store:
    totals = np.zeros(1, _TOTALS)
    totals["sweep_at"] = budget // 2
    return Store(
        events.allocate(0, 0, 0, 0),
        np.zeros(0, STORE_ENTRY),
        np.empty(0),
        np.empty((0, logits), np.int16),
        totals,
        hash_table.new_index(0),
    )


def length(store: Store) -> int:
    return int(store.events.used[0].head)


def with_room(store: Store, more: Sequence[int], classes: int, budget: int = 0) -> Store:
    """Make room for `more` entries, features, tokens and bytes of ids."""
    entries, *_ = used = store.events.used[0].item()
    proba, logits, *_ = store.totals[0].item()
    arrays = [*events.parts(store.events), store.entries, store.proba, store.logits]
    filled = [*used, entries, proba, logits]
    extra = [*more, more[0], more[0] * classes, more[0] * classes]
    store = _indexed(store, entries + more[0])
    if all(len(array) >= n + m for array, n, m in zip(arrays, filled, extra, strict=True)):
        return store
    # Pages cost nothing until they are written, but a move stalls the stream and needs both copies.
    held = size(store.events.used, store.totals, store.logits.shape[1]) if entries else 0
    growth = 1.125 * max(budget / held, 1.25) if budget and held >= _LARGE_BYTES else 2
    for part, (array, n, m) in enumerate(zip(arrays, filled, extra, strict=True)):
        if len(array) < n + m:
            arrays[part] = grown(array[:n], (int(n * growth) + 2 * m, *array.shape[1:]))
    head, features, tokens, text, *own = arrays
    larger = Events(head, features, tokens, text, store.events.used)
    return store._replace(events=larger, entries=own[0], proba=own[1], logits=own[2])


def _indexed(store: Store, entries: int) -> Store:
    """Give the store an index that so many entries would fill no more than half."""
    if len(store.by_id) < 2 * entries:
        store = store._replace(by_id=hash_table.new_index(entries * 8 // 5 + 1))
        if length(store):
            _index_all(store)
    return store


@inline
def find(store: Store, key: np.uint64) -> int:
    """Give the entry for an id, or -1."""
    slot = hash_table.locate(store.by_id, store.events.head, key, key)
    entry = hash_table.entry_at(store.by_id, slot)
    is_live = entry >= 0 and store.entries[entry].state & (states.ANY_EVENT | states.ANY_LABEL)
    return entry if is_live else -1


@inline
def prefetch_slot(store: Store, source: Events, row: int) -> None:
    """Start loading the slot of an id that comes soon after `row`: it is never in the cache."""
    key = source.head[min(row + _LOOK_AHEAD, len(source.head) - 1)].key
    prefetch(store.by_id, key & np.uint64(len(store.by_id) - 1))


@inline
def _index(store: Store, entry: int) -> None:
    key = store.events.head[entry].key
    hash_table.point(
        store.by_id, hash_table.locate(store.by_id, store.events.head, key, key), key, entry
    )


@kernel
def _index_all(store: Store) -> None:
    for entry in range(store.events.used[0].head):
        prefetch_slot(store, store.events, entry)
        if store.entries[entry].state != GONE:
            _index(store, entry)


@inline
def entry_bytes(store: Store, entry: int) -> int:
    event, known = store.events.head[entry], store.entries[entry]
    features = int64(event.last - event.first) * _FEATURE_BYTES
    tokens = int64(event.last_token - event.first_token) * 4
    answer = known.classes * (8 if known.state == LEARNED else 8 + 2 * store.logits.shape[1])
    return int(_ENTRY_BYTES + features + tokens + int64(event.id_end - event.id) + answer)


@inline
def set_state(store: Store, entry: int, state: int) -> None:
    """Move an entry to another state. Every transition comes here, which keeps the totals true."""
    known, totals = store.entries[entry], store.totals[0]
    totals.early += int64(state == EARLY) - int64(known.state == EARLY)
    if known.state & PENDING:
        totals.pending -= 1
        totals.pending_bytes -= entry_bytes(store, entry)
    known.state = state
    if state & PENDING:
        totals.pending += 1
        totals.pending_bytes += entry_bytes(store, entry)
    if state == LEARNED and store.events.head[entry].fleeting:
        totals.fleeting_bytes += entry_bytes(store, entry)


@inline
def _reserve(store: Store, entry: int, state: int) -> None:
    """Give the newest entry its first state, and room for its prediction."""
    known, totals = store.entries[entry], store.totals[0]
    known.state, known.proba, known.logits = GONE, totals.proba, totals.logits
    set_state(store, entry, state)
    totals.proba += known.classes
    totals.logits += 0 if state == LEARNED else known.classes


@inline
def add(store: Store, source: Events, row: int, state: int, classes: int) -> int:
    """Add an event or a label, with room for a prediction over `classes`; return its entry."""
    entry: int = store.events.used[0].head
    events.append(store.events, source, row, state & states.ANY_EVENT != 0)
    known = store.entries[entry]
    known.classes, known.choice, known.verdict = classes, -1, NO_VERDICT
    known.carried, known.searching, known.band, known.probe = -1, 0, PASSED, False
    known.doubt, known.stands_for = NO_DOUBT, 1.0
    _reserve(store, entry, state)
    _index(store, entry)
    return entry


@kernel
def size(used: StructArray, totals: StructArray, logits: int) -> int:
    """Count the bytes that are held against the budget, with `logits` members' scores a class."""
    bodies = used[0].features * _FEATURE_BYTES + used[0].tokens * 4 + used[0].text
    answers = totals[0].proba * 8 + totals[0].logits * logits * 2
    return int(used[0].head * _ENTRY_BYTES + bodies + answers)


@kernel
def needs_sweep(used: StructArray, totals: StructArray, logits: int) -> bool:
    held, fleeting = size(used, totals, logits), totals[0].fleeting_bytes
    return bool(held > totals[0].sweep_at or fleeting > max(3 * _FLEETING_BYTES, held // 2))


@inline
def is_full(store: Store) -> bool:
    return needs_sweep(store.events.used, store.totals, store.logits.shape[1])


@kernel
def evict(store: Store, budget: int) -> None:
    """Mark what must go as GONE, or as UNMATCHED if a label would be lost with it.

    Three quarters of the budget are kept at most, and CLOSED events have one quarter at most.
    """
    totals, entries = store.totals[0], store.events.used[0].head
    open_bytes = closed_bytes = 0
    for entry in range(entries):
        state, held = store.entries[entry].state, entry_bytes(store, entry)
        fleeting = store.events.head[entry].fleeting
        if state == LEARNED and fleeting and totals.fleeting_bytes > _FLEETING_BYTES:
            totals.fleeting_bytes -= held
            set_state(store, entry, int64(GONE))
        elif state & CLOSED:
            closed_bytes += held
        elif state != GONE:
            open_bytes += held
    closed_room = min(budget // 4, budget * 3 // 4 - open_bytes)
    for entry in range(entries):
        state, held = store.entries[entry].state, entry_bytes(store, entry)
        if state & CLOSED and closed_bytes > closed_room:
            closed_bytes -= held
            set_state(store, entry, int64(GONE))
        elif not state & CLOSED and state != GONE and open_bytes > budget * 3 // 4:
            open_bytes -= held
            set_state(store, entry, UNMATCHED if state & (EARLY | HELD) else GONE)
    totals.sweep_at = min(budget, open_bytes + budget // 2)


@kernel
def _copy_entries(target: Store, source: Store, chosen: Ints) -> None:
    """Append entries with their predictions. `target` may be `source`, emptied, if they rise."""
    for old in chosen:
        entry, known = target.events.used[0].head, source.entries[old]
        state, proba, logits = int64(known.state), int64(known.proba), int64(known.logits)
        events.append(target.events, source.events, old, True)
        target.entries[entry] = known
        known = target.entries[entry]
        _reserve(target, entry, state)
        extend(target.proba, known.proba, source.proba, proba, proba + known.classes)
        for slot in range(0 if state == LEARNED else known.classes):
            for at in range(target.logits.shape[1]):
                target.logits[known.logits + slot, at] = source.logits[logits + slot, at]


def in_state(store: Store, mask: int) -> Ints:
    """List the entries whose state is in a set."""
    return np.flatnonzero(store.entries["state"][: length(store)] & mask)


def compact(store: Store) -> None:
    """Close the gaps that GONE entries have left."""
    kept = in_state(store, 0xFF)
    totals = store.totals[0]
    next_due, next_early = np.searchsorted(kept, [totals.next_due, totals.next_early])
    sweep_at = totals.sweep_at
    store.totals[0] = store.events.used[0] = 0
    totals.sweep_at, totals.next_due, totals.next_early = sweep_at, next_due, next_early
    _copy_entries(store, store, kept)
    store.by_id[:] = 0
    _index_all(store)


@kernel
def _copy_renumbered(target: Store, source: Store, slots: Ints, classes: int) -> None:
    """Append all of `source`, whose class `c` is `slots[c]` here; the last slot is -1."""
    for entry in range(source.events.used[0].head):
        old = source.entries[entry]
        if old.state == GONE or old.state == states.FORWARDED:
            continue
        copy = add(target, source.events, entry, int64(old.state), classes)
        new, event = target.entries[copy], target.events.head[copy]
        event.label, new.carried, new.choice = (
            slots[event.label],
            slots[old.carried],
            slots[old.choice],
        )
        new.verdict = slots[old.verdict] if old.verdict >= 0 else old.verdict
        new.doubt = old.doubt
        new.serial, new.searching, new.band, new.probe = old.serial, 1, old.band, old.probe
        new.stands_for = old.stands_for
        for slot in range(classes):
            target.proba[new.proba + slot] = ABSENT
        for slot in range(old.classes):
            if slots[slot] >= 0:
                target.proba[new.proba + slots[slot]] = source.proba[old.proba + slot]
                for at in range(0 if old.state == LEARNED else target.logits.shape[1]):
                    logit = source.logits[old.logits + slot, at]
                    target.logits[new.logits + slots[slot], at] = logit


def merged(parts: list[tuple[Store, Ints]], classes: int, budget: int) -> Store:
    """Join the entries of several stores in order of time. Each comes with its classes' slots."""
    sizes = np.sum([part.events.used[0].item() for part, _ in parts], axis=0).tolist()
    logits = parts[0][0].logits.shape[1]
    joined, ordered = (with_room(create(logits, budget), sizes, classes) for _ in range(2))
    for part, slots in parts:
        _copy_renumbered(joined, part, slots, classes)
    count = length(joined)
    order = np.lexsort((joined.entries["serial"][:count], joined.events.head["time_ms"][:count]))
    _copy_entries(ordered, joined, order)
    _index_all(ordered)
    return ordered


def state(store: Store, logit_names: Sequence[str]) -> State:
    """Give the entries, gaps included, since those decide when the next sweep comes."""
    totals = store.totals[0]
    return State(
        parameters={"logit_names": list(logit_names), "states": dict(states.BY_NAME)},
        facts={name: int(totals[name]) for name in _SAVED_TOTALS},
        arrays={
            **events.filled_arrays(store.events),
            "entries": store.entries[: length(store)],
            "proba": store.proba[: totals.proba],
            "logits": store.logits[: totals.logits],
        },
    )


def restore(saved: State, logit_names: Sequence[str], classes: int, budget: int) -> Store:
    saved.require("store of waiting events", 1)
    held = events.restored(saved, classes)
    entries, proba = (
        saved.array("entries", STORE_ENTRY, held.head.shape, {"stands_for": 1.0}),
        saved.array("proba", np.float64),
    )
    logits = saved.array("logits", np.int16, (None, None))
    logits = by_name(logits, saved.parameters["logit_names"], logit_names)
    renumbered = np.full(256, GONE, np.uint8)
    for name, number in saved.parameters["states"].items():
        renumbered[number] = states.BY_NAME[name]
    entries["state"] = renumbered[entries["state"]]
    _check_entries(entries, len(proba), len(logits), classes)

    store = Store(held, entries, proba, logits, np.zeros(1, _TOTALS), hash_table.new_index(0))
    totals = store.totals[0]
    for name in _SAVED_TOTALS:
        totals[name] = saved.facts[name]
    if min(totals.next_due, totals.next_early) < 0:
        raise ValueError("the waiting events' marks are out of range")
    totals.proba, totals.logits = len(proba), len(logits)
    if len(entries):
        _count_states(store)
    totals.sweep_at = min(totals.sweep_at, budget)
    return _indexed(store, len(entries))


@kernel
def _count_states(store: Store) -> None:
    """Give the totals that follow from the states, which start at zero, their values."""
    for entry in range(len(store.entries)):
        state = int64(store.entries[entry].state)
        if state & (PENDING | EARLY):
            store.entries[entry].state = GONE
            set_state(store, entry, state)


def _check_entries(entries: StructArray, proba: int, logits: int, classes: int) -> None:
    counts = entries["classes"].astype(np.int64)
    check_slots(counts, classes + 1, least=0)
    check_slots(entries["choice"], classes)
    check_slots(entries["carried"], classes)
    check_slots(entries["verdict"], classes, least=NO_VERDICT)
    if (entries["band"] > FLAGGED).any():
        raise ValueError("a verdict is out of range")
    has_logits = (entries["state"] != LEARNED) & (entries["state"] != GONE)
    spans = (entries["proba"], counts, proba), (entries["logits"], counts * has_logits, logits)
    for begin, lengths, room in spans:
        if not events.in_order(begin, begin + lengths, room):
            raise ValueError("a waiting event's prediction is out of bounds")
