"""A neural network and two logistic regressions, learned by AdaGrad from one table of weights.

An event's inputs are rows of the table, which are added up. A category picks one row. A number
picks one times its quantile code, and shares itself between the rows of the two bins around that
code. The categories' rows come first, then the bias, then each column's.

A row holds weights into the *network's* hidden layer, which finds interactions, and then two for
each class: the *additive* model's, and the *linear* one's, which leaves out the bins and so learns
a straight boundary soonest.

A gradient step cannot be taken back, and a run of corrections would pull the weights to one class.
So each correction is followed by the *rehearsal* of a few recent examples, as now labelled.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.arrays import grown, with_slack
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.hashing import mix
from streamclf.jit.simd import filled, load, maximum, multiply_add, store, where
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.members.encoded_values import (
    CATEGORY_SLOTS,
    CODE_RANGE,
    ENCODED_VALUE,
    KNOWN_CATEGORY,
    NUMBER,
    UNKNOWN_CATEGORY,
)
from streamclf.models.ensemble.members.interface import (
    Logit,
    Member,
    Regime,
    ScreenedRun,
)
from streamclf.models.erased import Erased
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
from streamclf.models.stacker import to_logit
from streamclf.persist.state import IncompatibleStateError, State

Singles = NDArray[np.float32]

HIDDEN = 32
"""The number of hidden units, a multiple of `_CHUNK`."""

NETWORK_INPUT = struct_dtype(
    row=np.int32,
    amount=np.float32,  # what the row is multiplied by
    kind=np.uint8,  # CONSTANT for a category or the bias; SLOPE or BIN for a number
)
CONSTANT, SLOPE, BIN = range(3)

_BINS = 16
_BINNED_RANGE = 1.25  # In units of CODE_RANGE. Codes beyond it fall in the outermost bins.
_SLOPE_RANGE = 2.2  # The amount of a number at CODE_RANGE, which gives a variance of about one.
_BIAS_ROW = CATEGORY_SLOTS
_COLUMN_ROWS = _BINS + 2  # The slope has one row, and each edge of a bin has one.

_CHUNK = 8  # So many weights fill a SIMD register.
_DECAY = np.float32(0.9995)  # The share of AdaGrad's accumulator that outlives an update.
_HIDDEN_RATE, _DIRECT_RATE, _OUTPUT_RATE = np.float32(0.45), np.float32(0.45), np.float32(0.05)
_HIDDEN_DAMPING = np.float32(0.1)  # Added to the accumulator; the other layers add one.
_SLOPE_SPREAD, _CONSTANT_SPREAD = 3.5, 1.75  # The width of a row's initial noise.
_LEAST_LOG_ODDS = -8.0  # A class that is further behind gets the same logit.
_LOGIT_SCALE = 0.5  # It brings these logits to the range of the other members'.
_NEGLIGIBLE_ERROR = 0.03  # Of the three models together; so little is not worth a backward pass.
_RECENT_EXAMPLES, _RECENT_VALUES = 1 << 11, 1 << 15  # The room for examples to rehearse.
_REHEARSALS = 16  # A correction rehearses so many, but no more than one in so many of those held.


class NetworkWeights(NamedTuple):
    """All that the three models have learned."""

    rows: Singles  # [row, hidden unit and then (class, additive or linear)]
    squared_gradients: Singles  # [row, hidden or direct]; zero for a row that is not in use
    output: Singles  # [class, hidden unit and then bias and squared gradients]; likewise


class NetworkBuffers(NamedTuple):
    """Scratch arrays for an event's forward and backward pass."""

    inputs: StructArray  # of NETWORK_INPUT
    sums: Singles  # like a row
    gradients: Singles  # [0, or 1 for a bin; like a row]
    scores: Singles  # [model, class]


