"""The join's state store: recent events by id, with their predictions, and early labels.

Entries are appended in order of arrival, until `sweeps` makes room. Each holds only what is the
event's own, beside the number of its layout, and is unpacked into `Events` when it is needed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import (
    Bytes,
    Floats,
    Ints,
    StructArray,
    hash_table,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import extend, grown, spans
from streamclf.jit.prefetch import prefetch
from streamclf.join import layouts, states
from streamclf.join.layouts import Layouts
from streamclf.join.packed_logits import PackedLogits, row_words
from streamclf.join.states import EARLY, GONE, LEARNED, PENDING
from streamclf.metrics.verdicts import NO_VERDICT, PASSED
from streamclf.models.base import NO_DOUBT

STORE_ENTRY = struct_dtype(
    key=np.uint64,  # these four are its `EVENT`'s
    fingerprint=np.uint64,
    time_ms=np.int64,
    weight=np.float64,
    serial=np.int64,  # how many events had come, this one included
    layout=np.uint32,
    first=np.uint32,  # from values[first] on, it has a value for each key of its layout
    first_token=np.uint32,  # its tokens are tokens[first_token:first_token + token_count]
    id=np.uint32,  # its id is text[id:id + id_length]
    proba=np.uint32,  # its prediction is proba[proba:proba + classes]
    logits=np.uint32,  # unless it is learned, its logits are from here to the next entry's
    stands_for=np.float32,  # one over its chance of having been kept; see `sampling`
    token_count=np.uint16,
    id_length=np.uint16,
    classes=np.int16,  # how many class slots there were when it was predicted
    choice=np.int16,  # the class that was predicted, or -1
    verdict=np.int16,  # see `metrics.verdicts`
    label=np.int16,  # the latest one given, or -1
    carried=np.int16,  # the label that the event came with, which a re-send repeats; or -1
    searching=np.int16,  # for an early label, how many shards still look for its event
    doubt=np.uint8,  # its step's
    state=np.uint8,  # see `states`
    band=np.uint8,  # the band of its verdict, and whether it is a probe; see `exposure`
    probe=np.bool_,
)

ARRAYS = ("entries", "values", "tokens", "text", "proba", "logits")
"""The arrays of a `Store` that grow with each entry."""

STORE_TOTALS = struct_dtype(
    **dict.fromkeys(ARRAYS, np.int64),  # how much of each is filled
    pending=np.int64,  # how many entries are PENDING
    pending_bytes=np.int64,  # their size
    early=np.int64,  # how many are EARLY
    fleeting_bytes=np.int64,  # the size of the LEARNED events that have no id of their own
    sweep_at=np.int64,  # the size at which the next sweep is due
    next_due=np.int64,  # no earlier entry still waits for `labels.after`
    next_early=np.int64,  # no earlier label still waits for `labels.patience`
)

FLEETING_BYTES = 16 << 20
"""A sweep keeps no more of the learned events without ids, so that such a stream stays small."""
_ENTRY_BYTES = STORE_ENTRY.itemsize + hash_table.INDEX_SLOT.itemsize
_LARGE_BYTES = 8 << 20
"""From this size on, a store's arrays get the address space for a whole budget of such entries."""
_LOOK_AHEAD = 8
"""A slot of the index is asked for this many entries before it is needed."""
_PIECE = 1 << 14


class Store(NamedTuple):
    entries: StructArray
    values: Floats
    tokens: NDArray[np.uint32]
    text: Bytes
    proba: Floats
    logits: PackedLogits
    totals: StructArray  # [1]
    layouts: Layouts
    by_id: StructArray  # a hash index of the newest entry with each id
    loaded: Events  # room for one event, which `load` fills
    width: int  # how many logits a class has
    row_words: int  # and how much of `logits` a new entry gets for them; a compaction trims that


def create(width: int, sweep_at: int = 0) -> Store:
    totals = np.zeros(1, STORE_TOTALS)
    totals["sweep_at"] = sweep_at
    return Store(
        np.zeros(0, STORE_ENTRY),
        np.empty(0),
        np.empty(0, np.uint32),
        np.empty(0, np.uint8),
        np.empty(0),
        np.empty(0, np.int16),
        totals,
        layouts.allocate(0, 0),
        hash_table.new_index(0),
        events.allocate(1, limits.RECORD_FIELDS, limits.TOKENS, events.ID_ROOM),
        width,
        row_words(width),
    )


def length(store: Store) -> int:
    return int(store.totals[0].entries)


def filled(store: Store, name: str = "entries") -> NDArray[Any]:
    """Give a view of the part of one of the `ARRAYS` that is in use."""
    array: NDArray[Any] = getattr(store, name)
    return array[: store.totals[0][name]]


def in_state(store: Store, mask: int) -> Ints:
    """List the entries whose state is in a set."""
    return np.flatnonzero(filled(store)["state"] & mask)


