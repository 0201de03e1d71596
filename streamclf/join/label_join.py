"""The label join as the engine sees it: this class owns the store, and keeps it between plans."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from streamclf.config import Config
from streamclf.config.section import milliseconds
from streamclf.features import events
from streamclf.features.derived.deriver import Deriver
from streamclf.features.derived.traces import Traces
from streamclf.features.events import Events
from streamclf.jit import Ints, StructArray
from streamclf.jit.arrays import as_dict
from streamclf.join import (
    amendments,
    corrections,
    exposure,
    sampling,
    saved_store,
    states,
    sweeps,
    transitions,
)
from streamclf.join import store as stores
from streamclf.join.amendments import Relabelling
from streamclf.join.corrections import NEVER
from streamclf.join.messages import Messages
from streamclf.join.plan import COUNTS, POLICY, Plan
from streamclf.join.replication import plan_messages
from streamclf.join.rules import plan_records
from streamclf.join.store_merging import merged
from streamclf.join.stream_time import STREAM_CLOCK
from streamclf.persist.state import State

_TRACES = 0.4  # Traces take this share of the budget at most,
_TRACES_GROWTH = 32  # and this part more in a sweep: enough for all the events that it drops.
_TOLERANCE = 8  # One record can cut a wait short by this part of it at most,
_SKEW_MS = {"after_ms": 60_000, "patience_ms": 600_000}  # or by so much, as sound clocks differ.
_NO_CORRECTIONS = corrections.create()

Unmatched = list[tuple[str, str]]
"""The id and the label of each feedback that has given up on its event."""


class Watermark(NamedTuple):
    """How far a shard's stream has got, in the two units that `labels.after` can have."""

    time_ms: int
    events: int


