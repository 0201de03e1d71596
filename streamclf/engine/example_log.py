"""The example log: the latest labels with their events, behind checkpoints of the model.

It has two generations. When the newer has filled half of `labels.history_mb`, the older is dropped
and a new one begins behind a copy of the model as it then is. So nothing is learned twice, and the
log reaches back between half its size and all of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.engine.admissions import Admissions
from streamclf.engine.checkpoint import Checkpoint
from streamclf.features.labellers import NOBODY
from streamclf.jit import Bytes, Ints
from streamclf.join import logged_labels
from streamclf.join.logged_labels import LoggedLabels
from streamclf.persist.state import State

_FIRST_ROOM = 1 << 20  # A generation's arrays start with room for so many bytes.
_GROWTH = 16
_FILTER_BITS = 20  # With three probes, one labeller in 70 is mistaken among 100,000 who have left.


@dataclass
class Generation:
    checkpoint: Checkpoint
    """The model as it was before the labels."""
    labels: LoggedLabels


class Departed:
    """What is known of the labels that have left the log, so that undo is never half done."""

    def __init__(self) -> None:
        self.any = False
        self.until_ms = 0
        """The time of the latest of those that left last. An older, wrong time does no harm."""
        self._filter: Bytes = np.zeros(0, np.uint8)
        """A Bloom filter of their labellers."""

    def add(self, until_ms: int, labellers: Ints) -> None:
        self.any, self.until_ms = True, until_ms or self.until_ms
        if len(labellers := labellers[labellers != NOBODY]):
            if not len(self._filter):
                self._filter = np.zeros(1 << _FILTER_BITS >> 3, np.uint8)
            np.bitwise_or.at(self._filter, *_probes(np.unique(labellers)))

    def may_have(self, labeller: int) -> bool:
        places, bits = _probes(np.array([labeller]))
        return bool(len(self._filter) and (self._filter[places] & bits).all())

    def state(self) -> State:
        facts = {"any": self.any, "until_ms": self.until_ms}
        return State(1, {"bits": _FILTER_BITS}, facts, {"labellers": self._filter})

    def restore(self, saved: State) -> None:
        saved.require("list of departed labels", 1, bits=_FILTER_BITS)
        self.any, self.until_ms = saved.facts["any"], saved.facts["until_ms"]
        self._filter = saved.array("labellers", np.uint8)
        if len(self._filter) not in (0, 1 << _FILTER_BITS >> 3):
            raise ValueError("the filter of labellers has the wrong size")


def _probes(codes: Ints) -> tuple[Ints, Bytes]:
    """Give the bytes and the bits of a filter that stand for some labellers."""
    bits = codes[:, None] >> _FILTER_BITS * np.arange(3) & (1 << _FILTER_BITS) - 1
    return bits >> 3, (1 << (bits & 7)).astype(np.uint8)


class ExampleLog:
    def __init__(self, config: Config) -> None:
        self.generations: list[Generation] = []
        """The older comes first."""
        self.departed = Departed()
        self.admissions = Admissions()
        self.half = config.labels.history_mb << 19
        """The size at which a generation is full, in bytes; zero if no log is kept."""
        self._counts_labellers = config.fields.labeller is not None
        self._scratch = logged_labels.create()
        """The rows of one plan, if only the counts by labeller need them."""

    def close(self) -> None:
        """Keep no log, because nobody could ever undo or erase anything in it."""
        self.half = 0
        while self.generations:
            self._drop_oldest()

    @property
    def newest(self) -> LoggedLabels:
        return self.generations[-1].labels if self.generations else self._scratch

    @property
    def nbytes(self) -> int:
        return sum(logged_labels.size(g.labels) + g.checkpoint.nbytes for g in self.generations)

    def is_due(self, stretch: int = 1) -> bool:
        """Tell whether to `begin` a generation, if the newest may have `stretch` times its size."""
        if not self.generations:
            return self.half > 0
        return logged_labels.size(self.newest) >= stretch * self.half

    def begin(self, checkpoint: Checkpoint) -> None:
        """Begin a generation. It takes over the arrays of the one that it displaces."""
        labels = logged_labels.create()
        if len(self.generations) == 2:
            labels = self._drop_oldest()
            labels.events.used[0] = labels.space[0].wanted = 0
        self.generations.append(Generation(checkpoint, labels))

    def for_plan(self) -> LoggedLabels:
        """Give the log to which the next plan appends, with room up to the next point `is_due`."""
        log = self.newest
        if not self.generations:
            log.events.used[0] = 0
            if not self._counts_labellers:
                return log
            self._scratch = logged_labels.with_room(log, _FIRST_ROOM)
        elif not log.space[0].wanted or log.space[0].free <= 0:
            size = logged_labels.size(log)
            room = max(_FIRST_ROOM, _GROWTH * size, len(log.events.text) // 2)
            free = min(room, self.half - size % self.half)
            self.generations[-1].labels = logged_labels.with_room(log, free)
        self.newest.space[0].first = logged_labels.length(self.newest)
        return self.newest

    def keep_only(self, kept: Iterable[np.ndarray]) -> int | None:
        """Keep the marked rows of each generation, and give the first that has lost any."""
        changed = []
        for index, (generation, marked) in enumerate(zip(self.generations, kept, strict=True)):
            if not marked.all():
                generation.labels = logged_labels.gathered([(generation.labels, marked)])
                changed.append(index)
        return min(changed, default=None)

    def forget_classes(self, slots: list[int]) -> None:
        """Drop what was logged of classes whose slots will be given to others."""
        for generation in self.generations:
            generation.checkpoint.forgotten_classes.update(slots)
            previous = generation.labels.rows["previous"]
            previous[np.isin(previous, slots)] = -1
        self.keep_only(~np.isin(g.labels.head["label"], slots) for g in self.generations)

    def inherit(self, scores: State, events_gained: int) -> None:
        """Take `scores` as given, since they were reset or merged and no longer follow the log."""
        self.admissions.shift(events_gained)
        for generation in self.generations:
            generation.checkpoint.rebase(scores, events_gained)
            generation.labels.rows["inherited"] = True
            generation.labels.rows["events"] += events_gained

    def _drop_oldest(self) -> LoggedLabels:
        labels = self.generations.pop(0).labels
        until_ms = labels.rows["given_ms"].max(initial=0)
        labellers = labels.head["labeller"] if self._counts_labellers else np.zeros(0, np.int64)
        self.departed.add(int(until_ms), labellers)
        return labels

    def state(self) -> State:
        parts = {"departed": self.departed.state()}
        for index, generation in enumerate(self.generations):
            parts[f"checkpoint {index}"] = generation.checkpoint.state()
            parts[f"labels {index}"] = logged_labels.state(generation.labels)
        admissions = msgspec.to_builtins(self.admissions.taken)
        facts = {"generations": len(self.generations), "admissions": admissions}
        return State(facts=facts, parts=parts)

    def restore(self, saved: State, classes: int) -> None:
        saved.require("example log", 1)
        self.departed.restore(saved.parts["departed"])
        self.admissions.restore(saved.facts["admissions"])
        self.generations = [
            Generation(
                Checkpoint.restore(saved.parts[f"checkpoint {index}"], classes),
                logged_labels.restore(saved.parts[f"labels {index}"], classes),
            )
            for index in range(saved.facts["generations"])
        ]
