"""When corrected labels are worth learning the example log again.

That costs as many examples as the log holds, so it is paid for from a budget that events refill.
It falls due just before a new event, which lets a run of corrections share one. All is counted in
events, so batching never shows.
"""

import numpy as np

from streamclf.jit import Struct, StructArray, inline, routine, struct_dtype

NEVER = 1 << 62

CORRECTION_SCHEDULE = struct_dtype(
    wanted=np.bool_,  # there is a log, and a model that keeps traces
    due_at=np.int64,  # the count of events at which relearning begins, or `NEVER`
    adopt_at=np.int64,  # the count at which one that has begun takes over, or `NEVER`
    at_once=np.bool_,  # the next event waits for it, where else the old model goes on answering
    on_credit=np.bool_,  # it is for more than default labels
    pending=np.int64,  # how many corrections it is for
    run=np.int64,  # how many of those came with no event between them,
    run_at=np.int64,  # and at which count
    repaid_at=np.int64,  # the count by which events have paid for all relearning so far
    older_rows=np.int64,  # the length of the log without its newest generation
)

_EVENTS_A_ROW = 8  # So many events pay for one row.
_SET_UP_ROWS = 2048  # Copying a checkpoint takes as long as learning so many.
_FREE_ROWS = 1 << 14
_QUICK_ROWS = 1 << 15  # An event may be kept waiting for so many, which take about a second,
_BURST = 8  # and for any number after a run of so many corrections.
# A label that somebody got wrong may be relearned on credit: once, once more for each so many
# corrections in its run, and once more after each of two spells with no correction.
_RUN_A_CREDIT, _MOST_CREDITS, _QUIET_EVENTS = 4, 14, 256


def create() -> StructArray:
    schedule = np.zeros(1, CORRECTION_SCHEDULE)
    schedule["due_at"] = schedule["adopt_at"] = NEVER
    return schedule


def charge(schedule: Struct, events: int, rows: int) -> None:
    """Pay for relearning so many rows. No more than that can have been saved up."""
    schedule.repaid_at = max(schedule.repaid_at + _EVENTS_A_ROW * (rows + _SET_UP_ROWS), events)


def count_from(schedule: Struct, events: int) -> None:
    """Follow a stream whose count of events starts again, after so many."""
    for name in "due_at", "adopt_at", "run_at", "repaid_at":
        schedule[name] -= events * (schedule[name] != NEVER)


@inline
def is_due(schedule: Struct, events: int) -> bool:
    """Say whether the engine has work to do before it predicts another event."""
    return bool(events >= min(schedule.due_at, schedule.adopt_at))


@routine
def note(schedules: StructArray, events: int, newest_rows: int, of_default: bool) -> None:
    """Take note of a correction. Those of default labels can be endless, so they get no credit.

    What is due, and due at once, stays so until the next event.
    """
    schedule = schedules[0]
    if not schedule.wanted:
        return
    schedule.on_credit = not of_default or (schedule.on_credit and schedule.pending > 0)
    schedule.pending += 1
    schedule.run = schedule.run * (schedule.run_at == events) + (not of_default)
    schedule.run_at = events
    rows, was_due = schedule.older_rows + newest_rows, events >= schedule.due_at
    price = _EVENTS_A_ROW * (rows + _SET_UP_ROWS)
    due_at = schedule.repaid_at + price - _EVENTS_A_ROW * _FREE_ROWS
    if was_due or (of_default and schedule.on_credit):
        due_at = min(due_at, schedule.due_at)
    elif not of_default:
        on_credit = due_at - price * min(1 + schedule.run // _RUN_A_CREDIT, _MOST_CREDITS)
        for spells in range(3):
            due_at = min(due_at, max(on_credit - spells * price, events + spells * _QUIET_EVENTS))
    schedule.due_at = due_at
    wait = max(due_at - events, 0)
    is_awaited = rows + wait <= _QUICK_ROWS or (schedule.run >= _BURST and not wait)
    schedule.at_once = is_awaited or (was_due and schedule.at_once)
