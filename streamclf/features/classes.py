"""Labels, and the class slots that stand for them."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from streamclf import limits
from streamclf.jit import Ints
from streamclf.records.labels import canonical

_REFUSED = 1024
_STRAY = 2  # A class with no more examples than this may be dropped to make room.


class Classes:
    """`names[slot]` is a class as it was first spelled, or "" for a slot that is free again."""

    def __init__(
        self, names: Sequence[str] = (), by_age: Sequence[int] = (), refused: Sequence[str] = ()
    ) -> None:
        self.names = tuple(names)
        self.refused = OrderedDict.fromkeys(refused)
        """The latest labels that found no slot. One that recurs is worth making room for."""
        self._slots = {canonical(names[slot]): slot for slot in by_age}

    @property
    def by_age(self) -> list[int]:
        return list(self._slots.values())

    @property
    def full(self) -> bool:
        return len(self._slots) == limits.CLASSES

    def find(self, label: str) -> int:
        """The slot of a label, or -1."""
        return self._slots.get(canonical(label), -1)

    def add(self, label: str) -> int:
        slot = self.names.index("") if len(self._slots) < len(self.names) else len(self.names)
        self.names = (*self.names[:slot], label, *self.names[slot + 1 :])
        self._slots[canonical(label)] = slot
        return slot

    def has_knocked(self, label: str) -> bool:
        return canonical(label) in self.refused

    def knock(self, label: str) -> None:
        self.refused[canonical(label)] = None
        if len(self.refused) > _REFUSED:
            self.refused.popitem(last=False)

    def slots_for(self, labels: Sequence[str]) -> Ints:
        """The slot of each of another shard's classes, added if there is room; then a -1."""
        for label in labels:
            if label and self.find(label) < 0 and not self.full:
                self.add(label)
        return np.array([*map(self.find, labels), -1])

    def drop_strays(self, learned: Ints, keep: int) -> list[int]:
        """Free the older half of the slots whose labels have not recurred, except for `keep`."""
        strays = [slot for slot in self._slots.values() if learned[slot] <= _STRAY and slot != keep]
        dropped = strays[: (len(strays) + 1) // 2]
        for slot in dropped:
            del self._slots[canonical(self.names[slot])]
        gone = set(dropped)
        self.names = tuple("" if slot in gone else name for slot, name in enumerate(self.names))
        return dropped
