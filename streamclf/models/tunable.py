"""What `streamclf tune` asks of a model, beyond what the engine does."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streamclf.models.base import Answers, Model, Steps

Combination = dict[str, Any]
"""One value for each of some keys of the model's section of the settings."""
Grid = Mapping[str, Sequence[Any]]
"""The values to try for each key, the preferred ones first."""
Choices = NDArray[np.int16]
"""The class chosen under each combination at each step, or -1 for none."""


class Tunable(Model):
    """A model whose settings can be compared. Only `grid` has no default."""

    lenient_settings: ClassVar[Mapping[str, Any]] = {}
    """Settings beside which any sound value of another key is valid, whatever the defaults are."""

    @classmethod
    @abstractmethod
    def grid(cls, given: Grid, examples: Steps, as_stream: bool) -> Grid:
        """Give the values worth trying on these examples; for a key in `given`, the user's."""

    @classmethod
    def grouped(cls, grid: Grid) -> list[list[Combination]]:
        """List the valid combinations, in groups that one call of `choose_each` answers for."""
        return [[dict(zip(grid, values, strict=True))] for values in product(*grid.values())]

    @classmethod
    def settings_for(cls, group: Sequence[Combination]) -> Combination:
        """Give the settings of the model that answers for a group."""
        return group[0]

    @classmethod
    def capacity(cls, combination: Combination) -> int | None:
        """Say how many of the latest examples such a model reflects, or None for all."""
        return None

    def choose_each(self, steps: Steps, group: Sequence[Combination]) -> Choices:
        """Run the steps, and give the choices under each combination of a group."""
        shape = len(steps.head), int(steps.head["classes"].max())
        logits = np.zeros((*shape, len(self.logit_names)), np.int16)
        self.run(steps, Answers(np.empty(shape), logits))
        return np.array([steps.head["choice"]], np.int16)
