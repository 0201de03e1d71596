"""For each labeller, how many labels they gave and how many contradict a confident prediction."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from itertools import islice
from typing import Any

from streamclf.features.labellers import labeller_code
from streamclf.persist.state import State

CONFIDENT = 0.9
"""A prediction of at least this probability is confident."""

_COUNTED = 4096  # Past so many labellers, the half who stand out least are dropped.
_NAMED = 8192  # The names of so many recent labellers are kept, for labels that are yet to count.
_SHOWN = 100
_SHARED = 1000  # Another shard gets so many counts, and so many names.

Summary = list[tuple[int, str, int, int]]
"""Each labeller's code, and then their `_Tally`."""


@dataclass(slots=True)
class _Tally:
    name: str = ""
    """It is empty until this shard reads a record of theirs."""
    labels: int = 0
    contradictions: int = 0


class LabellerCounts:
    """A label counts on the shard that has its event, which need not be the one that read it."""

    def __init__(self) -> None:
        self.tallies: dict[int, _Tally] = {}
        self._names: OrderedDict[int, str] = OrderedDict()

    def meet(self, names: Iterable[str]) -> None:
        """Take the names in some records, before their labels are counted."""
        for name in names:
            self._names[code := labeller_code(name)] = name
            self._names.move_to_end(code)
            if code in self.tallies:
                self.tallies[code].name = name
            if len(self._names) > _NAMED:
                self._names.popitem(last=False)

    def count(self, labels: Iterable[tuple[int, bool]]) -> None:
        """Count labels, each given as its labeller's code and whether it contradicts."""
        for code, contradicts in labels:
            if code not in self.tallies:
                if len(self.tallies) >= _COUNTED:
                    self.tallies = dict(_ranked(self.tallies)[: _COUNTED // 2])
                self.tallies[code] = _Tally(self._names.get(code, ""))
            tally = self.tallies[code]
            tally.labels += 1
            tally.contradictions += contradicts

    def withdraw(self, labels: Iterable[tuple[int, bool]]) -> None:
        """Reverse `count`."""
        for code, contradicts in labels:
            if tally := self.tallies.get(code):
                tally.labels -= 1
                tally.contradictions = max(tally.contradictions - contradicts, 0)
                if not tally.labels:
                    del self.tallies[code]

    def erase(self, code: int) -> None:
        """Forget a labeller's counts and name."""
        self.tallies.pop(code, None)
        self._names.pop(code, None)

    def merge(self, summary: Summary) -> None:
        """Add another shard's counts."""
        for code, name, labels, contradictions in summary:
            if name:
                self.meet([name])
            if labels:
                tally = self.tallies.setdefault(code, _Tally(self._names.get(code, "")))
                tally.labels += labels
                tally.contradictions += contradictions

    def summary(self) -> Summary:
        """Give the latest names, and the counts of those who stand out most."""
        names = [(*item, 0, 0) for item in islice(reversed(self._names.items()), _SHARED)]
        ranked = _ranked(self.tallies)[:_SHARED]
        return [*names, *((code, t.name, t.labels, t.contradictions) for code, t in ranked)]

    def state(self) -> State:
        tallies = [[code, *astuple(tally)] for code, tally in self.tallies.items()]
        return State(facts={"tallies": tallies, "names": list(self._names.values())})

    def restore(self, saved: State) -> None:
        saved.require("table of labellers", 1)
        self.meet(saved.facts["names"])
        self.tallies = {code: _Tally(*tally) for code, *tally in saved.facts["tallies"]}


def labellers_record(summary: Summary) -> dict[str, dict[str, Any]]:
    """Give the `labellers` of a metrics record from the shards' summaries, end to end."""
    joined = LabellerCounts()
    joined.merge(summary)
    return {
        tally.name or f"<labeller {code:x}>": {
            "labels": tally.labels,
            "contradictions": tally.contradictions,
            "contradiction_rate": tally.contradictions / tally.labels,
        }
        for code, tally in _ranked(joined.tallies)[:_SHOWN]
    }


def _ranked(tallies: dict[int, _Tally]) -> list[tuple[int, _Tally]]:
    return sorted(tallies.items(), key=lambda item: (-item[1].contradictions, -item[1].labels))
