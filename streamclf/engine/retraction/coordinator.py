"""The steps of an undo or an erasure, in order.

1. `begin` edits this shard's own labels and events, and gives a marker for the other shards.
2. `receive` makes the same edit to the copies of another shard's. A marker follows every example
   that it covers, so each shard takes out the same ones (as in Chandy and Lamport 1985).
3. Once every shard has been heard, the model is learned again on a thread. The old one answers.
4. `finish` adopts the new model, after teaching it whatever has been logged meanwhile.

Steps 1, 2 and 4 are entries of a service's journal. No result depends on how long step 3 takes.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamclf.engine.retraction import erasure, undo
from streamclf.engine.retraction.corrector import Corrector
from streamclf.engine.retraction.erasure import Keys
from streamclf.engine.retraction.job import Outset, RelearningJob
from streamclf.engine.retraction.parts import EngineParts, owned
from streamclf.engine.retraction.requests import Record, Request, Tally, Undo, record_of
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


class Retractions:
    """It carries out the requests to one engine."""

    def __init__(self, parts: EngineParts) -> None:
        self._parts = parts
        self._pending: dict[str, _Pending] = {}
        self.finished: dict[str, Record] = {}
        """The record of each of the latest requests, by id."""
        self._job: RelearningJob | None = None
        """There is one while the model does not follow from the log."""
        self.corrector = Corrector(parts)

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
        self.corrector.before_edit()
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
        self.corrector.before_edit()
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
        return self._job is not None or self.corrector.is_busy

    @property
    def under_way(self) -> bool:
        return bool(self._pending)

    def can_finish(self) -> bool:
        """Tell whether `finish` has work that it would not have to wait for."""
        return bool(self._heard_in_full()) and (not self._job or self._job.start().done())

    def finish(self) -> list[Record]:
        """Take step 4, and give the record of each request that it completes."""
        self._adopt()
        done = {name: self._pending.pop(name).record for name in self._heard_in_full()}
        self.finished = dict([*self.finished.items(), *done.items()][-_REMEMBERED:])
        return list(done.values())

    def settle(self) -> None:
        """Bring the model into line with the log, however long that takes."""
        self._adopt()
        self.corrector.settle()

    def _adopt(self) -> None:
        if not self._job:
            return
        self._job.adopt()
        self.corrector.after_edit(self._job)
        self._job = None

    def abandon(self) -> None:
        """Wait for no other shard, since this state is leaving its service."""
        self._adopt()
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
        if self._job:
            generation = min(self._job.outset.generation, 1 if generation is None else generation)
        if generation is not None:
            self._learn_from(Outset.now(self._parts, generation))
        self.corrector.follow_log()

    def _learn_from(self, outset: Outset) -> None:
        self._job, self.corrector.suspended = RelearningJob(self._parts, outset, edited=True), True

    def _hear(self, request: Request, tally: Tally) -> _Pending:
        pending = self._pending.setdefault(request.id, _Pending(record_of(request, Tally())))
        pending.record["events"] += tally.events
        pending.record["labels"] += tally.labels
        pending.heard += 1
        if self._job and self._heard_in_full():
            self._job.start()
        return pending

    def _heard_in_full(self) -> Sequence[str]:
        shards = self._parts.join.policy.shards
        return [name for name, pending in self._pending.items() if pending.heard >= shards]

    def state(self) -> State:
        outset = self._job and self._job.outset
        facts = {"pending": self._pending, "finished": self.finished, "job": outset}
        return State(facts=msgspec.to_builtins(facts), parts={"corrector": self.corrector.state()})

    def restore(self, saved: State) -> None:
        saved.require("list of retractions", 1)
        self._pending = msgspec.convert(saved.facts["pending"], dict[str, _Pending])
        self.finished = saved.facts["finished"]
        self.corrector.restore(saved.parts["corrector"])
        if saved.facts["job"]:
            self._learn_from(msgspec.convert(saved.facts["job"], Outset))
