"""The saved form of the join's store, and the checks that make it safe to hand to a kernel."""

from collections.abc import Sequence, Sized

import numpy as np

from streamclf import limits
from streamclf.features.events import ID_ROOM, UNWEIGHTED, check_slots, in_order
from streamclf.jit import Ints, int64, kernel
from streamclf.join import layouts, states
from streamclf.join import store as stores
from streamclf.join.layouts import LAYOUT, LAYOUTS_USED, Layouts
from streamclf.join.packed_logits import PackedLogits, pack, packed_words, row_words, unpack
from streamclf.join.states import EARLY, GONE, LEARNED, PENDING
from streamclf.join.store import ARRAYS, STORE_ENTRY, Store, in_state
from streamclf.metrics.verdicts import FLAGGED, NO_VERDICT
from streamclf.models.stacker import Logits
from streamclf.persist.state import State, by_name

_HAVE_LOGITS = states.ANY ^ LEARNED
_SAVED_TOTALS = ("fleeting_bytes", "sweep_at", "next_due", "next_early")


def state(store: Store, logit_names: Sequence[str]) -> State:
    """Give the entries, gaps included, since those decide when the next sweep comes."""
    head, keys, used, _ = store.layouts
    shared = {"layouts": head[: used[0].head], "keys": keys[: used[0].keys]}
    return State(
        parameters={"logit_names": list(logit_names), "states": dict(states.BY_NAME)},
        facts={name: int(store.totals[0][name]) for name in _SAVED_TOTALS},
        arrays={name: stores.filled(store, name) for name in ARRAYS} | shared,
    )


def restore(saved: State, logit_names: Sequence[str], classes: int, budget: int) -> Store:
    saved.require("store of waiting events", 1)
    entries = saved.array("entries", STORE_ENTRY, defaults={"stands_for": 1, "weight": UNWEIGHTED})
    renumbered = np.full(256, GONE, np.uint8)
    for name, number in saved.parameters["states"].items():
        renumbered[number] = states.BY_NAME[name]
    entries["state"] = renumbered[entries["state"]]
    saved_names = saved.parameters["logit_names"]
    store = stores.create(len(saved_names))._replace(
        entries=entries,
        values=saved.array("values", np.float64),
        tokens=saved.array("tokens", np.uint32),
        text=saved.array("text", np.uint8),
        proba=saved.array("proba", np.float64),
        logits=saved.array("logits", np.int16),
        layouts=_restored_layouts(saved),
    )
    totals = store.totals[0]
    for name in ARRAYS:
        totals[name] = len(getattr(store, name))
    _check_entries(store, classes)
    if saved_names != list(logit_names):
        places = by_name(np.arange(len(saved_names)), saved_names, logit_names, new=-1)
        store = _with_logits_from(store, places, classes)
    for name in _SAVED_TOTALS:
        totals[name] = saved.facts[name]
    if min(totals.next_due, totals.next_early) < 0:
        raise ValueError("the waiting events' marks are out of range")
    if len(entries):
        _count_states(store)
    totals.sweep_at = min(totals.sweep_at, budget)
    return stores.indexed(store, len(entries))


def _with_logits_from(store: Store, places: Ints, classes: int) -> Store:
    """Give the store other logits: each is the old one in its place, or zero for a place of -1."""
    words, rows = row_words(len(places)), store.entries["classes"][in_state(store, _HAVE_LOGITS)]
    logits = np.zeros(int(rows.sum()) * words, np.int16)
    renamed = store._replace(logits=logits, width=len(places), row_words=words)
    before, after = (np.zeros((classes, each.width), np.int16) for each in (store, renamed))
    if len(store.entries):
        _repack(renamed, store.logits, places, before, after)
    return renamed


@kernel
def _repack(store: Store, old: PackedLogits, places: Ints, before: Logits, after: Logits) -> None:
    end = 0
    for known in store.entries:
        rows = int64(known.classes) if known.state & _HAVE_LOGITS else 0
        unpack(before[:rows], rows, old[known.logits :])
        for row in range(rows):
            for column, place in enumerate(places):
                after[row, column] = before[row, place] if place >= 0 else 0
        known.logits = end
        end += pack(store.logits[end:], after[:rows])
    store.totals[0].logits = end


def _restored_layouts(saved: State) -> Layouts:
    head, keys = saved.array("layouts", LAYOUT), saved.array("keys", np.uint64)
    first, last = head["first"], head["last"]
    if not in_order(first, last, len(keys)) or (last - first > limits.RECORD_FIELDS).any():
        raise ValueError("the waiting events' keys are out of bounds")
    return layouts.indexed(head, keys, np.array([(len(head), len(keys))], LAYOUTS_USED))


@kernel
def _count_states(store: Store) -> None:
    """Give the totals that follow from the states, which start at zero, their values."""
    for entry in range(len(store.entries)):
        state = int64(store.entries[entry].state)
        if state & (PENDING | EARLY):
            store.entries[entry].state = GONE
            stores.set_state(store, entry, state)


def _check_entries(store: Store, classes: int) -> None:
    entries = store.entries
    check_slots(entries["classes"], classes + 1, least=0)
    check_slots(entries["verdict"], classes, least=NO_VERDICT)
    for name in "label", "choice", "carried":
        check_slots(entries[name], classes)
    if (entries["band"] > FLAGGED).any():
        raise ValueError("a verdict is out of range")
    if (entries["layout"] >= len(store.layouts.head)).any():
        raise ValueError("a waiting event's layout is out of range")
    spans: list[tuple[str, Ints, Sized, int]] = [
        ("first", stores.feature_counts(store, slice(None)), store.values, limits.RECORD_FIELDS),
        ("first_token", entries["token_count"], store.tokens, limits.TOKENS),
        ("id", entries["id_length"], store.text, ID_ROOM),
        ("proba", entries["classes"], store.proba, classes),
        ("logits", np.zeros(len(entries), np.int64), store.logits, 0),
    ]
    for name, counts, array, most in spans:
        begin = entries[name].astype(np.int64)
        if not in_order(begin, begin + counts, len(array)) or (counts > most).any():
            raise ValueError("a waiting event points out of bounds")
    if len(entries) and store.width and not _logits_fit(store):
        raise ValueError("a waiting event's logits are cut short")


@kernel
def _logits_fit(store: Store) -> bool:
    for entry, known in enumerate(store.entries):
        own = store.logits[known.logits : known.logits + stores.logit_words(store, entry)]
        rows = int64(known.classes) if known.state & _HAVE_LOGITS else 0
        if packed_words(own, rows, store.width) > len(own):
            return False
    return True
