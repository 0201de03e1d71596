"""Running a grid of settings over the examples, and ranking them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Floats, Ints, StructArray, kernel
from streamclf.models.base import PREDICT, Answers, NameLookup, Steps
from streamclf.models.bayes import NaiveBayes
from streamclf.models.knn import Knn
from streamclf.models.knn.votes import VOTES, vote
from streamclf.models.knn.window import GONE
from streamclf.tuning import protocols

Settings = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]
"""The values to try for each key of the model's section, the preferred ones first."""
Choices = NDArray[np.int16]

_ONE_SEARCH = ("k", "vote")


class Trial(NamedTuple):
    settings: Settings
    error: float
    resubstitution_error: float


class Results(NamedTuple):
    """The true classes, and for each combination of `k` and `vote` the chosen ones or -1."""

    labels: NDArray[np.int32]
    choices: Choices

    def errors(self) -> list[float]:
        return [float(np.mean(row != self.labels)) for row in self.choices]


class Bench:
    """Tests by cross-validation or, with no `folds`, as a stream."""

    def __init__(
        self, config: Config, examples: Steps, columns: int, names: NameLookup, folds: int | None
    ) -> None:
        self._config, self._examples, self._folds = config, examples, folds
        self._columns, self._names = columns, names

    def rank(self, grid: Grid) -> list[Trial]:
        """Every combination, the best first."""
        trials: list[Trial] = []
        for group in _groups(grid):
            errors = self.held_out(group).errors(), self.resubstituted(group).errors()
            trials += map(Trial, group, *errors)

        def preference(trial: Trial) -> list[int]:
            return [values.index(trial.settings[key]) for key, values in grid.items()]

        return sorted(trials, key=lambda trial: (trial.error, preference(trial)))

    def held_out(self, group: list[Settings]) -> Results:
        head = self._examples.head
        if self._folds:
            return self._test(group, protocols.cross_validation(head, self._folds))
        results = self._test(group, protocols.prequential(head))
        # The engine abstains until it has learned two classes.
        results.choices[:, : np.argmax(head["label"] != head["label"][0]) + 1] = -1
        return results

    def resubstituted(self, group: list[Settings]) -> Results:
        head = self._examples.head
        return self._test(group, protocols.resubstitution(head, group[0].get("window", len(head))))

    def _test(self, group: list[Settings], rounds: protocols.Rounds) -> Results:
        labels, choices = [], []
        for head in rounds:
            asked = head["action"] & PREDICT > 0
            labels.append(head["label"][asked])
            choices.append(self._choose(group, self._examples._replace(head=head))[:, asked])
        return Results(np.concatenate(labels), np.concatenate(choices, axis=1))

    def _choose(self, group: list[Settings], steps: Steps) -> Choices:
        name, classes = self._config.model, len(self._names.classes)
        widest = max(group, key=lambda settings: settings.get("k", 0))
        section = getattr(self._config, name).model_copy(update=widest)
        config = self._config.model_copy(update={name: section})
        model = Knn(config) if name == "knn" else NaiveBayes(config)
        model.resize(self._columns, classes)
        model.bind_names(self._names)
        choices = np.empty((len(group), len(steps.head)), np.int16)
        if isinstance(model, Knn):
            rules = np.array([(settings["k"], VOTES.index(settings["vote"])) for settings in group])
            _vote_each(model.neighbours(steps), rules, np.empty(classes), choices)
        else:
            proba = np.empty((len(steps.head), classes))
            model.run(steps, Answers(proba, np.empty((*proba.shape, 0), np.int16)))
            choices[0] = steps.head["choice"]
        return choices


def _groups(grid: Grid) -> Iterator[list[Settings]]:
    """The combinations, grouped so that one search answers for a whole group."""
    groups: dict[tuple[Any, ...], list[Settings]] = {}
    for values in product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        if settings.get("k", 0) <= settings.get("window", 0):
            shared = tuple(value for key, value in settings.items() if key not in _ONE_SEARCH)
            groups.setdefault(shared, []).append(settings)
    yield from groups.values()


@kernel
def _vote_each(lists: StructArray, rules: Ints, shares: Floats, choices: Choices) -> None:
    """`rules` has a k and a vote for each row of `choices`."""
    for step in range(len(lists)):
        found = 0
        while found < lists.shape[1] and lists[step, found].label != GONE:
            found += 1
        for rule in range(len(rules)):
            nearest = lists[step, : min(rules[rule, 0], found)]
            choices[rule, step] = vote(nearest, rules[rule, 1], shares) if found else -1