class LabelJoin:
    def __init__(self, config: Config, logit_names: Sequence[str], deriver: Deriver) -> None:
        self._logit_names, self._budget = logit_names, config.labels.memory_mb << 20
        self._store = stores.create(len(logit_names), sweeps.first_sweep(self._budget))
        self._policy = _policy(config)
        self._clock, self._counts = np.zeros(1, STREAM_CLOCK), np.zeros(1, COUNTS)
        self._exposure, self._traces = exposure.create(), Traces(deriver)
        self._deriver, self._corrections = deriver, corrections.create()
        self.policy, self.clock = self._policy[0], self._clock[0]
        self.corrections = self._corrections[0]

    def lasting(self, trial: bool = False) -> tuple[StructArray, ...]:
        """Give what a plan needs of the join. The plan of a `trial` leaves no trace here."""
        if trial:
            counts = np.zeros(1, COUNTS)
            return self._policy, self._clock.copy(), counts, self._exposure, _NO_CORRECTIONS
        return self._policy, self._clock, self._counts, self._exposure, self._corrections

    @property
    def events(self) -> int:
        return int(self._counts[0].events)

    @property
    def watermark(self) -> Watermark:
        return Watermark(int(self.clock.now_ms), self.events)

    def hold_defaults(self, until: Watermark | None) -> None:
        """Give default labels only to the events that were due at a watermark, if there is one."""
        self.policy.until_ms, self.policy.until_events = until or (NEVER, NEVER)

    @property
    def counts(self) -> dict[str, int]:
        totals = self._store.totals[0]
        left_out = sampling.left_out(self._store) if self._counts[0].expired else 0
        now = {"waiting": int(totals.pending), "early": int(totals.early), "left_out": left_out}
        return as_dict(self._counts) | now

    @property
    def nbytes(self) -> int:
        """The size of the store, as it counts against `labels.memory_mb`."""
        store = self._store
        held = stores.size(store.totals, store.layouts.used) if stores.length(store) else 0
        return held + self._traces.nbytes

    @property
    def reach(self) -> dict[str, float | None]:
        """How far back the oldest entry is."""
        if not stores.length(self._store):
            return {"reach_events": None, "reach_seconds": None}
        serial, time_ms = self._store.entries[0].serial, self._store.entries[0].time_ms
        return {
            "reach_events": int(self.events - max(serial, 1)) + 1,
            "reach_seconds": int(self.clock.now_ms - time_ms) / 1000 if time_ms else None,
        }

    def plan_records(self, plan: Plan, source: Events, slots: Ints) -> None:
        self._make_room(plan, source)
        plan_records(plan, self._store, source, slots)

    def plan_messages(self, incoming: Messages, plan: Plan, source: Events, slots: Ints) -> None:
        self._make_room(plan, source)
        plan_messages(plan, self._store, incoming, slots)

    def _make_room(self, plan: Plan, source: Events) -> None:
        """Make room for all the rows that the plan may take."""
        cursor = plan.cursor[0]
        first, last = source.head[cursor.row], source.head[cursor.stop - 1]
        rows, derivable = cursor.stop - cursor.row, len(plan.derivation.candidates)
        more = (
            rows,
            last.last - first.first + (rows * (derivable + 1) if derivable else 0),
            last.last_token - first.first_token,
            last.id_end - first.id,
        )
        self._store = stores.with_room(
            self._store, list(map(int, more)), int(cursor.classes), self._budget
        )
        cursor.first_entry = stores.length(self._store)

    def complete(self, plan: Plan, classes: Sequence[str]) -> Unmatched:
        """Do what a plan leaves to be done once the model has run it."""
        cursor, store = plan.cursor[0], self._store
        if stores.length(store) > cursor.first_entry:
            transitions.store_answers(plan, store)
        gave_up = plan.unmatched[: cursor.unmatched]
        unmatched = self._report(gave_up, classes) if cursor.unmatched else []
        if stores.length(store) and stores.needs_sweep(store.totals, store.layouts.used):
            unmatched += self.sweep(classes)
        return unmatched

    def sweep(self, classes: Sequence[str]) -> Unmatched:
        """Evict entries to get back under the budget."""
        pending = self._store.totals[0].pending
        if self.policy.default >= 0:
            self._sample()
        sweeps.evict(self._store, self._budget - self._traces.nbytes)
        self._counts["expired"] += pending - self._store.totals[0].pending
        unmatched = self._report(stores.in_state(self._store, states.UNMATCHED), classes)
        self._store = sweeps.compacted(self._store)
        return unmatched

    def _sample(self) -> None:
        """Count the reports of dropped events, and drop more if the pending ones do not fit."""
        store, traces = self._store, self._traces
        traces.note(store.entries[self.in_state(states.ANY_LABEL)])
        traces.settle(self._wait())
        most = min(traces.nbytes + self._budget // _TRACES_GROWTH, int(_TRACES * self._budget))
        if store.totals[0].pending_bytes > (self._budget - traces.nbytes) * 3 // 4:
            room = (self._budget - most * bool(self._deriver.status.keys)) * 3 // 4
            suspicions = traces.suspicions(stores.pieces(store, self.in_state(states.PENDING)))
            dropped = sampling.choose(store, room, int(self.policy.default), suspicions)
            traces.add(stores.pieces(store, dropped), most)
            sampling.drop(store, dropped)

    def _wait(self) -> float:
        """Give `labels.after` on the history's clock, as far as that is known."""
        timed = self._deriver.status.timed
        wait = (
            self.policy.after_ms / 1000 if timed else self.policy.after_events * self.policy.shards
        )
        return float(wait) if wait > 0 else math.inf

    def give_up(self, classes: Sequence[str]) -> Unmatched:
        """Report every label that still waits for its event."""
        self._store.totals["early"] = 0
        return self._report(stores.in_state(self._store, states.EARLY), classes)

    def _report(self, entries: Ints, classes: Sequence[str]) -> Unmatched:
        """Count and name the labels in these entries, which are gone afterwards."""
        store = self._store
        store.entries["state"][entries] = states.GONE
        self._counts["unmatched"] += len(entries)
        labels = stores.unpacked(store, entries)
        self._traces.note(labels.head)
        return [
            (events.id_of(labels, row), classes[slot] if slot >= 0 else "")
            for row, slot in enumerate(labels.head["label"].tolist())
        ]

    def forget_classes(self, slots: list[int]) -> None:
        for name in "label", "carried", "choice", "verdict":
            column = stores.filled(self._store)[name]
            column[np.isin(column, slots)] = -1
        self._traces.forget_classes(slots)

    @property
    def store(self) -> stores.Store:
        """The store as it is now. Making room replaces it."""
        return self._store

    def in_state(self, mask: int) -> Ints:
        return stores.in_state(self._store, mask)

    def relabel(self, changes: Mapping[tuple[int, int], Relabelling], classes: int) -> None:
        """Give events, by key and fingerprint, the labels that an undo has left them."""
        reopened = states.CENSORED if self.policy.default >= 0 else states.WAITING
        self._store = amendments.relabel(self._store, changes, classes, reopened)

    def recount(self, changes: Mapping[str, int]) -> None:
        for name, change in changes.items():
            self._counts[name] += change

    def erase(self, entries: Ints) -> None:
        """Remove entries, and whatever earlier ones have left in their gaps."""
        amendments.remove(self._store, entries)
        if stores.length(self._store):
            self._store = sweeps.compacted(self._store)

    def merge(self, other: Self, slots: Ints, classes: int) -> None:
        """Take over another shard's entries and counts. Its class `c` is `slots[c]` here."""
        for part, elsewhere in ((self, other), (other, self)):
            part._store.entries["serial"] += elsewhere.events
        shift = self.clock.offset_ms - other.clock.offset_ms
        other._store.entries["time_ms"] += shift
        parts = [(self._store, np.append(np.arange(classes), -1)), (other._store, slots)]
        self._store = merged(parts, classes, self._budget)
        for name in COUNTS.names or ():
            self._counts[name] += other._counts[name]
        self.clock.now_ms = max(self.clock.now_ms, other.clock.now_ms + shift)

    def state(self, entries: bool = True) -> State:
        """Give the clock and the counts, and the `entries` unless they are of no further use."""
        parts = {"store": saved_store.state(self._store, self._logit_names)} if entries else {}
        parts |= {"traces": self._traces.state()} if entries and self._traces.nbytes else {}
        arrays = {"clock": self._clock, "counts": self._counts, "exposure": self._exposure}
        return State(arrays=arrays | {"corrections": self._corrections}, parts=parts)

    @staticmethod
    def events_in(saved: State) -> int:
        """Give how many events had come when a `state` was taken."""
        return int(saved.arrays["counts"]["events"][0])

    def restore(self, saved: State, classes: int, clock_only: bool = False) -> None:
        saved.require("label join", 1)
        saved.load_into("clock", self._clock)
        if "corrections" in saved.arrays:
            saved.load_into("corrections", self._corrections)
        if clock_only:
            corrections.count_from(self.corrections, int(saved.arrays["counts"]["events"][0]))
            return
        saved.load_into("counts", self._counts)
        if "exposure" in saved.arrays:
            saved.load_into("exposure", self._exposure)
        if "traces" in saved.parts:
            self._traces.restore(saved.parts["traces"], classes)
        if "store" in saved.parts:
            self._store = saved_store.restore(
                saved.parts["store"], self._logit_names, classes, self._budget
            )


def _policy(config: Config) -> StructArray:
    policy, after = np.zeros(1, POLICY), config.labels.after
    policy["default"] = -1  # The engine gives the class its slot.
    policy["after_ms"] = milliseconds(after) if isinstance(after, str) else -1
    policy["after_events"] = after if isinstance(after, int) else -1
    policy["patience_ms"] = milliseconds(config.labels.patience)
    waits = {name: int(policy[name][0]) for name in _SKEW_MS if policy[name] >= 0}
    policy["horizon_ms"] = max(waits.values())
    policy["tolerance_ms"] = min(max(waits[name] // _TOLERANCE, _SKEW_MS[name]) for name in waits)
    policy["explore"], policy["budget"] = config.verdicts.explore, config.labels.memory_mb << 20
    policy["until_ms"] = policy["until_events"] = NEVER
    policy["shards"] = config.kafka.shards if config.kafka.bootstrap_servers else 1
    return policy
