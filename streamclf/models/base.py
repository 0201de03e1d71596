"""What the engine asks of a model.

The engine turns records into *steps*, and a model takes a run of steps in order. Whatever a model
answers must depend only on the steps so far, to the bit: never on where a run ended, nor on how
much room `resize` has made.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Floats, Table, layout

PREDICT = 1
"""Answer. On its own this changes nothing in the model."""
LEARN = 2
"""Learn `label`; after answering, if the step has both bits."""
CORRECT = 4
"""The example `key`, learned earlier as `previous`, is a `label`. Never set with another bit."""

NO_LABELS = 1 << 30
"""The `quiet` of a model that is no longer being taught."""

STEP = layout(
    key=np.uint64,  # the hash of the event's id; the newest example with a key is the one meant
    first=np.int32,  # its numbers and categories are values[first:last], by rising column
    last=np.int32,
    first_token=np.int32,  # its tokens, in order and with repeats
    last_token=np.int32,
    label=np.int32,
    previous=np.int32,
    classes=np.int32,  # the class slots in use
    origin=np.int32,  # for LEARN, the row of the answers that this event got, or -1 for none
    quiet=np.int32,  # how many events have been predicted since a label was last learned
    choice=np.int32,  # set by the model for PREDICT: the class it picks, or -1 if it knows none
    action=np.uint8,  # zero for a step that is no concern of the model's
)

VALUE = layout(value=np.float64, column=np.int32, categorical=np.bool_)
"""A number, or a category's code: a 52-bit whole number that differs from field to field.

A column holds numbers only or categories only, and occurs once in a step. What is missing has no
entry. A column or a class slot that has nothing learned in it must count as absent.
"""


class Steps(NamedTuple):
    head: Table
    values: Table
    tokens: NDArray[np.uint32]


class Answers(NamedTuple):
    """One row a step. For PREDICT the model fills the first `classes` slots of the step's row.

    `memo` is whatever else the model wants back when the label comes. For a late label the engine
    has put both back in row `origin`, with zeros for the classes that have appeared since.
    """

    proba: Floats  # [step, class]
    memo: NDArray[np.int16]  # [step, class, Model.memo_width]


class Names(Protocol):
    """Turns a model's numbers back into the user's words."""

    @property
    def classes(self) -> Sequence[str]: ...

    def field(self, column: int) -> str: ...

    def columns(self, field: str) -> Sequence[int]:
        """A field's columns: one for its numbers and one for its categories, if it has any."""

    def slot(self, label: str) -> int | None:
        """The class slot of a label, however it is spelled."""

    def categories(self, column: int) -> Mapping[float, str]:
        """The column's categories by code, as far as their names are remembered."""

    def word(self, token: int) -> str | None:
        """A token of the event being explained."""

    def event(self, key: int) -> str | None:
        """The id of one of the last `Model.reach` examples."""


class Model(Protocol):
    @property
    def memo_width(self) -> int:
        """A constant multiple of four, or zero."""

    @property
    def reach(self) -> int:
        """How many of the latest examples an explanation can name."""

    def resize(self, columns: int, classes: int) -> None:
        """Make room for at least so many columns and class slots; neither ever shrinks."""

    def rename(self, names: Names) -> None:
        """Called before `run` whenever a class or a column has got a name."""

    def run(self, steps: Steps, answers: Answers) -> None:
        """Take every step in order."""

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        """Empty these columns and class slots, which the engine will give to other names."""

    def explain(self, steps: Steps, index: int, names: Names) -> dict[str, Any]:
        """The `explain` object for a step that has not been run yet. Changes nothing."""

    def describe(self, names: Names) -> dict[str, Any]:
        """What `inspect` shows: `fields`, a dictionary by field name, and any other sections."""

    def report(self) -> dict[str, Any]:
        """The model's own additions to a metrics record."""

    def state(self) -> dict[str, NDArray[Any]]:
        """Everything learned, as named arrays. They need not be copies."""

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Adopt a `state`, on a new model that was resized as the saved one had been.

        `streamclf.arrays.adopt` checks the shapes, so that a damaged file cannot lead a kernel out
        of bounds.
        """
