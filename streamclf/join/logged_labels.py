"""The rows of the example log: each label as it arrived or was learned, with its whole event."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events
from streamclf.features.events import EVENT, FEATURE, Events, check_slots
from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.metrics.labeller_counts import CONFIDENT
from streamclf.persist.state import State

# What happened, which is a row's `kind`. These numbers are part of the format.
GIVEN = 0  # a label came, and was learned unless the event had it already
HELD = 1  # a label came, and waits for `labels.after`
DUE = 2  # the event was learned as its held label, or else as the default one

LOGGED_LABEL = struct_dtype(
    given_ms=np.int64,  # when the label was given, or zero
    events=np.int64,  # how many events had come by then
    previous_weight=np.float64,  # the weight that the event had until then
    waited=np.int32,  # how many of those events came after this one
    step=np.int16,  # while its plan runs, the step that predicts the event, or -1
    previous=np.int16,  # the label that the event had until then, or -1; for DUE always -1
    classes=np.int16,  # how many class slots were in use
    kind=np.uint8,
    carried=np.bool_,  # the label came with the event
    replicated=np.bool_,  # the event is another shard's
    inherited=np.bool_,  # the row came with a model file, so the scores do not rest on it
    contradicts=np.bool_,  # the event had been confidently predicted as another class
)
"""What the log knows of a row beside its `EVENT`, which has its label, weight and labeller."""

_SPACE = struct_dtype(
    free=np.int64,  # in bytes; a plan ends once there are none
    wanted=np.bool_,  # whether rows are written at all
    first=np.int64,  # the first row of the plan in hand
)

_ROW_BYTES = EVENT.itemsize + LOGGED_LABEL.itemsize
_FEATURE_BYTES = FEATURE.itemsize
_ROWS_A_TURN = 2  # an event's own label, and one that came before it


class LoggedLabels(NamedTuple):
    events: Events
    about: StructArray  # [row], beside `events.head`
    space: StructArray  # [1]

    @property
    def head(self) -> StructArray:
        return self.events.head[: length(self)]

    @property
    def rows(self) -> StructArray:
        return self.about[: length(self)]

    @property
    def taught(self) -> NDArray[np.bool_]:
        """This marks the rows at which the model learned something."""
        rows = self.rows
        marks: NDArray[np.bool_] = (rows["kind"] != HELD) & (rows["previous"] != self.head["label"])
        return marks

    @property
    def foreign(self) -> NDArray[np.bool_]:
        """This marks the rows that another shard may answer for."""
        marks: NDArray[np.bool_] = self.rows["replicated"] | self.rows["inherited"]
        return marks


def create(lengths: Sequence[int] = (0, 0, 0, 0)) -> LoggedLabels:
    """Make a log that takes no rows from plans, with arrays of these lengths as in `USED`."""
    space = np.array([(1, False, 0)], _SPACE)
    return LoggedLabels(events.allocate(*lengths), np.zeros(lengths[0], LOGGED_LABEL), space)


def length(log: LoggedLabels) -> int:
    return int(log.events.used[0].head)


def size(log: LoggedLabels) -> int:
    """Count the bytes that are held against `labels.history_mb`."""
    rows, features, tokens, text = log.events.used[0].item()
    return int(rows * _ROW_BYTES + features * _FEATURE_BYTES + tokens * 4 + text)


def with_room(log: LoggedLabels, free: int) -> LoggedLabels:
    """Let plans write `free` more bytes, and finish the turn that passes them.

    Each array could take all of them. Pages that are never written cost no memory.
    """
    most = (
        free // _ROW_BYTES + 1 + _ROWS_A_TURN,
        free // _FEATURE_BYTES + _ROWS_A_TURN * limits.RECORD_FIELDS,
        free // 4 + _ROWS_A_TURN * limits.TOKENS,
        free + _ROWS_A_TURN * events.ID_ROOM,
    )
    used = log.events.used[0].item()
    head, features, tokens, text, about = (
        array if len(array) >= filled + more else grown(array[:filled], (filled + more,))
        for array, filled, more in zip(
            [*events.parts(log.events), log.about], [*used, used[0]], [*most, most[0]], strict=True
        )
    )
    held = Events(head, features, tokens, text, log.events.used)
    return LoggedLabels(held, about, np.array([(free, True, 0)], _SPACE))


@inline
def append(log: LoggedLabels, source: Events, index: int) -> Struct:
    """Copy an event to a new row, and return the copy's head. The caller fills `about`."""
    event = events.append(log.events, source, index, True)
    log.space[0].free -= (
        _ROW_BYTES
        + int64(event.last - event.first) * _FEATURE_BYTES
        + int64(event.last_token - event.first_token) * 4
        + int64(event.id_end - event.id)
    )
    return event


def given_in(
    log: LoggedLabels, choices: NDArray[np.int32], proba: Floats
) -> list[tuple[int, bool]]:
    """Finish the rows of a plan that has run, and list them as `LabellerCounts` takes them."""
    first = log.space[0].first
    head, rows = log.head[first:], log.rows[first:]
    recent = np.flatnonzero(rows["step"] >= 0)
    steps = rows["step"][recent]
    choice = choices[steps]
    wrong = (choice >= 0) & (choice != head["label"][recent])
    rows["contradicts"][recent] = wrong & (proba[steps, choice] >= CONFIDENT)
    return by_labeller(head, rows, ~rows["replicated"])


def by_labeller(
    head: StructArray, rows: StructArray, marks: NDArray[np.bool_]
) -> list[tuple[int, bool]]:
    """Give the labeller of each marked row that has one, and whether the label contradicts."""
    marks = marks & (head["labeller"] != 0)
    return list(
        zip(head["labeller"][marks].tolist(), rows["contradicts"][marks].tolist(), strict=True)
    )


@kernel
def _copy_rows(target: LoggedLabels, source: LoggedLabels, chosen: Ints) -> None:
    for row in chosen:
        target.about[target.events.used[0].head] = source.about[row]
        events.append(target.events, source.events, row, True)


def gathered(parts: Sequence[tuple[LoggedLabels, NDArray[np.bool_]]]) -> LoggedLabels:
    """Copy the marked rows of some logs into a new one."""
    joined = create(np.sum([log.events.used[0].item() for log, _ in parts], axis=0).tolist())
    for log, marked in parts:
        _copy_rows(joined, log, np.flatnonzero(marked))
    return joined


def state(log: LoggedLabels) -> State:
    log.rows["step"] = -1  # It depends on where plans ended.
    return State(arrays=events.filled_arrays(log.events) | {"about": log.rows})


def restore(saved: State, classes: int) -> LoggedLabels:
    saved.require("list of logged labels", 1)
    held = events.restored(saved, classes)
    about = saved.array("about", LOGGED_LABEL, held.head.shape)
    check_slots(about["classes"], classes + 1, least=1)
    check_slots(about["previous"], classes)
    highest = np.maximum(held.head["label"], about["previous"])
    if (held.head["label"] < 0).any() or (highest >= about["classes"]).any():
        raise ValueError("a logged label is out of range")
    return create()._replace(events=held, about=about)
