"""The logits behind the latest labels, from which stackers learn again when a label is corrected.

A gradient step cannot be taken back once others have made up for it. But a stacker is small and
quick, so it goes back to a checkpoint and replays what came since, with the labels as they are now.
Replays are paid for from a budget, and wait when that is spent, so they are little of the work.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.models.example_ring import (
    ExampleRing,
    add_example,
    clear,
    correct_example,
    example_at,
    new_ring,
    restore_ring,
    ring_bytes,
    ring_state,
    rows_of,
)
from streamclf.models.stacker import Logits
from streamclf.persist.state import State

REPLAY_BUDGET = struct_dtype(
    debt=np.int64,  # the rows that have been replayed, less those earned since
    stale=np.int64,  # one more than the number of the oldest example that awaits a replay, or zero
)

_ROWS = 1 << 15  # An example has a row for each class.
_EXAMPLES = _ROWS // 2
_CHECKPOINT_EVERY = 128
_MOST_DEBT = 1 << 22  # About half a second's work, which a burst of corrections may take at once.
_LABEL_CREDIT = 2  # A label earns the replay of so many examples: over one, so as to catch up.
_CORRECTION_CREDIT = 32  # And a correction earns so many.
_LATELY, _USUALLY = 32, 8192  # The examples that the two shares of corrected labels cover.
_BURST_SHARE, _BURST_RATIO = 0.1, 2.0  # In a burst, the first is so far above so many of the other.


class ReplayArrays(NamedTuple):
    """What kernels see of a `StackerLog`."""

    ring: ExampleRing  # a row has a class's logits, and then whether the class was known
    learned: tuple[Floats, ...]  # all that a checkpoint holds; the first is `corrected`
    corrected: Floats  # the share of labels that were corrected, lately and usually
    checkpoints: Floats  # [checkpoint, value]
    budget: StructArray  # [1] of REPLAY_BUDGET


class StackerLog:
    """Logs the first of an event's logits, one for each of `names`, and checkpoints `learned`."""

    def __init__(
        self, names: Sequence[str], learned: Sequence[Floats], note: DTypeLike = np.uint8
    ) -> None:
        self._names, corrected = list(names), np.zeros(2)
        size = len(corrected) + sum(map(len, learned))
        self.arrays = ReplayArrays(
            ring=new_ring(_EXAMPLES, np.zeros((_ROWS, len(names) + 1), np.int16)),
            learned=(corrected, *learned),
            corrected=corrected,
            checkpoints=np.zeros((_EXAMPLES // _CHECKPOINT_EVERY, size)),
            budget=np.zeros(1, REPLAY_BUDGET),
        )
        self.notes = np.zeros(_EXAMPLES, note)
        """Whatever else the owner needs to learn an example, by its number modulo the length."""

    def clear(self) -> None:
        clear(self.arrays.ring)

    @property
    def nbytes(self) -> int:
        return ring_bytes(self.arrays.ring) + sum(part.nbytes for part in self._filled().values())

    def _filled(self) -> dict[str, Floats]:
        arrays, count = self.arrays, self.arrays.ring.position[0].count
        return {
            "notes": self.notes[:count],
            "checkpoints": arrays.checkpoints[: -(-count // _CHECKPOINT_EVERY)],
            "corrected": arrays.corrected,
            "budget": arrays.budget,
        }

    def _parameters(self) -> dict[str, object]:
        return {"logits": self._names, "checkpoints": list(self.arrays.checkpoints.shape)}

    def state(self) -> State:
        parts = {"ring": ring_state(self.arrays.ring)}
        return State(parameters=self._parameters(), arrays=self._filled(), parts=parts)

    def restore(self, state: State | None, classes: int) -> None:
        """A log that was kept for other members or regimes starts empty."""
        ring = self.arrays.ring
        if state and state.parameters == self._parameters():
            if restore_ring(ring, state.parts["ring"], classes):
                for name, array in self._filled().items():
                    state.load_into(name, array)
            if ring.examples["length"].max() > classes:
                raise ValueError("the stacker's log has a class out of range")


@routine
def log_example(log: ReplayArrays, step: Struct, logits: Logits, known: Floats) -> int:
    """Log a label, with its event's logits and the classes that were `known`; give its number."""
    number = add_example(log.ring, step, step.classes)
    rows = log.ring.rows[rows_of(log.ring, number)]
    last = rows.shape[1] - 1
    for c in range(len(rows)):
        for column in range(np.uint64(last)):
            rows[c, column] = logits[c, column]
        rows[c, last] = known[c] > 0
    log.budget[0].debt = max(log.budget[0].debt - _LABEL_CREDIT * len(rows), 0)
    return number


@routine
def log_correction(log: ReplayArrays, step: Struct) -> int:
    """Change a label in the log. Return how many examples have come since it, or -1."""
    budget, number = log.budget[0], correct_example(log.ring, step)
    if number < 0:
        return -1
    budget.stale = min(budget.stale, number + 1) if budget.stale else number + 1
    budget.debt = max(budget.debt - _CORRECTION_CREDIT * step.classes, 0)
    return int(log.ring.position[0].count - 1 - number)


@routine
def due_examples(log: ReplayArrays, new: int) -> tuple[int, int]:
    """Give the range of examples to learn now: so many `new` ones, or more from a checkpoint."""
    position, budget = log.ring.position[0], log.budget[0]
    if budget.stale:
        wanted = max(budget.stale - 1, position.oldest + _CHECKPOINT_EVERY - 1)
        first = wanted - wanted % _CHECKPOINT_EVERY
        cost = position.rows - example_at(log.ring, first).start
        if first < position.count - new and budget.debt + cost <= _MOST_DEBT:
            budget.stale, budget.debt = 0, budget.debt + cost
            _exchange(log, first, True)
            return first, position.count
    return position.count - new, position.count


@routine
def _exchange(log: ReplayArrays, number: int, restore: bool) -> None:
    """Write the checkpoint that comes before an example, or else `restore` it."""
    checkpoint, at = log.checkpoints[number // _CHECKPOINT_EVERY % len(log.checkpoints)], 0
    for part in range(len(log.learned)):
        values = log.learned[part]
        for index in range(len(values)):
            if restore:
                values[index] = checkpoint[at]
            else:
                checkpoint[at] = values[index]
            at += 1


@inline
def open_example(log: ReplayArrays, number: int, known: Floats) -> bool:
    """Fill `known` for the next example that is due, and say whether it should be learned.

    During a burst of wrong labels the members are misled, and their logits no guide to their worth.
    """
    if number % _CHECKPOINT_EVERY == 0:
        _exchange(log, number, False)
    example, rows, shares = (
        example_at(log.ring, number),
        log.ring.rows[rows_of(log.ring, number)],
        log.corrected,
    )
    in_burst = shares[0] > _BURST_SHARE + _BURST_RATIO * shares[1]
    # The tiny terms keep the shares clear of slow, subnormal numbers.
    shares[0] += (example.corrected - shares[0]) * (1.0 / _LATELY) + 1e-30
    shares[1] += (example.corrected - shares[1]) * (1.0 / _USUALLY) + 1e-30
    for c in range(len(rows)):
        known[c] = rows[c, rows.shape[1] - 1]
    return bool(not in_burst and example.label < len(rows) and known[example.label] > 0)
