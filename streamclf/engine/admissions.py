"""The deriver's decisions so far, so that a relearning can take each up at the same point."""

from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.engine.learner import Learner
from streamclf.features import columns
from streamclf.join.logged_labels import LoggedLabels


class Admission(NamedTuple):
    events: int
    labels: int
    """So many events had come, and so many labels had been learned since the last of them."""
    features: list[int]
    """These derived features were given columns, in this order,"""
    superseded: list[int]
    """and these keys were superseded."""


class Admissions:
    """There are few, since the deriver admits few features and watches few keys."""

    def __init__(self) -> None:
        self.taken: list[Admission] = []
        self._counts = 0, 0

    def note(self, learner: Learner, events: int, log: LoggedLabels) -> None:
        """Record whatever the deriver has decided since the last call."""
        deriver = learner.deriver
        if self._counts == (counts := (deriver.status.admitted, len(deriver.superseded))):
            return
        self._counts = counts
        admitted = set(deriver.arrays.candidates["key"][: deriver.status.admitted].tolist())
        admitted.difference_update(*(each.features for each in self.taken))
        superseded = deriver.superseded.difference(*(each.superseded for each in self.taken))
        if admitted or superseded:
            features = [key for key in learner.columns.columns["key"].tolist() if key in admitted]
            is_since = (log.rows["events"] == events) & ~log.rows["carried"]
            labels = int(np.count_nonzero(is_since & log.taught))
            self.taken = [*self.taken, Admission(events, labels, features, sorted(superseded))]

    def shift(self, events_gained: int) -> None:
        self.taken = [each._replace(events=each.events + events_gained) for each in self.taken]

    def restore(self, saved: object) -> None:
        self.taken = msgspec.convert(saved, list[Admission])


def take_up(admission: Admission, learner: Learner) -> None:
    learner.deriver.superseded |= set(admission.superseded)
    for feature in admission.features:
        columns.add(learner.columns, [feature])
