"""Models that explain a whole run of predictions at once, and what their explanations share."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamclf.jit import Floats, Ints, StructArray, kernel
from streamclf.models.base import PREDICT, Answers, Model, NameLookup, Steps

Reasons = dict[str, Any]
"""The `explain` object of one prediction, or a part of it."""

MOST_REASONS = 10
"""An explanation lists so many features, and so many words."""
NEIGHBORS = 5
"""The ensemble's explanations list so many neighbours."""

_Item = TypeVar("_Item")


class FieldReason(msgspec.Struct, gc=False, omit_defaults=True):
    """An entry of `features`. These are structs because dictionaries take twice the time."""

    field: str
    value: Any
    weight: float
    reason: str | None = None


class WordReason(msgspec.Struct, gc=False):
    """An entry of `words`."""

    word: str | None
    weight: float


class NearExample(msgspec.Struct, gc=False):
    """An entry of `neighbors`."""

    id: str | None
    distance: float
    label: str


class Predictions(NamedTuple):
    """Steps that have been predicted, by a model that has learned nothing since."""

    steps: Steps  # each is a PREDICT alone, and has its `choice`
    proba: Floats  # [step, class]
    names: Sequence[NameLookup]  # [step]; they differ only in the words and ids that they know

    def rivals(self) -> Ints:
        """Give each step's choice and runner-up, as two columns; -1 stands for none."""
        head, others = self.steps.head, self.proba.copy()
        others[np.arange(others.shape[1]) >= head["classes"][:, None]] = 0
        others[np.arange(len(head)), head["choice"]] = 0
        has_rival = (others.max(axis=1) > 0) & (head["choice"] >= 0)
        return np.column_stack([head["choice"], np.where(has_rival, others.argmax(axis=1), -1)])


class Explainable(Model):
    """A model for which explaining many predictions costs little more than explaining one."""

    @abstractmethod
    def explain_all(self, made: Predictions) -> list[Reasons]:
        """Give the `explain` object of each prediction. Changes nothing."""

    def explain(self, steps: Steps, index: int, names: NameLookup) -> Reasons:
        asked = steps._replace(head=steps.head[index : index + 1].copy())
        asked.head["action"] = PREDICT
        answers = blank_answers(self, asked.head)
        self.run(asked, answers)
        return self.explain_all(Predictions(asked, answers.proba, [names]))[0]


def blank_answers(model: Model, head: StructArray) -> Answers:
    shape = len(head), int(head["classes"].max(initial=1))
    return Answers(np.zeros(shape), np.zeros((*shape, len(model.logit_names)), np.int16))


def strongest(owners: Ints, weights: Floats, most: int = MOST_REASONS) -> Ints:
    """Give the places of each owner's weights that are farthest from zero, but not zero.

    The owners must rise. Of equal weights, the earlier comes first.
    """
    chosen = np.empty(len(owners) + 1, np.int64)
    return chosen[: _choose_strongest(owners, np.abs(weights), most, chosen)]


@kernel
def _choose_strongest(owners: Ints, sizes: Floats, most: int, chosen: Ints) -> int:
    """Sort each owner's places into `chosen` by insertion, and return how many there are."""
    first = end = 0
    for at in range(len(owners)):
        first = end if at and owners[at] != owners[at - 1] else first
        place = end
        while place > first and sizes[chosen[place - 1]] < sizes[at]:
            chosen[place], place = chosen[place - 1], place - 1
        chosen[place] = at
        end = min(end + (sizes[at] > 0), first + most)
    return end


def by_owner(items: list[_Item], owners: Ints, count: int) -> list[list[_Item]]:
    """Make a list for each of `count` owners, of items that come by rising owner."""
    bounds = np.searchsorted(owners, np.arange(count + 1)).tolist()
    return [items[begin:end] for begin, end in pairwise(bounds)]


def name_rivals(rivals: Ints, names: NameLookup) -> list[Reasons]:
    """Begin each explanation with the class that it is for, and the one that it is against."""
    classes = [*names.classes, None]
    return [
        {"for": classes[winner], "against": classes[second]} if winner >= 0 else {}
        for winner, second in rivals.tolist()
    ]


def name_features(values: StructArray, weights: Floats, names: NameLookup) -> list[FieldReason]:
    """Give an entry of `features` for each `VALUE`."""
    columns = np.flatnonzero(np.bincount(values["column"])).tolist()
    fields = {column: names.field(column) for column in columns}
    shown: list[Any] = values["value"].tolist()
    if len(coded := np.flatnonzero(values["categorical"])):
        categories = {column: names.categories(column) for column in columns}
        for at, column in zip(coded.tolist(), values["column"][coded].tolist(), strict=True):
            shown[at] = categories[column].get(shown[at])
    named = [fields[column] for column in values["column"].tolist()]
    return list(map(FieldReason, named, shown, weights.tolist()))


def name_neighbors(
    owners: Ints, keys: np.ndarray, distances: Floats, labels: Ints, names: Sequence[NameLookup]
) -> list[list[NearExample]]:
    """Give the `neighbors` of each step, from examples that come by rising step."""
    if names.count(names[0]) == len(names):
        ids = names[0].events(keys.tolist())
    else:
        asked = zip(names, by_owner(keys.tolist(), owners, len(names)), strict=True)
        ids = [name for lookup, own in asked for name in lookup.events(own)]
    classes = np.array(names[0].classes, object)[labels].tolist()
    return by_owner(list(map(NearExample, ids, distances.tolist(), classes)), owners, len(names))
