"""What the engine asks of a model.

The engine turns records into *steps*, and a model takes a run of steps in order. Whatever a model
answers must depend only on the steps so far, to the bit: never on where a run ended, nor on how
much room `resize` has made.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, inline, struct_dtype
from streamclf.models.erased import Erased
from streamclf.persist.state import State

PREDICT = 1
"""The model answers. On its own this changes nothing in the model."""
LEARN = 2
"""The model learns `label`; after answering, if the step has both bits."""
CORRECT = 4
"""The example `key`, learned earlier as `previous`, is a `label`. Never set with another bit."""

NO_DOUBT, PADDED, DILUTED, UNKNOWN = range(4)
"""These are the doubts about an event, which matter for PREDICT.

A step comes as `UNKNOWN` if it has no value in a known field, and a model lowers that if it knows
the text. An event that is `PADDED` or `DILUTED` can be flagged, but cannot pass: the first has a
passage that would be flagged alone, and the second has a text that is mostly unknown.
"""

_ENOUGH_KNOWN = 8
"""So many known tokens can convict a text, however many unknown ones it has been given."""

NO_LABELS = 1 << 30
"""The `since_label` of a model that is no longer being taught."""

ABSENT = -0.0
"""The probability of a class that had no example when an event was predicted.

The engine sets it, not the model. It adds up as zero, and its sign keeps the class out of results.
"""

STEP = struct_dtype(
    key=np.uint64,  # the hash of the event's id; the newest example with a key is the one meant
    weight=np.float64,  # for LEARN and CORRECT, for how many examples it counts; above zero
    previous_weight=np.float64,  # for CORRECT, the weight that is withdrawn
    tenant=np.uint64,  # these two are the event's
    group=np.uint32,
    first=np.int32,  # its numbers and categories are values[first:last], by rising column
    last=np.int32,
    first_token=np.int32,  # its tokens, in order and with repeats
    last_token=np.int32,
    label=np.int32,  # for LEARN and CORRECT, a class slot
    previous=np.int32,  # for CORRECT, the class slot that is withdrawn
    classes=np.int32,  # how many class slots are in use
    origin=np.int32,  # the row of the answers that this event got, or -1; no logits for CORRECT
    since_label=np.int32,  # how many events have been predicted since a label was last learned
    label_lag=np.int32,  # and before that, since the newest event with a learned label
    choice=np.int32,  # set by the model for PREDICT: the class it picks, or -1 if it knows none
    vectors=np.uint16,  # after `last_token` come its spelling and then its vectors, which take
    spelling=np.uint8,  # so many tokens
    doubt=np.uint8,  # why its verdict must be cautious
    action=np.uint8,  # zero for a step that is no concern of the model's
    replicated=np.bool_,  # another shard predicted this example, and sent it here to be learned
)

VALUE = struct_dtype(value=np.float64, column=np.int32, categorical=np.bool_)
"""A number, or a category's code: a 52-bit whole number that differs from field to field.

A column holds numbers only or categories only, and occurs once in a step. What is missing has no
entry. A column or a class slot that has nothing learned in it must count as absent.
"""


@inline
def doubt_about_text(known_tokens: int, mostly_unknown: bool) -> int:
    """Give the doubt about an event that has nothing to go by but its text."""
    if known_tokens and not mostly_unknown:
        return NO_DOUBT
    return DILUTED if known_tokens >= _ENOUGH_KNOWN else UNKNOWN


class Steps(NamedTuple):
    """A run of steps: one `STEP` each, and the `VALUE`s and tokens that they point into."""

    head: StructArray
    values: StructArray
    tokens: NDArray[np.uint32]


class Answers(NamedTuple):
    """One row a step. For PREDICT the model fills the first `classes` slots of the step's row.

    `logits` are the scores of the model's members, which it wants back when the label comes. For a
    late label the engine has put both arrays' values back in row `origin`, with zeros for the
    classes and the members that have appeared since. That row may instead be an earlier step's of
    the same run, so only the last stage to write a value may read it back from there.
    """

    proba: Floats  # [step, class]
    logits: NDArray[np.int16]  # [step, class, one for each of Model.logit_names]


class NameLookup(Protocol):
    """Turns a model's numbers back into the user's words."""

    @property
    def classes(self) -> Sequence[str]:
        """The name of each class slot."""

    def field(self, column: int) -> str:
        """Give the name of a column's field."""

    def wording(self, column: int, value: float) -> str | None:
        """Say what a derived column's value means, or give None for a field of the record."""

    def source(self, column: int) -> str:
        """Give the name of the record's field that a column holds, or is derived from."""

    def superseded(self) -> Sequence[int]:
        """List the columns of the keys whose history says better what their values would."""

    def columns(self, field: str) -> Sequence[int]:
        """List a field's columns: one for its numbers and one for its categories, if it has any."""

    def slot(self, label: str) -> int | None:
        """Give the class slot of a label, however it is spelled."""

    def categories(self, column: int) -> Mapping[float, str]:
        """Give the column's categories by code, as far as their names are remembered."""

    def word(self, token: int) -> str | None:
        """Spell a token of the event being explained."""

    def events(self, keys: Sequence[int]) -> list[str | None]:
        """Give the ids of the tenant's own among the last `Model.recent_ids` examples."""


class Model(ABC):
    """A classifier. It is built from the `Config`, and registered in `config.models.MODELS`."""

    rich_tokens: ClassVar[bool] = False
    """Whether texts should give, beside plain words, tokens for shapes, prices and links."""
    reports_drift: ClassVar[bool] = False
    """Whether the metrics should watch this model's errors for drift."""
    learns_from_answers: ClassVar[bool] = False
    """Whether it learns an example better if it has been asked about it first."""
    derives_features: ClassVar[bool] = False
    """Whether keys, codes and times are found for it unasked: see `features.derived`."""
    keeps_traces: ClassVar[bool] = False
    """Whether CORRECT leaves some of the old label, so that the log is worth learning again."""

    logit_names: tuple[str, ...] = ()
    """The name of each column of `Answers.logits`. Waiting events are saved with these names."""
    recent_ids: int = 0
    """How many of the latest examples an explanation can name."""

    @abstractmethod
    def resize(self, columns: int, classes: int) -> None:
        """Make room for at least so many columns and class slots; neither ever shrinks."""

    def bind_names(self, names: NameLookup) -> None:  # noqa: B027
        """Resolve settings that name a field or a class. Called whenever there is a new name."""

    @abstractmethod
    def run(self, steps: Steps, answers: Answers) -> None:
        """Take every step in order."""

    @abstractmethod
    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        """Empty these columns and class slots, which the engine will give to other names."""

    def erase(self, erased: Erased) -> None:  # noqa: B027
        """Blank the erased ones of the examples that it holds whole. Sums and weights stay."""

    def erase_tenant(self, code: int) -> None:  # noqa: B027
        """Drop what is kept for one tenant alone. Most models keep nothing of the kind."""

    @abstractmethod
    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        """Give the `explain` object for a step that has not been run yet. Changes nothing."""

    @abstractmethod
    def describe(self, names: NameLookup) -> dict[str, Any]:
        """Give what `inspect` shows: `fields`, by field name, and any other sections."""

    def report(self) -> dict[str, Any]:
        """Give the model's own additions to a metrics record."""
        return {}

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly the size of `state`. A service asks after each batch, so it must be cheap."""

    @abstractmethod
    def state(self) -> State:
        """Give everything learned. The arrays need not be copies."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take over a `state`, on a new model that was resized as the saved one had been.

        Kernels check no bounds, so whatever will index an array must be checked here.
        """
