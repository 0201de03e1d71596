"""The class slots that stand for labels.

When no slot is free, a new label is refused. One that recurs displaces classes that never did, so
that endless new labels neither grow the model nor keep a real class out.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Self

import numpy as np

from streamclf import limits
from streamclf.jit import Ints
from streamclf.persist.state import IncompatibleStateError, State
from streamclf.records.labels import canonical

TOO_MANY_CLASSES = f"more than {limits.CLASSES} classes; is the right field the label?"
UNLISTED_CLASS = "the label is not one of labels.classes"

_CANDIDATES = 1024  # How many refused labels are remembered.
_RARE = 2  # A class with no more examples than this may be dropped to make room.


class Classes:
    """`names[slot]` is a class as it was first spelled, or "" for a slot that is free again."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = tuple(names)
        self._slots = _index(names, [slot for slot, name in enumerate(names) if name])
        """The oldest class comes first."""
        self._candidates: OrderedDict[str, None] = OrderedDict()
        """The latest labels that found no slot. One that recurs is worth making room for."""

    @property
    def full(self) -> bool:
        return len(self._slots) == limits.CLASSES

    def find(self, label: str) -> int:
        """Give the slot of a label, or -1."""
        return self._slots.get(canonical(label), -1)

    def find_all(self, labels: Sequence[str]) -> Ints:
        """Give the slot of each label, and then a -1, so that the index -1 maps to itself."""
        return np.array([*map(self.find, labels), -1])

    def add(self, label: str) -> int:
        slot = self.names.index("") if len(self._slots) < len(self.names) else len(self.names)
        self.names = (*self.names[:slot], label, *self.names[slot + 1 :])
        self._slots[canonical(label)] = slot
        return slot

    def add_all(self, labels: Sequence[str]) -> Ints:
        """Add another shard's classes as far as there is room, and `find_all` of them."""
        for label in labels:
            if label and self.find(label) < 0 and not self.full:
                self.add(label)
        return self.find_all(labels)

    def is_candidate(self, label: str) -> bool:
        return canonical(label) in self._candidates

    def add_candidate(self, label: str) -> None:
        self._candidates[canonical(label)] = None
        if len(self._candidates) > _CANDIDATES:
            self._candidates.popitem(last=False)

    def drop_rare(self, examples: Ints, keep: int) -> list[int]:
        """Free the older half of the slots whose labels have not recurred, except for `keep`."""
        rare = [slot for slot in self._slots.values() if examples[slot] <= _RARE and slot != keep]
        dropped = rare[: (len(rare) + 1) // 2]
        gone = set(dropped)
        self._slots = {label: slot for label, slot in self._slots.items() if slot not in gone}
        self.names = tuple("" if slot in gone else name for slot, name in enumerate(self.names))
        return dropped

    def state(self) -> State:
        by_age, candidates = list(self._slots.values()), list(self._candidates)
        return State(facts={"names": list(self.names), "by_age": by_age, "candidates": candidates})

    @classmethod
    def restore(cls, saved: State) -> Self:
        saved.require("list of classes", 1)
        classes = cls(saved.facts["names"])
        if len(classes.names) > limits.CLASSES:
            raise IncompatibleStateError(
                f"it has {len(classes.names)} classes, and this release allows {limits.CLASSES}"
            )
        if sorted(saved.facts["by_age"]) != sorted(classes._slots.values()):
            raise ValueError("the classes do not match their slots")
        classes._slots = _index(classes.names, saved.facts["by_age"])
        classes._candidates = OrderedDict.fromkeys(saved.facts["candidates"])
        return classes


def _index(names: Sequence[str], by_age: Sequence[int]) -> dict[str, int]:
    """Give the slot of each class. Of two that were saved apart but are one, the older is found."""
    slots: dict[str, int] = {}
    for slot in by_age:
        label = canonical(names[slot])
        slots[f" {slot}" if label in slots else label] = slot  # No label starts with a space.
    return slots
