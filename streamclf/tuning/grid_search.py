"""Running every combination of a grid of settings over the examples, and ranking them."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.config.models import MODELS
from streamclf.config.sources import put, validate
from streamclf.errors import UserError
from streamclf.models.base import PREDICT, NameLookup, Steps
from streamclf.models.tunable import Choices, Combination, Grid, Tunable
from streamclf.tuning import validation


class Trial(NamedTuple):
    """One combination and its error rates."""

    settings: Combination
    error: float  # on examples that the model had not learned
    resubstitution_error: float  # on examples that it had


class GroupChoices(NamedTuple):
    """The true classes, and the classes chosen under each combination of a group."""

    labels: NDArray[np.int32]
    choices: Choices

    def errors(self) -> list[float]:
        """Give each combination's error rate. An abstention is an error."""
        return [float(np.mean(row != self.labels)) for row in self.choices]


def tunable_model(config: Config) -> type[Tunable]:
    """Give the class of the chosen model, or refuse one that has nothing to tune."""
    model: type = resolve_name(MODELS[config.model])
    if issubclass(model, Tunable):
        return model
    names = sorted(name for name in MODELS if issubclass(resolve_name(MODELS[name]), Tunable))
    cure = " or ".join(f"--model {name}" for name in names)
    raise UserError(f"model {config.model} has no settings to tune; use {cure}")


def given_values(config: Config, lists: Mapping[str, Sequence[str]]) -> Grid:
    """Give the values that the user has set, or has listed under a dotted key, once validated."""
    lenient = tunable_model(config).lenient_settings
    section = getattr(config, config.model).model_dump(exclude_unset=True)

    def validated(dotted_key: str, text: str) -> Any:
        settings = {"model": config.model, config.model: {**lenient, **section}}
        put(settings, dotted_key, text)
        return getattr(getattr(validate(settings), config.model), dotted_key.partition(".")[2])

    listed = {
        key.partition(".")[2]: list(dict.fromkeys(validated(key, text) for text in texts))
        for key, texts in lists.items()
    }
    return {key: [value] for key, value in section.items()} | listed


class GridSearch:
    """Scores combinations by cross-validation or, with no `folds`, prequentially."""

    def __init__(
        self, config: Config, examples: Steps, columns: int, names: NameLookup, folds: int | None
    ) -> None:
        self.config, self.names, self.folds = config, names, folds
        self._model, self._examples, self._columns = tunable_model(config), examples, columns

    def grid(self, given: Grid) -> Grid:
        """Give the model's grid for these examples, with the user's values where there are any."""
        return self._model.grid(given, self._examples, as_stream=not self.folds)

    def rank(self, grid: Grid) -> list[Trial]:
        """Try every combination. The best comes first, and of equals the one preferred."""
        trials: list[Trial] = []
        for group in self._model.grouped(grid):
            errors = self.held_out(group).errors(), self.resubstituted(group).errors()
            trials += map(Trial, group, *errors)

        def preference(trial: Trial) -> list[int]:
            return [values.index(trial.settings[key]) for key, values in grid.items()]

        return sorted(trials, key=lambda trial: (trial.error, preference(trial)))

    def held_out(self, group: list[Combination]) -> GroupChoices:
        """Predict each example with a model that has not learned it."""
        head = self._examples.head
        if self.folds:
            return self._test(group, validation.cross_validation(head, self.folds))
        tested = self._test(group, validation.prequential(head))
        # The engine abstains until it has learned two classes.
        tested.choices[:, : np.argmax(head["label"] != head["label"][0]) + 1] = -1
        return tested

    def resubstituted(self, group: list[Combination]) -> GroupChoices:
        """Learn every example, and predict those that the model still reflects."""
        head = self._examples.head
        held = self._model.capacity(group[0]) or len(head)
        return self._test(group, validation.resubstitution(head, held))

    def _test(self, group: list[Combination], rounds: validation.Rounds) -> GroupChoices:
        labels, choices = [], []
        for head in rounds:
            asked = head["action"] & PREDICT > 0
            model = self._new_model(self._model.settings_for(group))
            labels.append(head["label"][asked])
            choices.append(model.choose_each(self._examples._replace(head=head), group)[:, asked])
        return GroupChoices(np.concatenate(labels), np.concatenate(choices, axis=1))

    def _new_model(self, settings: Combination) -> Tunable:
        name = self.config.model
        section = getattr(self.config, name).model_copy(update=settings)
        model: Tunable = resolve_name(MODELS[name])(self.config.model_copy(update={name: section}))
        model.resize(self._columns, len(self.names.classes))
        model.bind_names(self.names)
        return model
