"""Reading events back from the join's store, for someone who asks about them."""

from collections.abc import Sequence

import numpy as np

from streamclf.features.events import Events
from streamclf.jit import Floats, Ints, StructArray
from streamclf.join import states
from streamclf.join import store as stores
from streamclf.join.plan import ROUTE
from streamclf.join.store import Store
from streamclf.models.base import ABSENT, STEP

_FILTER_MASK = np.uint64((1 << 18) - 1)


def find_events(store: Store, keys: Sequence[int]) -> Ints:
    """List, for each of the keys that is remembered, the entry of its newest event."""
    wanted, held = np.array(keys, np.uint64), stores.filled(store)["key"]
    # A table of the keys' last bits rules out nearly every entry, without sorting them all.
    possible = np.zeros(int(_FILTER_MASK) + 1, np.bool_)
    possible[wanted & _FILTER_MASK] = True
    entries = np.flatnonzero(possible[(held & _FILTER_MASK).view(np.int64)])
    is_event = store.entries["state"][entries] & states.ANY_EVENT != 0
    entries = entries[is_event & np.isin(held[entries], wanted)][::-1]
    return np.take(entries, np.unique(held[entries], return_index=True)[1])


def latest_learned(store: Store, tenant: int | None, most: int) -> Ints:
    """List the entries of the newest events that have been learned, of one tenant or of all."""
    entries = stores.in_state(store, states.LEARNED)
    if tenant is not None:
        tenants = store.layouts.head["tenant"][store.entries["layout"][entries]]
        entries = entries[tenants == np.uint64(tenant)]
    return entries[-most:]


def gathered(store: Store, entries: Ints) -> Events:
    """Copy the events in some entries, without their labels."""
    held = stores.unpacked(store, entries)
    held.head["label"] = -1
    return held


def recorded_answer(
    store: Store, entry: int, classes: int
) -> tuple[StructArray, StructArray, Floats]:
    """Give an event's first prediction, as the step, the route and the probabilities of row 0."""
    known, steps, routes = store.entries[entry], np.zeros(1, STEP), np.zeros(1, ROUTE)
    steps["choice"], routes["verdict"] = known.choice, known.verdict
    proba = np.full((1, classes), ABSENT)
    proba[0, : known.classes] = store.proba[known.proba : known.proba + known.classes]
    return steps, routes, proba
