"""Stream time: how far the stream has got, going by the times of its records.

Some of those times are wrong. So a record moves the clock only if it is in step: not far from the
latest time, given the stream's pace and the time that has really passed. A record that is out of
step is a vote for a jump, which happens once a run of records agree.

A jump forward is a gap in the stream, and ends the waits that it spans. A jump back, as when old
data is replayed or every clock is reset, ends none and stalls none: stream time goes on from where
it was, at a new offset from the records' times. It never runs backwards.
"""

import numpy as np

from streamclf.jit import Struct, inline, routine, struct_dtype

STREAM_CLOCK = struct_dtype(
    now_ms=np.int64,  # stream time; zero until a record has had a time
    offset_ms=np.int64,  # stream time less the time of a record that is in step
    pace_ms=np.float64,  # the recent mean advance from one record to the next
    received_ms=np.int64,  # when the latest record that was in step was received, or zero
    in_step=np.int64,  # how many records have been
    votes=np.int64,  # for a jump: positive for one forward, negative for one back
    voters=np.int64,  # how many records have voted since the votes were last zero
    target_ms=np.int64,  # the shortest jump that any of them asks for, as a record time
    voting_since=np.int64,  # how many events had come before the first of them
    observed=np.bool_,  # the record in hand has been seen, and timers are firing ahead of it
    since_label=np.int64,  # how many events have been predicted since a label was last learned
    label_lag=np.int64,  # and before that, since the newest event with a learned label
)

_USUAL_STEPS = 8  # A Poisson stream has a gap of so many times its pace once in 3,000 records.
_PACE_RATE = 1 / 16
_QUORUM = 16  # One wrong clock in fifty, or even in five, never gathers so many votes.
_RECORDS_A_VOTE = 8  # A young clock has less to stand on, so fewer votes move it.
_VOTES_CANCELLED = 2  # by each record that is in step


@inline
def note_label(clock: Struct, waited: int) -> None:
    """Note that an event has been learned, after so many later ones were predicted."""
    clock.label_lag, clock.since_label = min(clock.label_lag + clock.since_label, waited), 0


@inline
def observe(
    clock: Struct, policy: Struct, counts: Struct, time_ms: int, received_ms: int, may_vote: bool
) -> bool:
    """Take the time of the next record, or zero for none. Say whether the clock has jumped."""
    if not time_ms:
        return False
    step = time_ms + clock.offset_ms - clock.now_ms
    allowed = policy.tolerance_ms + _USUAL_STEPS * clock.pace_ms
    passed = max(received_ms - clock.received_ms, 0) if clock.received_ms else 0
    if not clock.now_ms or not -policy.horizon_ms / 4 - allowed <= step <= allowed + passed:
        return may_vote and _vote(clock, policy, counts, time_ms, received_ms)
    clock.now_ms += max(step, 0)
    clock.pace_ms += _PACE_RATE * (min(max(step, 0), allowed) - clock.pace_ms)
    clock.received_ms, clock.in_step = received_ms, clock.in_step + 1
    cancelled = min(abs(clock.votes), _VOTES_CANCELLED)
    clock.votes -= cancelled if clock.votes > 0 else -cancelled
    return False


@routine
def _vote(clock: Struct, policy: Struct, counts: Struct, time_ms: int, received_ms: int) -> bool:
    if not clock.now_ms:
        clock.now_ms, clock.received_ms, clock.voting_since = time_ms, received_ms, 0
        return True
    direction = 1 if time_ms + clock.offset_ms > clock.now_ms else -1
    if clock.votes * direction <= 0:
        clock.votes, clock.voters = 0, 0
        clock.target_ms, clock.voting_since = time_ms, counts.events
    clock.votes, clock.voters = clock.votes + direction, clock.voters + 1
    clock.target_ms = direction * min(direction * clock.target_ms, direction * time_ms)
    counts.mistimed += 1
    if abs(clock.votes) < min(_QUORUM, 1 + clock.in_step // _RECORDS_A_VOTE):
        return False
    counts.mistimed -= clock.voters
    _jump(clock, policy, time_ms)
    clock.votes, clock.received_ms, clock.in_step = 0, received_ms, clock.in_step + clock.voters
    return True


@inline
def _jump(clock: Struct, policy: Struct, time_ms: int) -> None:
    """Go to the latest voter's time if the others lead up to it, and else to the target."""
    run_ms = time_ms - clock.target_ms
    if not 0 <= run_ms <= clock.voters * policy.horizon_ms:
        run_ms = 0
    jump = clock.target_ms + run_ms + clock.offset_ms - clock.now_ms
    if jump > 0:
        run_or_jump = run_ms / (clock.voters - 1) if clock.voters > 1 else jump
        clock.pace_ms = min(run_or_jump, policy.horizon_ms / _USUAL_STEPS)
    # A leap that mostly undoes the jumps back is a return to the earlier clock, and no gap.
    if jump < 0 or jump > clock.offset_ms // 2:
        absorbed = min(jump, clock.offset_ms)
        clock.offset_ms, jump = clock.offset_ms - absorbed, jump - absorbed
    clock.now_ms += jump