def with_room(store: Store, more: Sequence[int], classes: int, budget: int = 0) -> Store:
    """Make room for `more` entries, features, tokens and bytes of ids."""
    shared = store.layouts
    arrays: list[Any] = [shared.head, shared.keys, *store[: len(ARRAYS)]]
    used = [*shared.used[0].item(), *store.totals[0].item()[: len(ARRAYS)]]
    extra = [*more[:2], *more, more[0] * classes, more[0] * classes * store.row_words]
    store = indexed(store, length(store) + more[0])
    if all(len(array) >= n + m for array, n, m in zip(arrays, used, extra, strict=True)):
        return store
    # Pages cost nothing until they are written, but a move stalls the stream and needs both copies.
    held = size(store.totals, shared.used) if length(store) else 0
    growth = 1.125 * max(budget / held, 1.25) if budget and held >= _LARGE_BYTES else 2
    for part, (array, n, m) in enumerate(zip(arrays, used, extra, strict=True)):
        if len(array) < n + m:
            arrays[part] = grown(array[:n], (int(n * growth) + 2 * m,))
    head, keys, *own = arrays
    shared = shared._replace(keys=keys)
    if head is not shared.head:
        shared = layouts.indexed(head, keys, shared.used)
    return store._replace(**dict(zip(ARRAYS, own, strict=True)), layouts=shared)


