"""The steps of an undo or an erasure, in order.

1. `begin` edits this shard's own labels and events, and gives a marker for the other shards.
2. `receive` makes the same edit to the copies of another shard's. A marker follows every example
   that it covers, so each shard takes out the same ones (as in Chandy and Lamport 1985).
3. Once every shard has been heard, the model is learned again on a thread. The old one answers.
4. `finish` adopts the new model, after teaching it whatever has been logged meanwhile.

Steps 1, 2 and 4 are entries of a service's journal. No result depends on how long step 3 takes.
"""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.engine.retraction import erasure, undo
from streamclf.engine.retraction.erasure import Keys
from streamclf.engine.retraction.parts import EngineParts, owned
from streamclf.engine.retraction.relearning import Relearner
from streamclf.engine.retraction.requests import Record, Request, Tally, Undo, record_of
from streamclf.features.classes import Classes
from streamclf.join import logged_labels
from streamclf.persist.state import State

MARKER = b"\0\0"
"""A marker begins with this, where other messages between shards have their format."""
_REMEMBERED = 64  # So many finished requests are known again, and never carried out twice.


class _Marker(msgspec.Struct):
    request: Request
    tally: Tally
    keys: bytes
    """Those of the sender's events that the request touched."""


def erased_keys(marker: bytes) -> Keys | None:
    """Give the keys of the events that `begin` has erased, or None if it began an undo."""
    decoded = _decode(marker)
    return None if isinstance(decoded.request, Undo) else np.frombuffer(decoded.keys, np.uint64)


def _decode(marker: bytes) -> _Marker:
    return msgspec.msgpack.decode(marker[len(MARKER) :], type=_Marker)


class _Pending(msgspec.Struct):
    record: Record
    """It has the counts of the shards that have been heard."""
    heard: int = 0
    begun: bool = False


class _Staleness(NamedTuple):
    """The model no longer follows from the log."""

    generation: int
    """It must be learned again from this one's checkpoint."""
    rows: int
    """The newest generation had so many rows at the last edit. The thread learns up to there."""
    superseded: list[int]
    """The deriver's at that edit. The thread must read nothing that goes on changing."""


