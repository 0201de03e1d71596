"""What the ensemble asks of a member.

To add one, subclass `Member` in a file of this package and list it in `ensemble.registry`. The
rule for models holds for members too: an answer depends only on the steps so far, to the bit.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamclf.config import Config
from streamclf.jit import Floats, Ints, StructArray, inline
from streamclf.models.base import Answers, NameLookup, Steps
from streamclf.models.erased import Erased
from streamclf.models.explainable import Reasons
from streamclf.models.stacker import MemberReport, to_logit
from streamclf.persist.state import State

_LEAST_SHARE = 1e-4  # A smaller share counts as none, which spares a logarithm.
_DOUBT = 0.04  # Added to every share, so that no member can rule a class out.


class Regime(StrEnum):
    """A kind of event that has stacker weights of its own."""

    LIVE = "live"
    """The event has fields, and labels are coming for the events just before it."""
    RECENT = "recent"
    """The newest label is some events old. A logit's say and initial weight are those of `LIVE`."""
    LATE = "late"
    """It is hundreds of events old. Unless a logit names a weight, it starts from `SHUFFLED`'s."""
    RARE_CLASS = "rare_class"
    """Labels are coming, and the event's fields resemble those of a rare class."""
    SHUFFLED = "shuffled"
    """Labels have stopped, and the classes were well mixed."""
    SORTED = "sorted"
    """Labels have stopped, and they came in order of class. These weights never move."""
    TEXT_AND_FIELDS = "text_and_fields"
    """The answer from the fields, in one of the regimes above, meets that from the text."""
    TEXT_ONLY = "text_only"
    """The event has text and no fields."""


class Logit(NamedTuple):
    """One column of scores that a member writes."""

    name: str
    """Metrics show it, and weights and pending events are saved by it."""
    weights: Mapping[Regime, float]
    """Its initial weight in each regime in which it has a say."""
    detects_rare_classes: bool = False
    """Whether its memory is long enough for its suspicion to select `Regime.RARE_CLASS`."""


@dataclass(slots=True)
class ScreenedRun:
    """A run of steps as the members get it. Row `i` of `answers` belongs to step `i`."""

    given: Steps
    """Every value and token. Some examples are now also predicted, to teach the stacker."""
    fields: Steps
    """The same without text, ids and timestamps. A step that has no values has no action."""
    paired: Steps
    """Two steps for each of `fields`: its prediction, then its learning with the ids put back."""
    encoded: StructArray
    """An `ENCODED_VALUE` for each value of `fields`."""
    scaled: StructArray
    """The values of `fields`, with each number replaced by its quantile code."""
    answers: Answers
    """The logits of the steps to predict start at zero, which means no opinion."""
    has_categories: bool = False
    """Whether any value of `fields` is a category."""
    has_text_answers: bool = False
    """Whether `answers.proba` and the choices in `given` hold the text model's answers."""

    def part(self, rows: slice) -> Self:
        """Give a view of some consecutive steps. Their `origin` still counts from the start."""
        return replace(
            self,
            given=self.given._replace(head=self.given.head[rows]),
            fields=self.fields._replace(head=self.fields.head[rows]),
            paired=self.paired._replace(head=self.paired.head[2 * rows.start : 2 * rows.stop]),
            answers=Answers(self.answers.proba[rows], self.answers.logits[rows]),
        )


class Member(ABC):
    """A learner that scores the classes, in columns of the logits from `first_column` on."""

    name: ClassVar[str]
    """Its state is saved under this name. A saved model that lacks it leaves it empty."""
    logits: ClassVar[tuple[Logit, ...]]
    reads_text: ClassVar[bool] = False
    """A member that does gets each run whole, and must not read `encoded` or `scaled`.

    The others may get it in parts. They are skipped, and so never compiled, while it has no values.
    """
    encodes_values: ClassVar[bool] = False
    """One member fills `ScreenedRun.encoded` and `scaled`, and so runs ahead of the others."""
    needs_stand_ins: ClassVar[bool] = False
    """Whether it takes a missing value for evidence, so that an explanation cannot just hide one.

    Such a member reads only the values of `ScreenedRun.fields`.
    """

    def __init__(self, config: Config, first_column: int) -> None:
        self.first_column = first_column

    @abstractmethod
    def resize(self, columns: int, classes: int) -> None:
        """Make room for so many columns and class slots; neither ever shrinks."""

    def bind_names(self, names: NameLookup) -> None:  # noqa: B027
        """Resolve settings that name a field or a class."""

    def cut_before(self, steps: Steps) -> int:
        """Give the step that needs the final answers of all before it, or zero if none does."""
        return 0

    @abstractmethod
    def run(self, run: ScreenedRun) -> None:
        """Take the steps in order: write the logits for PREDICT, then LEARN or CORRECT."""

    @abstractmethod
    def forget(self, columns: Ints, classes: Ints) -> None:
        """Empty these columns and class slots."""

    def erase(self, erased: Erased) -> None:  # noqa: B027
        """Blank the erased ones of the examples that it holds whole."""

    def explain(self, run: ScreenedRun, rivals: Ints, names: Sequence[NameLookup]) -> list[Reasons]:
        """Give each prediction's `neighbors` and `words`, if it has any. The run has yet to run."""
        return []

    def usual_values(self, columns: Ints) -> Floats | None:
        """Give a usual number for each column, if it knows; NaN for one that is usually missing."""
        return None

    def describe(self, names: NameLookup) -> dict[str, Any]:
        """Give its part of what `inspect` shows."""
        return {}

    def column_weights(self) -> Floats | None:
        """Say how much each column counts, if it knows; NaN for a column that it has not seen."""
        return None

    def report(self) -> MemberReport:
        """Report on the logits that it stacks by itself."""
        return {}

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly the size of `state`. It must be cheap."""

    @abstractmethod
    def state(self) -> State:
        """Give everything learned, for the size last given to `resize`."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take over a `state`, on a new member of the same size."""


@inline
def smoothed_logit(share: float) -> np.int16:
    """Turn a share of votes, or an overconfident probability, into a bounded logit."""
    if share < _LEAST_SHARE:
        return np.int16(0)
    return to_logit(math.log(np.float32(1.0 + share / _DOUBT)))
