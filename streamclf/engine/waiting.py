"""The upkeep of the engine's memory, between plans."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Ints, StructArray
from streamclf.jit.arrays import State, named
from streamclf.join import store as entries

Unmatched = list[tuple[str, str]]


class Waiting:
    """Owns the memory, and keeps the engine's `counts` true to it."""

    def __init__(self, memo_width: int, megabytes: int, counts: StructArray) -> None:
        self._budget, self._counts = megabytes << 20, counts
        self.memory = entries.create(memo_width, self._budget)

    def __len__(self) -> int:
        return int(self.memory.events.used[0].head)

    @property
    def nbytes(self) -> int:
        return entries.size(self.memory.events.used, self.memory.marks) if len(self) else 0

    def make_room(self, source: Events, begin: int, end: int, classes: int) -> None:
        """Make room for the events `source[begin:end]`."""
        first, last = source.head[begin], source.head[end - 1]
        more = (
            last.last - first.first,
            last.last_token - first.first_token,
            last.id_end - first.id,
        )
        self.memory = entries.with_room(self.memory, (end - begin, *map(int, more)), classes)

    def report(self, gave_up: Ints, names: Sequence[str]) -> Unmatched:
        """Count and name the labels in these entries, which are gone afterwards."""
        head = self.memory.events.head
        head["kind"][gave_up] = entries.GONE
        self._counts["unmatched"] += len(gave_up)
        labels = [names[slot] if slot >= 0 else "" for slot in head["label"][gave_up].tolist()]
        ids = [events.id_of(self.memory.events, entry) for entry in gave_up.tolist()]
        return list(zip(ids, labels, strict=True))

    def sweep(self, names: Sequence[str]) -> Unmatched:
        """Get back under the budget, if the memory is over it."""
        if not len(self) or not entries.overfull(self.memory.events.used, self.memory.marks):
            return []
        lost = np.zeros(entries.UNMATCHED, np.int64)
        entries.evict(self.memory, self._budget, lost)
        expired = lost[entries.WAITING] + lost[entries.HELD]
        self._counts["expired"] += expired
        self._counts["waiting"] -= expired
        self._counts["early"] -= lost[entries.EARLY]
        unmatched = self.report(self._of_kind(entries.UNMATCHED), names)
        entries.compact(self.memory)
        return unmatched

    def give_up(self, names: Sequence[str]) -> Unmatched:
        """Every label that still waits for its event."""
        self._counts["early"] = 0
        return self.report(self._of_kind(entries.EARLY), names)

    def forget_classes(self, slots: list[int]) -> None:
        head = entries.heads(self.memory)
        for name in ("label", "previous", "choice", "verdict"):
            head[name][np.isin(head[name], slots)] = -1

    def reach(self, now_ms: int) -> dict[str, float | None]:
        """How far back the oldest entry is."""
        if not len(self):
            return {"reach_events": None, "reach_seconds": None}
        oldest = self.memory.events.head[0]
        return {
            "reach_events": int(self._counts[0].events - max(oldest.serial, 1)) + 1,
            "reach_seconds": int(now_ms - oldest.time_ms) / 1000 if oldest.time_ms else None,
        }

    def merge(self, other: "Waiting", slots: Ints, classes: int) -> None:
        """Take over another shard's entries, before the counts are added up."""
        for part, elsewhere in ((self, other), (other, self)):
            head = entries.heads(part.memory)
            head["serial"] += elsewhere._counts[0].events
            head["lookers"] = 1
        own = np.append(np.arange(classes), -1)
        parts = [(self.memory, own), (other.memory, slots)]
        self.memory = entries.merged(parts, classes, self._budget)

    def _of_kind(self, kind: int) -> Ints:
        return np.flatnonzero(entries.heads(self.memory)["kind"] == kind)

    def state(self) -> State:
        """Without the index, which is quicker to rebuild than to store."""
        memory = entries.filled(self.memory)
        state = named("memory", memory) | named("memory.events", memory.events)
        del state["memory.slots"]
        state["memory.memo"] = state.pop("memory.logits")
        return state

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        like = self.memory

        def saved(prefix: str, name: str, old: NDArray[Any]) -> NDArray[Any]:
            return state[f"{prefix}.{name}"].view(old.dtype)

        parts = (saved("memory.events", *part) for part in like.events._asdict().items())
        own = (
            saved("memory", name, getattr(like, name.replace("memo", "logits")))
            for name in ("proba", "memo", "marks")
        )
        self.memory = entries.indexed(entries.Memory(Events(*parts), *own, like.slots))  # type: ignore[call-arg]
        marks = self.memory.marks[0]
        marks.sweep_at = min(marks.sweep_at, self._budget)
