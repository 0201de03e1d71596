"""Attributes the ensemble's answer by occlusion: it is asked again, without each part of the event.

A part's *weight* is how far the log-odds of the predicted class against the runner-up then fall. So
every member counts as much as it did in the answer. See Robnik-Šikonja and Kononenko (2008),
"Explaining classifications for individual instances".

A field is left out together with the features that are derived from it, since those stand in for
each other. Its `reason` is the one of them that brings back most of its weight alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray
from streamclf.jit.arrays import spans
from streamclf.models.base import NO_LABELS, NameLookup, Steps
from streamclf.models.explainable import (
    FieldReason,
    Reasons,
    by_owner,
    name_features,
    strongest,
)

_MOST_VALUES = 96  # Of a wider event, only those in the most relevant columns are tried.
_LEAST_PROBA = 1e-40


class Occluded(NamedTuple):
    """Events with some values hidden."""

    steps: Steps  # without those values
    filled: Steps  # with a stand-in for each; only the ranges of values in its head count


Ask = Callable[[Steps, Steps | None], Floats]
"""Gives the probabilities for steps, and for their `Occluded.filled` if there are any."""


class Occlusion:
    """Weighs the parts of some events, each of which has a winner and a runner-up."""

    def __init__(self, steps: Steps, proba: Floats, rivals: Ints, ask: Ask) -> None:
        self._steps, self._rivals, self._ask = steps, rivals, ask
        self._leads = log_odds(proba, rivals)

    def _fall(self, owners: Ints, steps: Steps, filled: Steps | None = None) -> Floats:
        """Give how much less each step favours the winner than the event that it was made from."""
        if not len(owners):
            return np.zeros(0)
        return self._leads[owners] - log_odds(self._ask(steps, filled), self._rivals[owners])

    def weigh_sources(self) -> list[Reasons]:
        """Weigh what is not a field: the recent labels, the text as a whole, and the vectors."""
        head = self._steps.head
        has_fields = head["first"] < head["last"]
        sources = {
            "recent_labels": (has_fields & (head["since_label"] < NO_LABELS), _stop_labels),
            "text": (head["first_token"] < head["last_token"], _hide_text),
            "vectors": (head["vectors"] > 0, _hide_vectors),
        }
        weighed: list[Reasons] = [{} for _ in range(len(head))]
        for name, (applies, hide) in sources.items():
            owners = np.flatnonzero(applies)
            hide(hidden := head[owners])
            weights = self._fall(owners, self._steps._replace(head=hidden))
            for owner, weight in zip(owners.tolist(), weights.tolist(), strict=True):
                weighed[owner][name] = weight
        return weighed

    def weigh_fields(
        self, usual: Callable[[Ints], Floats], relevance: Callable[[], Floats], names: NameLookup
    ) -> list[list[FieldReason]]:
        """Give each event's `features`. `usual` gives the stand-ins for some columns."""
        head, values, _ = self._steps
        owners, places = spans(head["first"], head["last"])
        if (head["last"] - head["first"]).max() > _MOST_VALUES:
            tried = strongest(owners, relevance()[values["column"][places]], _MOST_VALUES)
            owners, places = owners[tried], places[tried]
        fields = _Fields(values, usual, names)
        # A trial leaves out one field of one event. `trials` says which each value belongs to.
        codes = owners * len(fields.names) + fields.numbers[places]
        _, firsts, trials = np.unique(codes, return_index=True, return_inverse=True)
        events, hidden = owners[firsts], fields.numbers[places[firsts]]
        weights = self._fall(events, *self._occlude(fields, events, hidden))
        top = strongest(events, weights)
        features = name_features(values[places[firsts[top]]], weights[top], names)
        if fields.is_derived[places].any():
            # Each value of the listed fields is tried alone, unless it is its field's only one.
            rivalled = np.flatnonzero(np.isin(trials, top) & (np.bincount(trials)[trials] > 1))
            own, trial = places[rivalled], trials[rivalled]
            alone = self._occlude(fields, events[trial], hidden[trial], spared=own)
            regained = np.zeros(len(places))
            regained[rivalled] = weights[trial] - self._fall(events[trial], *alone)
            order = np.lexsort((-regained * np.sign(weights[trials]), trials))
            best = places[order[np.searchsorted(trials[order], top)]]
            for feature, first, at in zip(features, places[firsts[top]], best, strict=True):
                fields.reword(feature, first, at)
        return by_owner(features, events[top], len(head))

    def _occlude(
        self, fields: "_Fields", events: Ints, hidden: Ints, spared: Ints | None = None
    ) -> Occluded:
        """Copy each of the events without the `hidden` field, except for the value `spared`."""
        head, values, tokens = self._steps
        copies = head.take(events)
        owners, places = spans(copies["first"], copies["last"])
        gone = fields.numbers[places] == hidden[owners]
        if spared is not None:
            gone &= places != spared[owners]
        filled = values.take(places)
        filled["value"][gone] = fields.stand_ins[places[gone]]
        sizes = copies["last"] - copies["first"]
        left = sizes - np.bincount(owners[gone], minlength=len(events))
        return Occluded(
            Steps(_with_sizes(head.take(events), left), values.take(places[~gone]), tokens),
            Steps(_with_sizes(copies, sizes), filled, tokens),
        )


class _Fields:
    """Says, for each of some values, which of the record's fields it is or is derived from."""

    def __init__(
        self, values: StructArray, usual: Callable[[Ints], Floats], names: NameLookup
    ) -> None:
        self._values, self._lookup = values, names
        columns, places = np.unique(values["column"], return_inverse=True)
        sources = [names.source(column) for column in columns.tolist()]
        self.names = {name: number for number, name in enumerate(dict.fromkeys(sources))}
        self.numbers: Ints = np.array([self.names[name] for name in sources], np.int64)[places]
        is_derived = [names.field(at) != name for at, name in zip(columns, sources, strict=True)]
        self.is_derived: NDArray[np.bool_] = np.array(is_derived, np.bool_)[places]
        # No category has a negative code, so that stands for any. Trees take NaN as missing.
        self.stand_ins: Floats = np.where(values["categorical"], -1.0, usual(columns)[places])

    def reword(self, feature: FieldReason, first: int, best: int) -> None:
        """Amend a feature that was named after the value `first`, now that `best` is its reason."""
        if self.is_derived[first]:
            source = self._lookup.source(int(self._values["column"][first]))
            feature.field, feature.value = source, None
        value, column, _ = self._values[best].item()
        feature.reason = self._lookup.wording(column, value) or None


def log_odds(proba: Floats, rivals: Ints) -> Floats:
    """Give the log-odds of each winner against its runner-up."""
    pairs = proba.take(rivals + proba.shape[1] * np.arange(len(proba))[:, None])
    logs = np.log(np.maximum(pairs, _LEAST_PROBA))
    return np.array(logs[:, 0] - logs[:, 1])


def _with_sizes(head: StructArray, sizes: Ints) -> StructArray:
    head["last"] = sizes.cumsum()
    head["first"] = head["last"] - sizes
    return head


def _stop_labels(head: StructArray) -> None:
    head["since_label"] = NO_LABELS


def _hide_text(head: StructArray) -> None:
    head["first_token"] = head["last_token"] = head["last_token"] + head["spelling"]
    head["spelling"] = 0


def _hide_vectors(head: StructArray) -> None:
    head["vectors"] = 0
