"""Decides what the members get to see of a run of steps.

Ids, row numbers and timestamps say when an event came or where it was filed, not what it is. In a
file sorted by class they predict perfectly and teach nothing, so they are set aside.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Struct, Table, inline, kernel, layout
from streamclf.models.base import LEARN, PREDICT
from streamclf.models.blend.members import MEMO_WIDTH

_WATCHED = 4096
HABIT = layout(
    count=np.int64,
    rises=np.int64,
    falls=np.int64,
    latest=np.float64,
    # An id is told by its lack of repeats among the whole numbers around its first value.
    base=np.float64,
    low=np.int64,
    high=np.int64,
    distinct=np.int64,
    repeats=np.int64,
    taken=(np.uint8, _WATCHED // 8),
    fractional=np.bool_,
    serial=np.bool_,  # an id, a row number or a timestamp
    direction=np.int8,  # 1 or -1 if it only ever moves that way
)
"""How a numeric field behaves from one example to the next."""

PACE = layout(
    gap=np.float64,  # the longest recent wait for a label, in events
    credit=np.int64,  # how many more labels may go without a rehearsal
    labels=np.int64,
)

_EPOCH = 1e8  # No smaller number is a plausible Unix time.
_LEAST_PAUSE, _LONGEST_PAUSE = 32, 2000
_FEW, _SETTLED = 1000, 20_000  # labels
_DENSE_GAP = 8
_CREDIT, _SHARD_CREDIT, _MOST_CREDIT = 64, 15, 1 << 17


class Screen(NamedTuple):
    habits: Table  # [column]
    pace: Table  # [1]
    sharded: bool


class Screened(NamedTuple):
    """Copies of the steps. In `head` and `halves`, one that has no values has no action."""

    whole: Table  # for the text model: as given, but for rehearsals
    head: Table  # no text, and no idle values; `quiet` is 1 if labels have stopped, else 0
    halves: Table  # for lasting naive Bayes, two a step: it learns idle values, to describe them
    values: Table  # a range of its own for each step, with the idle ones last


@kernel
def screen_steps(
    head: Table, values: Table, memo: NDArray[np.int16], screen: Screen, screened: Screened
) -> int:
    """Fill `screened`, blank the memos to be written, and note the habits of the fields learned.

    Returns how many values there are.
    """
    pace, end = screen.pace[0], 0
    for index in range(len(head)):
        step = head[index]
        screened.whole[index] = screened.head[index] = step
        kept = screened.head[index]
        kept.quiet = step.quiet >= min(_LEAST_PAUSE + 2.0 * pace.gap, _LONGEST_PAUSE)
        if step.first == step.last:
            kept.action = 0
        kept.first = kept.last = end
        kept.last_token = kept.first_token
        if kept.action:
            end = _sift(values[step.first : step.last], screen.habits, kept, screened.values)
        if kept.action & LEARN:
            _plan_lesson(pace, screen.sharded, index, kept, screened.whole[index])
            for at in range(step.first, step.last):
                if not values[at].categorical:
                    _note(screen.habits[values[at].column], values[at].value)
        screened.halves[2 * index] = screened.halves[2 * index + 1] = kept
        asking, teaching = screened.halves[2 * index], screened.halves[2 * index + 1]
        asking.action, teaching.action = kept.action & PREDICT, kept.action & ~PREDICT
        teaching.last = end
        if screened.whole[index].action & PREDICT:
            for label in range(step.classes):
                for member in range(MEMO_WIDTH):
                    memo[index, label, member] = 0
    return end


@inline
def _sift(given: Table, habits: Table, kept: Struct, values: Table) -> int:
    """Copy a step's values, the idle ones last unless there is no other. Returns their end."""
    front = kept.first
    back = end = front + len(given)
    for at in range(len(given)):
        habit = habits[given[at].column]
        # Once labels stop, a field that runs on past all that was learned is a clock too.
        ahead = kept.quiet and habit.direction * (given[at].value - habit.latest) > 0
        if habit.serial or ahead:
            back -= 1
            values[back] = given[at]
        else:
            values[front] = given[at]
            front += 1
    kept.last = front if front > kept.first else end
    return int(end)


@inline
def _plan_lesson(pace: Struct, sharded: bool, index: int, kept: Struct, whole: Struct) -> None:
    """Decide how much work an example that this model never predicted is worth.

    If no answers of its own are getting labels, it *rehearses*: it answers, to learn from that.
    But searching is the cost that shards divide, so a shard rehearses only now and then, and
    otherwise searches only while labels are plentiful and the field weights have yet to settle.
    """
    pace.gap = max(0.9995 * pace.gap, min(whole.quiet, _LONGEST_PAUSE), 1e-9)
    pace.labels += 1
    if kept.action & PREDICT or kept.origin >= 0:
        pace.credit = min(pace.credit + _CREDIT, _MOST_CREDIT)
    elif pace.credit <= 0:
        kept.action = whole.action = PREDICT | LEARN
        whole.origin = index
        pace.credit = _SHARD_CREDIT if sharded and pace.labels > _FEW else 0
    else:
        pace.credit -= 1
        plentiful = pace.credit > _SHARD_CREDIT and pace.gap < _DENSE_GAP
        if plentiful and pace.labels < _SETTLED:
            kept.origin = index


@inline
def _note(habit: Struct, value: float) -> None:
    if habit.count:
        habit.rises += value > habit.latest
        habit.falls += value < habit.latest
    else:
        habit.base, habit.low, habit.high = value - _WATCHED // 2, _WATCHED, 0
    habit.count += 1
    habit.latest = value
    habit.direction = np.int8(habit.rises >= 16 + 20 * habit.falls) - np.int8(
        habit.falls >= 16 + 20 * habit.rises
    )
    habit.serial = habit.direction != 0 and abs(value) >= _EPOCH
    habit.fractional |= value != np.floor(value)
    # Past so many repeats, no number of further values could make it an id.
    if not habit.fractional and habit.repeats < _WATCHED // 40:
        if 0 <= value - habit.base < _WATCHED:
            _watch(habit, int(value - habit.base))
        # Independent draws would have had at least this many repeats.
        expected = habit.distinct * habit.distinct / (2.0 * (habit.high - habit.low + 1))
        habit.serial |= expected >= 6 + 20 * habit.repeats


@inline
def _watch(habit: Struct, place: int) -> None:
    seen = (habit.taken[place >> 3] >> (place & 7)) & 1
    habit.taken[place >> 3] |= 1 << (place & 7)
    habit.repeats += seen
    habit.distinct += 1 - seen
    habit.low, habit.high = min(habit.low, place), max(habit.high, place)
