"""A ring of the latest examples, each with rows that its owner needs again if the label changes.

Examples are numbered as they come. One is dropped when its place, or its rows, are needed again.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Struct, StructArray, inline, routine, struct_dtype
from streamclf.persist.state import State

RING_EXAMPLE = struct_dtype(
    key=np.uint64,  # the hash of its event's id
    start=np.int64,  # how many rows were used, or skipped at the ring's end, before its own
    weight=np.float32,
    length=np.int32,  # how many rows it has
    label=np.int32,
    corrected=np.bool_,
)
RING_POSITION = struct_dtype(
    oldest=np.int64,  # the number of the oldest example that is held
    count=np.int64,  # and of the next one
    rows=np.int64,  # the `start` of the next one, if it fits there
)


class ExampleRing(NamedTuple):
    """The lengths of both arrays are powers of two."""

    examples: StructArray  # of RING_EXAMPLE
    rows: NDArray[Any]
    position: StructArray  # [1] of RING_POSITION


def new_ring(examples: int, rows: NDArray[Any]) -> ExampleRing:
    return ExampleRing(np.zeros(examples, RING_EXAMPLE), rows, np.zeros(1, RING_POSITION))


def clear(ring: ExampleRing) -> None:
    ring.position["oldest"] = ring.position["count"]
    ring.examples["key"] = ring.rows[: ring.position[0].rows] = 0


def ring_state(ring: ExampleRing) -> State:
    position = ring.position[0]
    return State(
        parameters={"examples": len(ring.examples), "rows": list(ring.rows.shape)},
        arrays={
            "examples": ring.examples[: position.count],
            "rows": ring.rows[: position.rows],
            "position": ring.position,
        },
    )


def ring_bytes(ring: ExampleRing) -> int:
    position = ring.position[0]
    return int(ring.examples[: position.count].nbytes + ring.rows[: position.rows].nbytes)


def restore_ring(ring: ExampleRing, state: State | None, classes: int) -> bool:
    """Take over a `ring_state`, and say so. A ring that was saved at another size stays empty."""
    if state is None or state.parameters != ring_state(ring).parameters:
        return False
    state.load_into("position", ring.position)
    oldest, count, rows = ring.position[0].item()
    state.load_into("examples", ring.examples[:count])
    state.load_into("rows", ring.rows[:rows])
    if not 0 <= oldest <= count <= oldest + len(ring.examples):
        raise ValueError("the ring of examples has a position out of range")
    held = ring.examples[np.arange(oldest, count) % len(ring.examples)]
    fits = (held["length"] >= 0) & (
        held["start"] % len(ring.rows) + held["length"] <= len(ring.rows)
    )
    if not (fits & (held["label"] >= 0) & (held["label"] < classes)).all():
        raise ValueError("the ring of examples has a row or a class out of range")
    return True


@inline
def example_at(ring: ExampleRing, number: int) -> Struct:
    return ring.examples[np.uint64(number & (len(ring.examples) - 1))]


@inline
def rows_of(ring: ExampleRing, number: int) -> slice:
    example = example_at(ring, number)
    first = example.start & (len(ring.rows) - 1)
    return slice(first, first + example.length)


@inline
def add_example(ring: ExampleRing, step: Struct, length: int) -> int:
    """Add a step's example, with so many rows for the caller to fill, and return its number."""
    position, room = ring.position[0], len(ring.rows)
    number: int = position.count
    left = room - (position.rows & (room - 1))
    start = position.rows + (left if length > left else 0)
    position.count, position.rows = number + 1, start + length
    position.oldest = max(position.oldest, position.count - len(ring.examples))
    example = example_at(ring, number)
    example.key, example.weight, example.label = step.key, step.weight, step.label
    example.start, example.length, example.corrected = start, length, False
    while example_at(ring, position.oldest).start < position.rows - room:
        position.oldest += 1
    return number


@routine
def correct_example(ring: ExampleRing, step: Struct) -> int:
    """Give a correction's label and weight to its example. Return that one's number, or -1."""
    for number in range(ring.position[0].count - 1, ring.position[0].oldest - 1, -1):
        example = example_at(ring, number)
        if example.key == step.key:
            if example.label != step.previous:
                break
            example.label, example.weight, example.corrected = step.label, step.weight, True
            return number
    return -1