class NetworkMember(Member):
    """Writes the logits of the three models, from the encoded values."""

    name = "network"
    logits = tuple(
        Logit(name, {Regime.LIVE: 0.2, Regime.RARE_CLASS: 0.0, Regime.SHUFFLED: 0.2})
        for name in ("network", "additive", "linear")
    )

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        shapes = (0, HIDDEN), (0, 2), (0, HIDDEN + 2)
        self.weights = NetworkWeights(*(np.zeros(shape, np.float32) for shape in shapes))
        self.recent = new_ring(_RECENT_EXAMPLES, np.zeros(_RECENT_VALUES, ENCODED_VALUE))
        self.resize(0, 0)

    def resize(self, columns: int, classes: int) -> None:
        self._columns, self._classes = columns, classes
        columns, classes = with_slack(columns), with_slack(classes)
        rows, width = _count_rows(columns), HIDDEN + -(-2 * classes // _CHUNK) * _CHUNK
        self.weights = NetworkWeights(
            rows=grown(self.weights.rows, (rows, width)),
            squared_gradients=grown(self.weights.squared_gradients, (rows, 2)),
            output=grown(self.weights.output, (classes, HIDDEN + 2)),
        )
        floats = (np.zeros(shape, np.float32) for shape in [(width,), (2, width), (3, classes)])
        self.buffers = NetworkBuffers(np.zeros(3 * columns + 1, NETWORK_INPUT), *floats)

    def run(self, run: ScreenedRun) -> None:
        head, logits = run.fields.head, run.answers.logits
        learned = self.weights, self.recent
        run_network(head, run.encoded, logits, self.first_column, *learned, self.buffers)

    def forget(self, columns: Ints, classes: Ints) -> None:
        table, squared_gradients, output = self.weights
        rows = (_BIAS_ROW + 1 + columns[:, None] * _COLUMN_ROWS + np.arange(_COLUMN_ROWS)).ravel()
        table[rows] = squared_gradients[rows] = output[classes] = 0
        table[:, HIDDEN + 2 * classes] = table[:, HIDDEN + 2 * classes + 1] = 0
        clear(self.recent)

    def erase(self, erased: Erased) -> None:
        clear(self.recent)

    @property
    def nbytes(self) -> int:
        categories = int(np.count_nonzero(self.weights.squared_gradients[:CATEGORY_SLOTS, 0]))
        rows = categories + self._columns * _COLUMN_ROWS
        return 4 * rows * (HIDDEN + 2 * self._classes) + ring_bytes(self.recent)

    def state(self) -> State:
        table, squared_gradients, output = self.weights
        rows, classes = np.flatnonzero(squared_gradients[:, 0]), self._classes
        used = table[rows, : HIDDEN + 2 * classes]
        return State(
            parameters={"hidden_units": HIDDEN, **_input_parameters()},
            arrays={
                "rows": rows,
                "hidden": used[:, :HIDDEN].copy(),
                "additive": used[:, HIDDEN::2].copy(),
                "linear": used[:, HIDDEN + 1 :: 2].copy(),
                "squared_gradients": squared_gradients[rows],
                "output": output[:classes, :HIDDEN].copy(),
                "output_bias": output[:classes, HIDDEN].copy(),
                "output_squared_gradients": output[:classes, HIDDEN + 1].copy(),
            },
            parts={"recent": ring_state(self.recent)},
        )

    def restore(self, state: State) -> None:
        """Hidden units that are new start with no weight in the output, so no answer changes."""
        state.require("network", 1, **_input_parameters())
        units, classes = state.parameters["hidden_units"], self._classes
        if units > HIDDEN:
            raise IncompatibleStateError(
                f"its network has {units} hidden units, and this release has only {HIDDEN}"
            )
        rows = state.array("rows", np.int64)
        if ((rows < 0) | (rows >= _count_rows(self._columns))).any():
            raise ValueError("the network has a row out of range")

        def by_row(name: str, width: int) -> Singles:
            return state.array(name, np.float32, (len(rows), width))

        table, squared_gradients, output = self.weights
        table[rows, :HIDDEN] = _widened(by_row("hidden", units))
        table[rows, HIDDEN : HIDDEN + 2 * classes : 2] = by_row("additive", classes)
        table[rows, HIDDEN + 1 : HIDDEN + 2 * classes : 2] = by_row("linear", classes)
        squared_gradients[rows] = by_row("squared_gradients", 2)
        state.load_into("output", output[:classes, :units])
        state.load_into("output_bias", output[:classes, HIDDEN])
        state.load_into("output_squared_gradients", output[:classes, HIDDEN + 1])
        restore_ring(self.recent, state.parts.get("recent"), classes)
        _check_recent(self.recent, self._columns)


def _check_recent(recent: ExampleRing, columns: int) -> None:
    """Raise ValueError if a rehearsal could lead a kernel out of bounds."""
    column, slot, kind = (recent.rows[name] for name in ("column", "slot", "kind"))
    is_stray = (column < 0) | (column >= max(columns, 1))
    is_stray |= (kind == KNOWN_CATEGORY) & ((slot < 0) | (slot >= CATEGORY_SLOTS))
    if is_stray.any() or recent.examples["length"].max() > columns:
        raise ValueError("the network has a recent example out of range")


def _input_parameters() -> dict[str, float]:
    """Give the constants that say what a row stands for."""
    return {
        "category_slots": CATEGORY_SLOTS,
        "bins": _BINS,
        "binned_range": _BINNED_RANGE,
        "slope_range": _SLOPE_RANGE,
    }


def _widened(hidden: Singles) -> Singles:
    """Add hidden units up to `HIDDEN`.

    A unit with no input weights would never fire, and so never learn. Each gets those of a saved
    unit, moved down some rows so that it differs from every other.
    """
    units = hidden.shape[1]
    copies = [np.roll(hidden, shift, axis=0) for shift in range(-(-HIDDEN // units))]
    return np.hstack(copies)[:, :HIDDEN]


def _count_rows(columns: int) -> int:
    return _BIAS_ROW + 1 + columns * _COLUMN_ROWS if columns else 0


@monomorphic
@kernel
def run_network(
    head: StructArray,
    encoded: StructArray,
    logits: NDArray[np.int16],
    first_column: int,
    weights: NetworkWeights,
    recent: ExampleRing,
    buffers: NetworkBuffers,
) -> None:
    """Write the logits of the steps to predict, and learn from the labelled ones."""
    for index in range(len(head)):
        step = head[index]
        if not step.action:
            continue
        labelled = step.action & (LEARN | CORRECT)
        classes = max(int64(step.classes), step.label + 1 if labelled else 0)
        event = encoded[step.first : step.last]
        count = _list_inputs(event, buffers.inputs)
        _forward(weights, buffers, count, classes)
        if step.action & PREDICT:
            for label in range(step.classes):
                for model in range(3):
                    lead = max(buffers.scores[model, label], _LEAST_LOG_ODDS) - _LEAST_LOG_ODDS
                    logits[index, label, first_column + model] = to_logit(_LOGIT_SCALE * lead)
        if labelled:
            count = _add_new_categories(event, weights, buffers.inputs, count)
            _descend(weights, buffers, count, classes, int64(step.label), step.weight)
        if step.action & LEARN:
            _remember(recent, step, event)
        elif step.action & CORRECT:
            correct_example(recent, step)
            _rehearse(weights, recent, buffers, step.key, classes)


@routine
def _descend(
    weights: NetworkWeights,
    buffers: NetworkBuffers,
    count: int,
    classes: int,
    label: int,
    weight: float,
) -> None:
    """Learn the label of the event that has just been through `_forward`."""
    if _softmax_errors(buffers.scores, classes, label, np.float32(weight)) > _NEGLIGIBLE_ERROR:
        _backpropagate(weights, buffers, classes)
        _update_rows(weights, buffers, count, classes)


@inline
def _remember(recent: ExampleRing, step: Struct, event: StructArray) -> None:
    kept = recent.rows[rows_of(recent, add_example(recent, step, len(event)))]
    for at in range(len(event)):
        kept[at] = event[at]
        if event[at].kind == UNKNOWN_CATEGORY and event[at].slot >= 0:
            kept[at].kind = KNOWN_CATEGORY


@routine
def _rehearse(
    weights: NetworkWeights,
    recent: ExampleRing,
    buffers: NetworkBuffers,
    seed: np.uint64,
    classes: int,
) -> None:
    """Learn again from recent examples, drawn at random."""
    oldest, held = recent.position[0].oldest, recent.position[0].count - recent.position[0].oldest
    for turn in range(min(_REHEARSALS, held // _REHEARSALS)):
        number = oldest + int64(mix(mix(seed) + np.uint64(turn)) % np.uint64(held))
        example = example_at(recent, number)
        count = _list_inputs(recent.rows[rows_of(recent, number)], buffers.inputs)
        _forward(weights, buffers, count, classes)
        _descend(weights, buffers, count, classes, int64(example.label), np.float64(example.weight))


@inline
def _append(inputs: StructArray, at: int, row: int, amount: float, kind: int) -> int:
    inputs[at].row, inputs[at].amount, inputs[at].kind = row, amount, kind
    return at + 1


@routine
def _list_inputs(event: StructArray, inputs: StructArray) -> int:
    """Fill `inputs`, and return how many there are."""
    count = _append(inputs, int64(0), int64(_BIAS_ROW), 1.0, int64(CONSTANT))
    for at in range(len(event)):
        value, gate = event[at], np.float64(event[at].gate)
        if value.kind == NUMBER:
            row = _BIAS_ROW + 1 + value.column * _COLUMN_ROWS
            along = value.code * (0.5 / (_BINNED_RANGE * CODE_RANGE)) + 0.5
            place = min(max(along, 0.0), 0.9999) * _BINS
            below, slope = int(place), gate * value.code * (_SLOPE_RANGE / CODE_RANGE)
            count = _append(inputs, count, row, slope, int64(SLOPE))
            count = _append(inputs, count, row + below + 1, gate * (below + 1 - place), int64(BIN))
            count = _append(inputs, count, row + below + 2, gate * (place - below), int64(BIN))
        elif value.kind == KNOWN_CATEGORY:
            count = _append(inputs, count, int64(value.slot), gate, int64(CONSTANT))
    return count


@inline
def _add_new_categories(
    event: StructArray, weights: NetworkWeights, inputs: StructArray, count: int
) -> int:
    """Start afresh the rows of the categories that have just got a slot, and list them."""
    for at in range(len(event)):
        if event[at].kind == UNKNOWN_CATEGORY and event[at].slot >= 0:
            count = _append(inputs, count, int64(event[at].slot), 1.0, int64(CONSTANT))
            _initialise_row(weights, inputs[count - 1])
    return count


@routine
def _forward(weights: NetworkWeights, buffers: NetworkBuffers, count: int, classes: int) -> None:
    """Fill `sums`, and `scores` with each model's log-odds against its favourite class."""
    inputs, sums, scores, output = buffers.inputs, buffers.sums, buffers.scores, weights.output
    # This keeps the sums at one size for any number of fields; a number gives three inputs.
    shrink = np.float32(math.sqrt(3.0 / (count + 2)))
    hidden = filled(np.float32(0), HIDDEN)
    for at in range(count):
        row = load(weights.rows, (inputs[at].row, 0), HIDDEN)
        hidden = multiply_add(row, inputs[at].amount, hidden)
    store(sums, (0,), maximum(hidden * shrink, 0))
    for start in range(HIDDEN, HIDDEN + 2 * classes, _CHUNK):
        direct = filled(np.float32(0), _CHUNK)
        for at in range(count):
            row = load(weights.rows, (inputs[at].row, start), _CHUNK)
            direct = multiply_add(row, inputs[at].amount, direct)
        store(sums, (start,), direct * shrink)
    for label in range(classes):
        scores[0, label] = output[label, HIDDEN] + _dot(output[label], sums, buffers.gradients[0])
        scores[1, label], scores[2, label] = sums[HIDDEN + 2 * label], sums[HIDDEN + 2 * label + 1]
    for model in range(3):
        best = np.float32(-1e30)
        for label in range(classes):
            if output[label, HIDDEN + 1] > 0:
                best = max(best, scores[model, label])
        for label in range(classes):
            known = output[label, HIDDEN + 1] > 0
            scores[model, label] = scores[model, label] - best if known else -1e30


@routine
def _dot(left: Singles, right: Singles, scratch: Singles) -> np.float32:
    """Give the dot product over the hidden units."""
    partial = filled(np.float32(0), _CHUNK)
    for at in range(0, HIDDEN, _CHUNK):
        partial = multiply_add(load(left, (at,), _CHUNK), load(right, (at,), _CHUNK), partial)
    store(scratch, (0,), partial)
    total = np.float32(0)
    for at in range(_CHUNK):
        total += scratch[at]
    return total


@inline
def _softmax_errors(scores: Singles, classes: int, truth: int, weight: np.float32) -> float:
    """Turn the scores into weighted errors of probability; return the true class's shortfall."""
    for model in range(3):
        total = np.float32(1e-30)
        for label in range(classes):
            log = scores[model, label]
            scores[model, label] = math.exp(log) if log > -12 else 0.0
            total += scores[model, label]
        for label in range(classes):
            error = scores[model, label] / total - np.float32(label == truth)
            scores[model, label] = weight * error
    return float((-scores[0, truth] - scores[1, truth] - scores[2, truth]) / weight)


@inline
def _backpropagate(weights: NetworkWeights, buffers: NetworkBuffers, classes: int) -> None:
    """Fill `gradients`, and update the output layer."""
    errors, gradients, output = buffers.scores, buffers.gradients, weights.output
    for at in range(HIDDEN, gradients.shape[1]):
        gradients[0, at] = gradients[1, at] = 0.0
    hidden, gradient = load(buffers.sums, (0,), HIDDEN), filled(np.float32(0), HIDDEN)
    activity = (_dot(buffers.sums, buffers.sums, gradients[0]) + np.float32(1)) / np.float32(HIDDEN)
    for label in range(classes):
        gradients[0, HIDDEN + 2 * label] = gradients[1, HIDDEN + 2 * label] = errors[1, label]
        gradients[0, HIDDEN + 2 * label + 1] = errors[2, label]
        error = errors[0, label]
        if error != 0:
            squares = _DECAY * output[label, HIDDEN + 1] + error * error * activity
            output[label, HIDDEN + 1] = max(squares, np.float32(1e-9))
            move = -_OUTPUT_RATE * error / math.sqrt(squares + np.float32(1))
            outgoing = load(output, (label, 0), HIDDEN)
            gradient = multiply_add(outgoing, error, gradient)
            store(output, (label, 0), multiply_add(hidden, move, outgoing))
            output[label, HIDDEN] += move
    store(gradients, (0, 0), where(hidden > 0, gradient, 0))


@inline
def _update_rows(
    weights: NetworkWeights, buffers: NetworkBuffers, count: int, classes: int
) -> None:
    """Take an AdaGrad step in each row that the event picked."""
    rows, squares, gradients = weights.rows, weights.squared_gradients, buffers.gradients
    tiny = np.float32(1e-12)  # It keeps the accumulator of a row in use above zero.
    hidden_size = _dot(gradients[0], gradients[0], buffers.sums) / np.float32(HIDDEN) + tiny
    direct_size = tiny
    for at in range(HIDDEN, HIDDEN + 2 * classes):
        direct_size += np.float32(0.5) * gradients[0, at] * gradients[0, at]
    hidden = load(gradients, (0, 0), HIDDEN)
    for at in range(count):
        picked = buffers.inputs[at]
        row, amount = np.uint64(picked.row), picked.amount
        if squares[row, 0] == 0:
            _initialise_row(weights, picked)
        square = amount * amount + tiny
        squares[row, 0] = _DECAY * squares[row, 0] + hidden_size * square
        squares[row, 1] = _DECAY * squares[row, 1] + direct_size * square
        move = -_HIDDEN_RATE * amount / math.sqrt(squares[row, 0] + _HIDDEN_DAMPING)
        store(rows, (row, 0), multiply_add(hidden, move, load(rows, (row, 0), HIDDEN)))
        move = -_DIRECT_RATE * amount / math.sqrt(squares[row, 1] + np.float32(1))
        for start in range(HIDDEN, HIDDEN + 2 * classes, _CHUNK):
            direct = load(gradients, (int64(picked.kind == BIN), start), _CHUNK)
            store(rows, (row, start), multiply_add(direct, move, load(rows, (row, start), _CHUNK)))


@routine
def _initialise_row(weights: NetworkWeights, picked: Struct) -> None:
    """Hidden units must start unlike each other, so they get noise: a hash of their place."""
    kind, row = picked.kind, picked.row
    spread = 0.0 if kind == BIN else _SLOPE_SPREAD if kind == SLOPE else _CONSTANT_SPREAD
    weights.squared_gradients[row, 0] = weights.squared_gradients[row, 1] = 1e-12
    for at in range(weights.rows.shape[1]):
        noise = (mix(np.uint64(row * HIDDEN + at + 1)) >> np.uint64(40)) / (1 << 24) - 0.5
        weights.rows[row, at] = spread * noise if at < HIDDEN else 0.0
