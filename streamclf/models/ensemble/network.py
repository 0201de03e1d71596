"""Three members learned by gradient descent from one table of weights.

An event's inputs are rows of the table, which are added up. A row holds a share of the *network's*
hidden layer, which finds interactions, and then two scores a class: the *additive* member's, and
the *linear* one's, which leaves out the bins and so learns a straight boundary soonest.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, routine
from streamclf.jit.arrays import grown
from streamclf.jit.hashing import mix
from streamclf.jit.simd import filled, load, maximum, multiply_add, store, where
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.cells import KNOWN
from streamclf.models.ensemble.inputs import (
    BIN,
    CONSTANT,
    INPUT,
    SLOPE,
    count_rows,
    pick_rows,
    put,
    rows_of,
)
from streamclf.models.ensemble.members import NETWORK
from streamclf.models.stacker import quantise

Singles = NDArray[np.float32]

HIDDEN = 32

_CHUNK = 8
_KEEP = np.float32(0.9995)
_HIDDEN_RATE, _DIRECT_RATE, _OUTPUT_RATE = np.float32(0.45), np.float32(0.45), np.float32(0.05)
_LEAST_LOG = -8.0
_NEGLIGIBLE = 0.03  # The members' errors together; so little is not worth a pass back.


class Network(NamedTuple):
    rows: Singles  # [row, hidden unit and then (class, additive or linear)]
    energy: Singles  # [row, hidden or direct]: AdaGrad's, and zero for a row that is not in use
    output: Singles  # [class, hidden unit and then bias and energy], likewise


class Passes(NamedTuple):
    """Scratch arrays for an event's way forward and back."""

    inputs: StructArray
    sums: Singles  # like a row
    errors: Singles  # [0, or 1 for a bin; like a row]
    scores: Singles  # [member, class]


def empty_network() -> Network:
    shapes = (0, HIDDEN), (0, 2), (0, HIDDEN + 2)
    return Network(*(np.zeros(shape, np.float32) for shape in shapes))