class Retractions:
    """It carries out the requests to one engine."""

    def __init__(self, parts: EngineParts) -> None:
        self._parts = parts
        self._pending: dict[str, _Pending] = {}
        self.finished: dict[str, Record] = {}
        """The record of each of the latest requests, by id."""
        self._stale: _Staleness | None = None
        self._relearning: Future[Relearner] | None = None

    def count(self, request: Request, shard: int = 0) -> Tally:
        """Count what a request would take from a shard, or raise if it must be refused."""
        parts = self._parts
        if not isinstance(request, Undo):
            return erasure.tally(request, parts, shard)
        undo.require_reach(request, parts)
        marks = [undo.selected(request, log) & owned(log, shard) for log in parts.logged]
        return undo.tally(parts, marks, undo.early_labels(request, parts))

    def carry_out(self, request: Request, dry_run: bool = False) -> Record:
        """Take all the steps at once, on an engine that has no other shards."""
        tally = self.count(request)
        if dry_run:
            return record_of(request, tally, dry_run)
        self.begin(request)
        return self.finish()[-1]

    def has_begun(self, request_id: str) -> bool:
        pending = self._pending.get(request_id)
        return pending.begun if pending else request_id in self.finished

    def begin(self, request: Request, shard: int = 0) -> bytes:
        """Take step 1, as far as the log reaches. `count` says whether that is far enough."""
        parts = self._parts
        if isinstance(request, Undo):
            marks = [undo.selected(request, log) & owned(log, shard) for log in parts.logged]
            early = undo.early_labels(request, parts)
            tally = undo.tally(parts, marks, early)
            touched = (log.head["key"][m] for log, m in zip(parts.logged, marks, strict=True))
            keys = np.unique(np.concatenate([np.empty(0, np.uint64), *touched]))
            self._mark_stale(undo.take_back(parts, marks, early))
        else:
            tally = erasure.tally(request, parts, shard)
            keys = self._erase(erasure.find(request, parts, shard, request.keys))
        self._hear(request, tally).begun = True
        return MARKER + msgspec.msgpack.encode(_Marker(request, tally, keys.tobytes()))

    def receive(self, data: bytes) -> None:
        """Take step 2, with what `begin` gave on another shard."""
        parts, marker = self._parts, _decode(data)
        request, keys = marker.request, np.frombuffer(marker.keys, np.uint64)
        if isinstance(request, Undo):
            marks = [
                undo.selected(request, log) & np.isin(log.head["key"], keys) & log.foreign
                for log in parts.logged
            ]
            self._mark_stale(undo.take_back(parts, marks, np.empty(0, np.int64)))
        else:
            self._erase(erasure.find(request, parts, None, keys))
        self._hear(request, marker.tally)

    @property
    def is_stale(self) -> bool:
        return self._stale is not None

    @property
    def under_way(self) -> bool:
        return bool(self._pending)

    def can_finish(self) -> bool:
        """Tell whether `finish` has work that it would not have to wait for."""
        return bool(self._heard_in_full()) and (not self._stale or self._relearn().done())

    def finish(self) -> list[Record]:
        """Take step 4, and give the record of each request that it completes."""
        self.settle()
        done = {name: self._pending.pop(name).record for name in self._heard_in_full()}
        self.finished = dict([*self.finished.items(), *done.items()][-_REMEMBERED:])
        return list(done.values())

    def settle(self) -> None:
        """Bring the model into line with the log, however long that takes."""
        if not self._stale:
            return
        parts, relearner = self._parts, self._relearn().result()
        newest, names = parts.log.newest, parts.learner.classes.names
        later = np.arange(logged_labels.length(newest)) >= self._stale.rows
        relearner.run(logged_labels.gathered([(newest, later)]), names)
        relearner.follow(Classes(names))
        for checkpoint in relearner.checkpoints:
            parts.log.generations[-1].checkpoint = checkpoint
        parts.learner.adopt(relearner.learner)
        parts.evaluator.adopt(relearner.evaluator, parts.learner.classes)
        relearner.set_pace(parts.join.clock, parts.join.events)
        self._stale = self._relearning = None

    def abandon(self) -> None:
        """Settle, and wait for no other shard, since this state is leaving its service."""
        self.settle()
        self._pending = {}

    def _erase(self, found: erasure.Erasure) -> Keys:
        parts, labeller = self._parts, found.request.labeller
        if labeller is not None:
            request = Undo(labeller=labeller, tenant=found.request.tenant)
            own = found.shard is not None
            marks = [undo.selected(request, log) & (own | ~owned(log, 0)) for log in parts.logged]
            self._mark_stale(undo.take_back(parts, marks, undo.early_labels(request, parts)))
        erasure.erase(found, parts)
        self._mark_stale(found.first_changed)
        return found.keys

    def _mark_stale(self, generation: int | None) -> None:
        """Note an edit of the log from this generation on, if any. A thread's work is void."""
        if self._stale:
            generation = min(self._stale.generation, 1 if generation is None else generation)
        if generation is not None:
            rows, deriver = (
                logged_labels.length(self._parts.log.newest),
                self._parts.learner.deriver,
            )
            self._stale = _Staleness(generation, rows, sorted(deriver.superseded))
            self._relearning = None

    def _hear(self, request: Request, tally: Tally) -> _Pending:
        pending = self._pending.setdefault(request.id, _Pending(record_of(request, Tally())))
        pending.record["events"] += tally.events
        pending.record["labels"] += tally.labels
        pending.heard += 1
        if self._stale and self._heard_in_full():
            self._relearn()
        return pending

    def _heard_in_full(self) -> Sequence[str]:
        shards = self._parts.join.policy.shards
        return [name for name, pending in self._pending.items() if pending.heard >= shards]

    def _relearn(self) -> "Future[Relearner]":
        """Give step 3, which begins now if it has not yet."""
        assert self._stale
        if self._relearning is None:
            parts, (first, rows, superseded) = self._parts, self._stale
            logs, start = parts.logged[first:], parts.log.generations[first].checkpoint
            marks = [np.ones(logged_labels.length(log), np.bool_) for log in logs]
            marks[-1][rows:] = False
            copy = logged_labels.gathered(list(zip(logs, marks, strict=True)))
            cut, classes = len(marks[0]) if len(logs) > 1 else None, parts.learner.classes.names

            def relearn() -> Relearner:
                relearner = Relearner(
                    start, parts.learner, parts.config, Classes(classes), superseded
                )
                relearner.run(copy, classes, cut)
                return relearner

            thread = ThreadPoolExecutor(1, thread_name_prefix="relearning")
            self._relearning = thread.submit(relearn)
            thread.shutdown(wait=False)
        return self._relearning

    def state(self) -> State:
        facts = {"pending": self._pending, "finished": self.finished, "stale": self._stale}
        return State(facts=msgspec.to_builtins(facts))

    def restore(self, saved: State) -> None:
        saved.require("list of retractions", 1)
        facts = saved.facts
        self._pending = msgspec.convert(facts["pending"], dict[str, _Pending])
        self.finished, self._stale = (
            facts["finished"],
            facts["stale"] and _Staleness(*facts["stale"]),
        )
