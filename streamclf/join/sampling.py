"""When the wait for default labels does not fit in memory, a weighted sample of the events waits.

Dropping the oldest would drop every event before its label. This is priority sampling instead
(Duffield, Lund and Thorup 2007). An event's lot is the hash of its id, its chance grows with its
risk of being reported, and its weight is divided by that chance. So whatever is summed over the
sample, in learning and in the scores, is unbiased.
"""

import numpy as np

from streamclf.features import events
from streamclf.jit import Floats, Ints, int64, kernel
from streamclf.join.states import ANY_LABEL, GONE, HELD, PENDING, UNMATCHED
from streamclf.join.store import Store, entry_bytes, in_state, set_state

_SPARED = 1 / 8  # The newest events keep this part of the room, for re-sends and prompt labels.
_REPORTED = 1e6  # The importance of an event that has its label: it goes only after the rest.
_LEAST_RISK = 1e-4
_LOT_SHIFT, _LOTS = np.uint64(11), 2.0**53


def choose(store: Store, room: int, default: int, suspicions: Floats | float) -> Ints:
    """Give the pending entries that must go, and add their weight to those that stay.

    `suspicions` are, for each pending entry, a risk that does not come from the model.
    """
    entries, labels = in_state(store, PENDING), in_state(store, ANY_LABEL)
    (sizes, risks), (label_sizes, _) = (
        _measured(store, each, default) for each in (entries, labels)
    )
    room -= min(int(label_sizes.sum()), room // 2)
    older = sizes[::-1].cumsum()[::-1] > _SPARED * room
    room -= int(sizes[~older].sum())
    entries, sizes, risks = entries[older], sizes[older], np.maximum(risks, suspicions)[older]
    known = store.entries
    stood_for = known["stands_for"][entries].astype(np.float64)
    # Half of the sample goes by risk, and half is even, to find what the model does not suspect.
    importance = risks + max(np.average(risks, weights=stood_for), _LEAST_RISK)
    importance[known["state"][entries] == HELD] = _REPORTED
    priorities = ((known["key"][entries] >> _LOT_SHIFT) + 1.0) / _LOTS / importance
    order = np.argsort(priorities, kind="stable")
    kept = np.searchsorted(sizes[order].cumsum(), room, side="right")
    if kept < len(order):
        stands_for = np.maximum(stood_for, 1 / (priorities[order[kept]] * importance))
        weights = known["weight"][entries]
        scaled = np.where(weights == events.UNWEIGHTED, 1.0, weights) * stands_for / stood_for
        known["weight"][entries] = np.where(stands_for > stood_for, scaled, weights)
        known["stands_for"][entries] = stands_for
    return np.sort(entries[order[kept:]])


def left_out(store: Store) -> int:
    """Estimate how many more events would be pending, if all had been kept."""
    return round(
        float((store.entries["stands_for"][in_state(store, PENDING)] - 1.0).sum(dtype=float))
    )


def _measured(store: Store, entries: Ints, default: int) -> tuple[Ints, Floats]:
    sizes, risks = np.empty(len(entries), np.int64), np.zeros(len(entries))
    _measure(store, entries, default, sizes, risks)
    return sizes, risks


@kernel
def _measure(store: Store, entries: Ints, default: int, sizes: Ints, risks: Floats) -> None:
    for at, entry in enumerate(entries):
        known, sizes[at] = store.entries[entry], entry_bytes(store, entry)
        if known.choice >= 0 and default < known.classes:
            risks[at] = 1.0 - store.proba[known.proba + default]


@kernel
def drop(store: Store, entries: Ints) -> None:
    """Mark entries as GONE, or as UNMATCHED if a label is lost with one."""
    for entry in entries:
        set_state(store, entry, int64(UNMATCHED if store.entries[entry].state == HELD else GONE))