def _width(classes: int) -> int:
    return HIDDEN + -(-2 * classes // _CHUNK) * _CHUNK


def resized_network(network: Network, columns: int, classes: int) -> Network:
    rows = count_rows(columns)
    return Network(
        rows=grown(network.rows, (rows, _width(classes))),
        energy=grown(network.energy, (rows, 2)),
        output=grown(network.output, (classes, HIDDEN + 2)),
    )


def new_passes(columns: int, classes: int) -> Passes:
    shapes = (_width(classes),), (2, _width(classes)), (3, classes)
    scratch = (np.zeros(shape, np.float32) for shape in shapes)
    return Passes(np.zeros(3 * columns + 1, INPUT), *scratch)


def forget_weights(network: Network, columns: Ints, classes: Ints) -> None:
    rows = rows_of(columns)
    network.rows[rows] = network.energy[rows] = network.output[classes] = 0
    network.rows[:, HIDDEN + 2 * classes] = network.rows[:, HIDDEN + 2 * classes + 1] = 0


@kernel
def consult_network(
    head: StructArray,
    cells: StructArray,
    logits: NDArray[np.int16],
    network: Network,
    passes: Passes,
) -> None:
    """Take screened steps, whose `cells` are filled: write their evidence, and learn."""
    for index in range(len(head)):
        step = head[index]
        if not step.action:
            continue
        teaching = step.action & (LEARN | CORRECT)
        classes = max(int64(step.classes), step.label + 1 if teaching else 0)
        event = cells[step.first : step.last]
        count = pick_rows(event, passes.inputs)
        _forward(network, passes, count, classes)
        if step.action & PREDICT:
            for label in range(step.classes):
                for member in range(3):
                    log = max(passes.scores[member, label], _LEAST_LOG)
                    logits[index, label, NETWORK + member] = quantise(0.5 * (log - _LEAST_LOG))
        if teaching:
            inputs = _add_newcomers(event, network, passes.inputs, count)
            if _compare(passes.scores, classes, step.label) > _NEGLIGIBLE:
                _blame(network, passes, classes)
                _descend(network, passes, inputs, classes)


@inline
def _add_newcomers(event: StructArray, network: Network, inputs: StructArray, count: int) -> int:
    """Hand the rows of the categories that were just admitted over to them."""
    for at in range(len(event)):
        if event[at].kind > KNOWN and event[at].entry >= 0:
            count = put(inputs, count, int64(event[at].entry), 1.0, int64(CONSTANT))
            _start_row(network, inputs[count - 1])
    return count


@inline
def _forward(network: Network, passes: Passes, count: int, classes: int) -> None:
    """Fill `sums`, and `scores` with each member's log-odds against its favourite."""
    inputs, sums, scores, output = passes.inputs, passes.sums, passes.scores, network.output
    shrink = np.float32(math.sqrt(3.0 / (count + 2)))
    hidden = filled(np.float32(0), HIDDEN)
    for at in range(count):
        row = load(network.rows, (inputs[at].row, 0), HIDDEN)
        hidden = multiply_add(row, inputs[at].amount, hidden)
    store(sums, (0,), maximum(hidden * shrink, 0))
    for start in range(HIDDEN, HIDDEN + 2 * classes, _CHUNK):
        direct = filled(np.float32(0), _CHUNK)
        for at in range(count):
            row = load(network.rows, (inputs[at].row, start), _CHUNK)
            direct = multiply_add(row, inputs[at].amount, direct)
        store(sums, (start,), direct * shrink)
    for label in range(classes):
        scores[0, label] = output[label, HIDDEN] + _dot(output[label], sums, passes.errors[0])
        scores[1, label], scores[2, label] = sums[HIDDEN + 2 * label], sums[HIDDEN + 2 * label + 1]
    for member in range(3):
        best = np.float32(-1e30)
        for label in range(classes):
            if output[label, HIDDEN + 1] > 0:
                best = max(best, scores[member, label])
        for label in range(classes):
            known = output[label, HIDDEN + 1] > 0
            scores[member, label] = scores[member, label] - best if known else -1e30


@routine
def _dot(left: Singles, right: Singles, scratch: Singles) -> np.float32:
    """Over the hidden units."""
    partial = filled(np.float32(0), _CHUNK)
    for at in range(0, HIDDEN, _CHUNK):
        partial = multiply_add(load(left, (at,), _CHUNK), load(right, (at,), _CHUNK), partial)
    store(scratch, (0,), partial)
    total = np.float32(0)
    for at in range(_CHUNK):
        total += scratch[at]
    return total


@inline
def _compare(scores: Singles, classes: int, truth: int) -> float:
    """Turn the scores into errors of probability, and return the true class's shortfall."""
    for member in range(3):
        total = np.float32(1e-30)
        for label in range(classes):
            log = scores[member, label]
            scores[member, label] = math.exp(log) if log > -12 else 0.0
            total += scores[member, label]
        for label in range(classes):
            scores[member, label] = scores[member, label] / total - np.float32(label == truth)
    return float(-scores[0, truth] - scores[1, truth] - scores[2, truth])


@inline
def _blame(network: Network, passes: Passes, classes: int) -> None:
    """Fill `errors`, and move the output layer."""
    scores, errors, output = passes.scores, passes.errors, network.output
    for at in range(HIDDEN, errors.shape[1]):
        errors[0, at] = errors[1, at] = 0.0
    hidden, blame = load(passes.sums, (0,), HIDDEN), filled(np.float32(0), HIDDEN)
    activity = (_dot(passes.sums, passes.sums, errors[0]) + np.float32(1)) / np.float32(HIDDEN)
    for label in range(classes):
        errors[0, HIDDEN + 2 * label] = errors[1, HIDDEN + 2 * label] = scores[1, label]
        errors[0, HIDDEN + 2 * label + 1] = scores[2, label]
        error = scores[0, label]
        if error != 0:
            energy = _KEEP * output[label, HIDDEN + 1] + error * error * activity
            output[label, HIDDEN + 1] = max(energy, np.float32(1e-9))
            move = -_OUTPUT_RATE * error / math.sqrt(energy + np.float32(1))
            weights = load(output, (label, 0), HIDDEN)
            blame = multiply_add(weights, error, blame)
            store(output, (label, 0), multiply_add(hidden, move, weights))
            output[label, HIDDEN] += move
    store(errors, (0, 0), where(hidden > 0, blame, 0))


@inline
def _descend(network: Network, passes: Passes, count: int, classes: int) -> None:
    rows, energy, errors = network.rows, network.energy, passes.errors
    hidden_size = _dot(errors[0], errors[0], passes.sums) / np.float32(HIDDEN) + np.float32(1e-12)
    direct_size = np.float32(1e-12)
    for at in range(HIDDEN, HIDDEN + 2 * classes):
        direct_size += np.float32(0.5) * errors[0, at] * errors[0, at]
    blame = load(errors, (0, 0), HIDDEN)
    for at in range(count):
        entry = passes.inputs[at]
        row, amount = np.uint64(entry.row), entry.amount
        if energy[row, 0] == 0:
            _start_row(network, entry)
        square = amount * amount + np.float32(1e-12)
        energy[row, 0] = _KEEP * energy[row, 0] + hidden_size * square
        energy[row, 1] = _KEEP * energy[row, 1] + direct_size * square
        move = -_HIDDEN_RATE * amount / math.sqrt(energy[row, 0] + np.float32(0.1))
        store(rows, (row, 0), multiply_add(blame, move, load(rows, (row, 0), HIDDEN)))
        move = -_DIRECT_RATE * amount / math.sqrt(energy[row, 1] + np.float32(1))
        for start in range(HIDDEN, HIDDEN + 2 * classes, _CHUNK):
            error = load(errors, (int64(entry.kind == BIN), start), _CHUNK)
            store(rows, (row, start), multiply_add(error, move, load(rows, (row, start), _CHUNK)))


@routine
def _start_row(network: Network, entry: Struct) -> None:
    """Hidden units must start unlike each other, so they get noise: a hash of their place."""
    spread = 0.0 if entry.kind == BIN else 3.5 if entry.kind == SLOPE else 1.75
    network.energy[entry.row, 0] = network.energy[entry.row, 1] = 1e-12
    for at in range(network.rows.shape[1]):
        noise = (mix(np.uint64(entry.row * HIDDEN + at + 1)) >> np.uint64(40)) / (1 << 24) - 0.5
        network.rows[entry.row, at] = spread * noise if at < HIDDEN else 0.0
