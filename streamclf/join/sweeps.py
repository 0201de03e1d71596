"""A sweep makes room in the join's store. It evicts old entries, and then closes the gaps."""

import numpy as np

from streamclf.jit import Ints, inline, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.join import layouts
from streamclf.join import store as stores
from streamclf.join.packed_logits import packed_words
from streamclf.join.states import ANY, CLOSED, EARLY, GONE, HELD, LEARNED, UNMATCHED
from streamclf.join.store import FLEETING_BYTES, Store, entry_bytes, set_state


def first_sweep(budget: int) -> int:
    """Give the size at which a store with no open entry is swept, to a quarter of the budget."""
    return budget * 3 // 8


def evict(store: Store, budget: int) -> None:
    """Mark what must go as GONE, or as UNMATCHED if a label would be lost with it.

    Three quarters of the budget are kept at most, and CLOSED events have one quarter at most.
    """
    store.totals["sweep_at"] = min(budget, _evict(store, budget) + first_sweep(budget))


@kernel
def _evict(store: Store, budget: int) -> int:
    """Return the size of the entries that are still open."""
    totals = store.totals[0]
    open_bytes = closed_bytes = 0
    for entry in range(totals.entries):
        state, held = store.entries[entry].state, entry_bytes(store, entry)
        is_surplus = state == LEARNED and totals.fleeting_bytes > FLEETING_BYTES
        if is_surplus and stores.is_fleeting(store, entry):
            totals.fleeting_bytes -= held
            set_state(store, entry, int64(GONE))
        elif state & CLOSED:
            closed_bytes += held
        elif state != GONE:
            open_bytes += held
    open_room = budget * 3 // 4
    closed_room = max(min(budget // 4, open_room - open_bytes), 0)
    for entry in range(totals.entries):
        if closed_bytes <= closed_room and open_bytes <= open_room:
            break
        state, held = store.entries[entry].state, entry_bytes(store, entry)
        if state & CLOSED and closed_bytes > closed_room:
            closed_bytes -= held
            set_state(store, entry, int64(GONE))
        elif not state & CLOSED and state != GONE and open_bytes > open_room:
            open_bytes -= held
            set_state(store, entry, UNMATCHED if state & (EARLY | HELD) else GONE)
    return open_bytes


def compacted(store: Store) -> Store:
    """Close the gaps that GONE entries have left, in place, and drop their layouts."""
    kept, totals = stores.in_state(store, ANY), store.totals[0]
    next_due, next_early = np.searchsorted(kept, [totals.next_due, totals.next_early])
    sweep_at, shared = totals.sweep_at, store.layouts
    store.totals[0] = store.by_id.view(np.uint64)[:] = 0
    totals.sweep_at, totals.next_due, totals.next_early = sweep_at, next_due, next_early
    target = store._replace(layouts=layouts.allocate(len(shared.head), len(shared.keys)))
    copy_entries(target, store, kept)
    return target


def copy_entries(target: Store, source: Store, chosen: Ints) -> None:
    """Fill an empty store with entries. If they rise, it may have the arrays of `source`."""
    _copy_entries(target, source, chosen, np.full(source.layouts.used[0].head, -1))
    stores.index_all(target)


@inline
def _renumbered(target: Store, source: Store, old: int, numbers: Ints) -> int:
    if numbers[old] < 0:
        layout, entry = source.layouts.head[old], target.totals[0].entries
        keys = source.layouts.keys[layout.first : layout.last]
        numbers[old] = layouts.intern(target.layouts, layout, keys, entry)
    return int(numbers[old])


@kernel
def _copy_entries(target: Store, source: Store, chosen: Ints, numbers: Ints) -> None:
    """`numbers` has, for each of the source's layouts, its number in the target or else -1."""
    totals = target.totals[0]
    for old in chosen:
        entry, was = totals.entries, source.entries[old]
        state, first, first_token, id_ = int64(was.state), was.first, was.first_token, was.id
        proba, logits = was.proba, was.logits
        target.entries[entry] = was
        known = target.entries[entry]
        known.layout = _renumbered(target, source, int64(known.layout), numbers)
        rows = 0 if state == LEARNED else int64(known.classes)
        words = packed_words(source.logits[logits:], rows, source.width)
        stores.reserve(target, state, words)
        last, last_token = first + totals.values - known.first, first_token + known.token_count
        extend(target.values, known.first, source.values, first, last)
        extend(target.tokens, known.first_token, source.tokens, first_token, last_token)
        extend(target.text, known.id, source.text, id_, id_ + known.id_length)
        extend(target.proba, known.proba, source.proba, proba, proba + known.classes)
        extend(target.logits, known.logits, source.logits, logits, logits + words)
