"""Decides what the members get to see of a run of steps, and how much work each label gets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Struct, StructArray, inline, kernel, struct_dtype
from streamclf.models.base import LEARN, PREDICT
from streamclf.models.ensemble.habits import is_ahead, note
from streamclf.models.ensemble.members import MEMO_WIDTH

PACE = struct_dtype(
    gap=np.float64,  # the longest recent wait for a label, in events
    credit=np.int64,  # how many more labels may go without a rehearsal
    labels=np.int64,
)

_LEAST_PAUSE, _LONGEST_PAUSE = 32, 2000
_FEW, _SETTLED = 1000, 20_000  # labels
_DENSE_GAP = 8
_CREDIT, _SHARD_CREDIT, _MOST_CREDIT = 64, 15, 1 << 17


class Screen(NamedTuple):
    habits: StructArray  # [column]
    pace: StructArray  # [1]
    sharded: bool


class Screened(NamedTuple):
    """Copies of the steps. In `head` and `halves`, one that has no values has no action.

    The values of ids and clocks are *idle*.
    """

    whole: StructArray  # for the text model: as given, but for rehearsals
    head: StructArray  # no text, and no idle values; `since_label` is 1 once labels stop
    halves: (
        StructArray  # for lasting naive Bayes, two a step: it learns idle values, to describe them
    )
    values: StructArray  # a range of its own for each step, with the idle ones last


@kernel
def screen_steps(
    head: StructArray,
    values: StructArray,
    logits: NDArray[np.int16],
    screen: Screen,
    screened: Screened,
) -> int:
    """Fill `screened`, blank the memos to be written, and note the habits of the fields learned.

    Returns how many values there are.
    """
    pace, end = screen.pace[0], 0
    for index in range(len(head)):
        step = head[index]
        screened.whole[index] = screened.head[index] = step
        kept = screened.head[index]
        kept.since_label = step.since_label >= min(_LEAST_PAUSE + 2.0 * pace.gap, _LONGEST_PAUSE)
        if step.first == step.last:
            kept.action = 0
        kept.first = kept.last = end
        kept.last_token = kept.first_token
        if kept.action:
            end = _sift(values[step.first : step.last], screen.habits, kept, screened.values)
        if kept.action & LEARN:
            _plan_lesson(screen, index, kept, screened.whole[index])
            for at in range(step.first, step.last):
                if not values[at].categorical:
                    note(screen.habits[values[at].column], values[at].value)
        screened.halves[2 * index] = screened.halves[2 * index + 1] = kept
        asking, teaching = screened.halves[2 * index], screened.halves[2 * index + 1]
        asking.action, teaching.action = kept.action & PREDICT, kept.action & ~PREDICT
        teaching.last = end
        if screened.whole[index].action & PREDICT:
            for label in range(step.classes):
                for member in range(MEMO_WIDTH):
                    logits[index, label, member] = 0
    return end


@inline
def _sift(given: StructArray, habits: StructArray, kept: Struct, values: StructArray) -> int:
    """Copy a step's values, the idle ones last unless there is no other. Returns their end."""
    front = kept.first
    back = end = front + len(given)
    for at in range(len(given)):
        habit = habits[given[at].column]
        if habit.serial or (kept.since_label and is_ahead(habit, given[at].value)):
            back -= 1
            values[back] = given[at]
        else:
            values[front] = given[at]
            front += 1
    kept.last = front if front > kept.first else end
    return int(end)


@inline
def _plan_lesson(screen: Screen, index: int, kept: Struct, whole: Struct) -> None:
    """Decide how much work an example that this model never predicted is worth.

    If no answers of its own are getting labels, it *rehearses*: it answers, to learn from that.
    But searching is the cost that shards divide, so a shard rehearses only now and then, and
    otherwise searches only while labels are plentiful and the field weights have yet to settle.
    """
    pace = screen.pace[0]
    pace.gap = max(0.9995 * pace.gap, min(whole.since_label, _LONGEST_PAUSE), 1e-9)
    pace.labels += 1
    if kept.action & PREDICT or kept.origin >= 0:
        pace.credit = min(pace.credit + _CREDIT, _MOST_CREDIT)
    elif pace.credit <= 0:
        kept.action = whole.action = PREDICT | LEARN
        whole.origin = index
        pace.credit = _SHARD_CREDIT if screen.sharded and pace.labels > _FEW else 0
    else:
        pace.credit -= 1
        plentiful = pace.credit > _SHARD_CREDIT and pace.gap < _DENSE_GAP
        if plentiful and pace.labels < _SETTLED:
            kept.origin = index
