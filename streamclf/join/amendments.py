"""The changes that undo and erasure make to the join's store, outside the state machine."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.jit import Ints, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.join import states
from streamclf.join import store as stores
from streamclf.join.store import Store


class Relabelling(NamedTuple):
    """What an event is left with once some of its labels have been taken back."""

    label: int
    """It is -1 if there is none."""
    weight: float
    lost_its_own: bool
    """The label that it came with is gone, so a re-send brings that anew."""


@kernel
def _set_states(store: Store, entries: Ints, state: int) -> None:
    for entry in entries:
        stores.set_state(store, entry, state)


def remove(store: Store, entries: Ints) -> None:
    """Make entries gaps, whose content stays until the next compaction."""
    if len(entries):
        _set_states(store, entries, states.GONE)


def relabel(
    store: Store, events: Mapping[tuple[int, int], Relabelling], classes: int, reopened: int
) -> Store:
    """Change the labels of events, by key and fingerprint.

    A learned event that is left with no label goes back to the state `reopened`.
    """
    known, keys = store.entries, np.array([key for key, _ in events], np.uint64)
    entries = stores.in_state(store, states.HELD | states.LEARNED)
    entries = entries[np.isin(known["key"][entries], keys)]
    found = list(map(events.get, known[["key", "fingerprint"]][entries].tolist()))
    entries, changes = entries[[bool(each) for each in found]], list(filter(None, found))
    known["label"][entries] = [change.label for change in changes]
    known["weight"][entries] = [change.weight for change in changes]
    known["carried"][entries[[change.lost_its_own for change in changes]]] = -1
    bare = entries[known["label"][entries] < 0]
    is_held = known["state"][bare] == states.HELD
    if is_held.any():
        _set_states(store, bare[is_held], states.WAITING)
    if len(learned := bare[~is_held]):
        store = stores.with_room(store, stores.lengths(store, learned), classes)
        _reopen(store, learned, reopened)
    return store


@kernel
def _reopen(store: Store, entries: Ints, state: int) -> None:
    """Add learned events again, with room for logits. Those are gone, and so teach nothing."""
    for entry in entries:
        old = store.entries[entry]
        stores.set_state(store, entry, int64(states.GONE))
        event = stores.load(store, entry)
        new = store.entries[stores.add(store, event, int64(0), state, int64(old.classes))]
        new.serial, new.choice, new.verdict = old.serial, old.choice, old.verdict
        new.carried, new.band, new.probe = old.carried, old.band, old.probe
        extend(store.proba, new.proba, store.proba, old.proba, old.proba + old.classes)
