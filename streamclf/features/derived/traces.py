"""Sixteen bytes for each waiting event that was dropped for room, so that its report still counts.

The first fraud at a terminal looks like any other payment, and a sample would mostly miss it. Yet
its chargeback is what warns of the rest.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from streamclf.features.derived import derivation
from streamclf.features.derived.derivation import KEY_SLOTS, Derivation
from streamclf.features.derived.deriver import Deriver
from streamclf.features.events import Events, check_slots
from streamclf.jit import Floats, Ints, StructArray, kernel, struct_dtype
from streamclf.persist.state import State

_KEYS, _TRACED_KEYS = len(KEY_SLOTS), 2
TRACE = struct_dtype(
    id=np.uint32,  # the low half of the hash of its id
    moment=np.uint32,  # the low half of its `MOMENT`
    rows=(np.uint32, _TRACED_KEYS),  # the low halves of its rows' keys; zero for none
)
_STRAY_LABEL = struct_dtype(id=np.uint32, label=np.int32)

_SUSPECT_HORIZON = 3
_WRAP = 2.0**32


class Traces:
    def __init__(self, deriver: Deriver) -> None:
        self._deriver, self._traces = deriver, np.zeros(0, TRACE)
        self._labels = np.zeros(0, _STRAY_LABEL)
        """The labels that have found no event since the last `settle`."""

    @property
    def nbytes(self) -> int:
        return self._traces.nbytes

    def suspicions(self, pieces: Iterable[Events]) -> Floats | float:
        """Give, for some events, the largest share of any of their keys that has been reported."""
        if not self._deriver.status.keys:
            return 0.0
        found = []
        for held in pieces:
            found.append(np.zeros(len(held.head)))
            _suspect(self._deriver.arrays, held, found[-1])
        return np.concatenate(found)

    def add(self, pieces: Iterable[Events], room: int) -> None:
        """Trace some events, and keep the latest traces that fit in `room` bytes.

        Examples are now scarce, so the traced keys' features are admitted without their trials.
        """
        if self._deriver.status.keys:
            slots, kept = self._deriver.telling_keys()[:_TRACED_KEYS], [self._traces]
            self._deriver.waive_trials(slots)
            for held in pieces:
                new = np.zeros(len(held.head), TRACE)
                _trace(self._deriver.arrays, held, np.array(slots), new)
                kept.append(new[new["rows"].any(axis=1)])
            traces = np.concatenate(kept, dtype=TRACE)
            self._traces = traces[max(len(traces) - room // TRACE.itemsize, 0) :]

    def note(self, head: StructArray) -> None:
        """Keep some labels that have found no event, until the next `settle`."""
        if len(self._traces):
            labels = np.zeros(len(head), _STRAY_LABEL)
            labels["id"], labels["label"] = head["key"].astype(np.uint32), head["label"]
            self._labels = np.concatenate([self._labels, labels], dtype=_STRAY_LABEL)

    def settle(self, wait: float) -> None:
        """Count the noted labels of traced events, once, and drop traces older than `wait`."""
        traces, labels, arrays = self._traces, self._labels[::-1], self._deriver.arrays
        if not len(traces):
            return
        now = float(self._deriver.status.now)
        ages = (now - traces["moment"] + _WRAP / 2) % _WRAP - _WRAP / 2
        ids, latest = np.unique(labels["id"], return_index=True)
        reported = np.isin(traces["id"], ids)
        slots = labels["label"][latest[np.searchsorted(ids, traces["id"][reported])]]
        rows = _rows_of(arrays.rows["key"][: self._deriver.status.rows], traces["rows"][reported])
        _count(arrays, rows, now - ages[reported], slots.astype(np.int64))
        self._traces, self._labels = traces[~reported & (ages <= wait)], labels[:0]

    def forget_classes(self, slots: list[int]) -> None:
        self._labels = self._labels[~np.isin(self._labels["label"], slots)]

    def state(self) -> State:
        return State(arrays={"traces": self._traces, "labels": self._labels})

    def restore(self, saved: State, classes: int) -> None:
        saved.require("traces of dropped events", 1)
        self._traces, self._labels = (
            saved.array("traces", TRACE),
            saved.array("labels", _STRAY_LABEL),
        )
        check_slots(self._labels["label"], classes)


def _rows_of(keys: NDArray[np.uint64], halves: NDArray[np.uint32]) -> Ints:
    """Find rows by the low halves of their keys, or else give the blank row."""
    known = keys.astype(np.uint32)
    rows = np.flatnonzero(np.isin(known, halves))
    by_half = dict(zip(known[rows].tolist(), rows.tolist(), strict=True))
    found = [by_half.get(half, 0) for half in halves.ravel().tolist()]
    return np.array(found, np.int64).reshape(halves.shape)


@kernel
def _suspect(arrays: Derivation, held: Events, found: Floats) -> None:
    for at, event in enumerate(held.head):
        derivation.read_fields(arrays, held.features[event.first : event.last], event.tenant)
        for reading in arrays.readings[:_KEYS]:
            row = arrays.rows[reading.row]
            share = row.labelled[_SUSPECT_HORIZON] / (row.events[_SUSPECT_HORIZON] + 1.0)
            found[at] = max(found[at], share)


@kernel
def _trace(arrays: Derivation, held: Events, slots: Ints, out: StructArray) -> None:
    for at, event in enumerate(held.head):
        features = held.features[event.first : event.last]
        moment = derivation.moment_at(features)
        if moment >= 0 and event.label < 0:
            derivation.read_fields(arrays, features[:moment], event.tenant)
            out[at].id, out[at].moment = event.key, np.int64(features[moment].value)
            for place, slot in enumerate(slots):
                out[at].rows[place] = arrays.rows[arrays.readings[slot].row].key


@kernel
def _count(arrays: Derivation, rows: Ints, moments: Floats, labels: Ints) -> None:
    for at in range(len(rows)):
        for slot in range(_KEYS):
            arrays.readings[slot].row = rows[at, slot] if slot < _TRACED_KEYS else 0
        derivation.count_label(arrays, moments[at], labels[at], 1.0)
