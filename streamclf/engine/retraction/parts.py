"""What undo and erasure work on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.engine.example_log import ExampleLog
from streamclf.engine.learner import Learner
from streamclf.features.events import Events
from streamclf.jit import StructArray
from streamclf.join import LabelJoin
from streamclf.join.logged_labels import LoggedLabels, by_labeller
from streamclf.metrics.evaluator import Evaluator
from streamclf.metrics.labeller_counts import LabellerCounts

Marks = NDArray[np.bool_]


class EngineParts(NamedTuple):
    """The components of an engine. Each lasts as long as the engine does."""

    config: Config
    learner: Learner
    evaluator: Evaluator
    join: LabelJoin
    log: ExampleLog
    labellers: LabellerCounts

    @property
    def logged(self) -> list[LoggedLabels]:
        """The rows of each generation of the log."""
        return [generation.labels for generation in self.log.generations]

    def uncount(self, log: LoggedLabels, marks: Marks) -> None:
        """Take some logged labels out of their labellers' counts."""
        self.labellers.withdraw(by_labeller(log.head, log.rows, marks & ~log.rows["replicated"]))


def owned(log: LoggedLabels, shard: int) -> Marks:
    """Mark the rows that a shard answers for. The first has the events of a model file."""
    return np.where(log.rows["inherited"], shard == 0, ~log.rows["replicated"])


class LabelledFeatures(NamedTuple):
    features: StructArray
    tenant: int
    label: int


def last_labels(marked: Iterable[tuple[Events, Marks]]) -> dict[tuple[int, int], LabelledFeatures]:
    """Copy each marked event once, by its key and fingerprint, with the last label that it has."""
    found = {}
    for held, marks in marked:
        head = held.head[: len(marks)][marks]
        columns = head[["key", "fingerprint", "first", "last", "tenant", "label"]]
        for key, fingerprint, first, last, *rest in columns.tolist():
            found[key, fingerprint] = LabelledFeatures(held.features[first:last].copy(), *rest)
    return found