def indexed(store: Store, entries: int) -> Store:
    """Give the store an index that so many entries would fill to three quarters at most."""
    if 3 * len(store.by_id) < 4 * entries:
        store = store._replace(by_id=hash_table.new_index(entries * 4 // 3))
        if length(store):
            index_all(store)
    return store


@inline
def find(store: Store, key: np.uint64) -> int:
    """Give the entry for an id, or -1."""
    slot = hash_table.locate(store.by_id, store.entries, key, key)
    entry = hash_table.entry_at(store.by_id, slot)
    is_live = entry >= 0 and store.entries[entry].state & (states.ANY_EVENT | states.ANY_LABEL)
    return entry if is_live else -1


@inline
def prefetch_slot(store: Store, keyed: StructArray, row: int) -> None:
    """Start loading the slot of an id that comes soon after `row`: it is never in the cache."""
    key = keyed[min(row + _LOOK_AHEAD, len(keyed) - 1)].key
    prefetch(store.by_id, key & np.uint64(len(store.by_id) - 1))


@inline
def _index(store: Store, entry: int) -> None:
    key = store.entries[entry].key
    slot = hash_table.locate(store.by_id, store.entries, key, key)
    hash_table.point(store.by_id, slot, key, entry)


@kernel
def index_all(store: Store) -> None:
    for entry in range(store.totals[0].entries):
        prefetch_slot(store, store.entries, entry)
        if store.entries[entry].state != GONE:
            _index(store, entry)


@inline
def feature_count(store: Store, entry: int) -> int:
    layout = store.layouts.head[store.entries[entry].layout]
    return int64(layout.last) - int64(layout.first)


@inline
def is_fleeting(store: Store, entry: int) -> bool:
    return bool(store.layouts.head[store.entries[entry].layout].fleeting)


@inline
def logit_words(store: Store, entry: int) -> int:
    totals = store.totals[0]
    end = store.entries[entry + 1].logits if entry + 1 < totals.entries else totals.logits
    return int64(end) - int64(store.entries[entry].logits)


@inline
def entry_bytes(store: Store, entry: int) -> int:
    known, features = store.entries[entry], feature_count(store, entry)
    body = features * 8 + int64(known.token_count) * 4 + int64(known.id_length)
    answer = known.classes * 8 + (0 if known.state == LEARNED else 2 * logit_words(store, entry))
    if store.layouts.head[known.layout].founder == entry:
        body += layouts.bytes_of(int64(1), features)
    return int(_ENTRY_BYTES + body + answer)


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
    if state == LEARNED and is_fleeting(store, entry):
        totals.fleeting_bytes += entry_bytes(store, entry)


@inline
def reserve(store: Store, state: int, words: int) -> None:
    """Take in the next entry, whose layout and lengths are set, with `words` of logits."""
    totals = store.totals[0]
    entry, known = totals.entries, store.entries[totals.entries]
    known.first, known.first_token, known.id = totals.values, totals.tokens, totals.text
    known.state, known.proba, known.logits = GONE, totals.proba, totals.logits
    totals.entries += 1
    totals.values += feature_count(store, entry)
    totals.tokens += known.token_count
    totals.text += known.id_length
    totals.proba += known.classes
    totals.logits += words
    set_state(store, entry, state)


@inline
def add(store: Store, source: Events, row: int, state: int, classes: int) -> int:
    """Add an event, or a label without its features; return its entry.

    It has room for a prediction over `classes`, whose logits start at zero.
    """
    entry: int = store.totals[0].entries
    event, known, whole = source.head[row], store.entries[entry], state & states.ANY_EVENT != 0
    features = source.features[event.first : event.last if whole else event.first]
    known.key, known.fingerprint, known.time_ms = event.key, event.fingerprint, event.time_ms
    known.weight, known.label = event.weight, event.label
    known.layout = layouts.intern(store.layouts, event, features["key"], entry)
    known.token_count = event.last_token - event.first_token if whole else 0
    known.id_length, known.classes = event.id_end - event.id, classes
    known.choice, known.verdict, known.carried, known.searching = -1, NO_VERDICT, -1, 0
    known.band, known.probe, known.doubt, known.stands_for = PASSED, False, NO_DOUBT, 1.0
    reserve(store, state, 0 if state == LEARNED else classes * store.row_words)
    for at in range(known.logits, store.totals[0].logits):
        store.logits[np.uint64(at)] = 0
    values = store.values[known.first :]
    for at in range(len(features)):
        values[at] = features[at].value
    last_token = event.first_token + known.token_count
    extend(store.tokens, known.first_token, source.tokens, event.first_token, last_token)
    extend(store.text, known.id, source.text, event.id, event.id_end)
    _index(store, entry)
    return entry


@inline
def replace_label(store: Store, entry: int, source: Events, row: int, label: int) -> None:
    """Give the entry of an early label the class, the weight and the labeller of a later one."""
    known, record = store.entries[entry], source.head[row]
    known.label, known.weight = label, record.weight
    known.layout = layouts.intern(store.layouts, record, source.features[:0]["key"], entry)


@routine
def _unpack(target: Events, store: Store, entry: int) -> None:
    known, used = store.entries[entry], target.used[0]
    event, layout = target.head[used.head], store.layouts.head[known.layout]
    layouts.copy_shared(event, layout)
    event.key, event.fingerprint, event.time_ms = known.key, known.fingerprint, known.time_ms
    event.weight, event.label = known.weight, known.label
    event.first, event.first_token, event.id = used.features, used.tokens, used.text
    keys, values = store.layouts.keys[layout.first : layout.last], store.values[known.first :]
    features = target.features[event.first :]
    for at in range(len(keys)):
        features[at].key, features[at].value = keys[at], values[at]
    last_token, id_end = known.first_token + known.token_count, known.id + known.id_length
    used.head, used.features = used.head + 1, used.features + len(keys)
    used.tokens = extend(target.tokens, used.tokens, store.tokens, known.first_token, last_token)
    used.text = extend(target.text, used.text, store.text, known.id, id_end)
    event.last, event.last_token, event.id_end = used.features, used.tokens, used.text


@inline
def load(store: Store, entry: int) -> Events:
    """Give a copy of an entry's event, as row 0. The next call overwrites it."""
    used = store.loaded.used[0]
    used.head = used.features = used.tokens = used.text = 0
    _unpack(store.loaded, store, entry)
    return store.loaded


@kernel
def _unpack_all(target: Events, store: Store, entries: Ints) -> None:
    for entry in entries:
        _unpack(target, store, entry)


def unpacked(store: Store, entries: Ints) -> Events:
    """Give copies of the events in some entries."""
    held = events.allocate(*lengths(store, entries))
    if len(entries):
        _unpack_all(held, store, entries)
    return held


def pieces(store: Store, entries: Ints) -> Iterator[Events]:
    """Unpack entries a few at a time, since all of them would take more memory than the store."""
    for begin in range(0, max(len(entries), 1), _PIECE):
        yield unpacked(store, entries[begin : begin + _PIECE])


def lengths(store: Store, entries: Ints) -> list[int]:
    """Count some entries, and their features, tokens and bytes of ids."""
    own = (store.entries[name][entries] for name in ("token_count", "id_length"))
    return [len(entries), *(int(each.sum()) for each in (feature_counts(store, entries), *own))]


def write_values(store: Store, entries: Ints, held: Events) -> None:
    """Take back the values of features that were `unpacked` and have been changed."""
    first = store.entries["first"][entries].astype(np.int64)
    store.values[spans(first, first + feature_counts(store, entries))[1]] = held.features["value"]


def feature_counts(store: Store, entries: Ints | slice) -> Ints:
    head, numbers = store.layouts.head, store.entries["layout"][entries]
    return np.asarray(head["last"][numbers] - head["first"][numbers], np.int64)


@kernel
def size(totals: StructArray, shared: StructArray) -> int:
    """Count the bytes that are held against the budget. Python passes a whole store slowly."""
    used = totals[0]
    bodies = used.entries * _ENTRY_BYTES + used.values * 8 + used.tokens * 4 + used.text
    answers = used.proba * 8 + used.logits * 2
    return int(bodies + answers + layouts.bytes_of(shared[0].head, shared[0].keys))


@kernel
def needs_sweep(totals: StructArray, shared: StructArray) -> bool:
    held, fleeting = size(totals, shared), totals[0].fleeting_bytes
    return bool(held > totals[0].sweep_at or fleeting > max(3 * FLEETING_BYTES, held // 2))


@inline
def is_full(store: Store) -> bool:
    return needs_sweep(store.totals, store.layouts.used)
