"""The labelled examples that the trees are fitted to: all the latest, and a sample of older ones.

Examples are only appended, until the room is used up. Thinning then drops older ones, first from
the larger classes, so the sample of a stream with a rare class reaches far back, and that of a
balanced stream is a sliding window.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import copied
from streamclf.jit.hashing import GOLDEN_RATIO, mix
from streamclf.limits import FIELDS
from streamclf.models.base import PREDICT, STEP, VALUE, Steps
from streamclf.models.erased import Erased
from streamclf.persist.state import State

KEPT_EXAMPLES, KEPT_VALUES = 1 << 15, 3 << 19
"""Thinning leaves no more than these. There is room for half as much again."""

SAMPLED_EXAMPLE = struct_dtype(
    key=np.uint64,  # the hash of its id
    serial=np.int64,  # how many examples were added before it
    stands_for=np.float32,  # one over its chance of having been kept
    lot=np.float32,  # uniform from 0 to 1; it is kept while that is below its chance
    size=np.int32,  # how many values it has
    weight=np.float32,
    fitted_weight=np.float32,  # its weight and label when the latest fit began
    fitted_label=np.int16,
    label=np.int16,
)
SAMPLE_EXTENT = struct_dtype(
    examples=np.int64,  # how many are held
    values=np.int64,
    added=np.int64,  # how many examples there have ever been
    full=np.bool_,  # whether it must be thinned before the next
)

_LATEST_SHARE = 4  # The latest examples, which are never thinned, fill one in so many places.
_MOST_STOOD_FOR = 64  # No class is thinned further, so that the oldest examples go in the end.
_EXAMPLE_ROOM, _VALUE_ROOM = 3 * KEPT_EXAMPLES // 2, 3 * KEPT_VALUES // 2


class TrainingSample(NamedTuple):
    """Examples from the oldest on. Each one's values follow those of the one before."""

    examples: StructArray  # of SAMPLED_EXAMPLE
    columns: NDArray[np.int16]  # [value]: its column, or the complement of that for a category
    values: Floats  # [value]
    extent: StructArray  # [1] of SAMPLE_EXTENT


def new_sample() -> TrainingSample:
    """Make an empty sample. Its pages take no memory until they are used."""
    values = _VALUE_ROOM + 2 * FIELDS  # The example that fills the room may overrun it.
    return TrainingSample(
        np.zeros(_EXAMPLE_ROOM, SAMPLED_EXAMPLE),
        np.zeros(values, np.int16),
        np.zeros(values),
        np.zeros(1, SAMPLE_EXTENT),
    )


def held(sample: TrainingSample) -> TrainingSample:
    """Give views of the parts that are in use."""
    examples, values, *_ = sample.extent.item()
    arrays = sample.examples[:examples], sample.columns[:values], sample.values[:values]
    return TrainingSample(*arrays, sample.extent)


def copy_before(sample: TrainingSample, serial: int) -> TrainingSample:
    """Copy the examples that are older than a serial number."""
    examples = held(sample).examples
    examples = copied(examples[: np.searchsorted(examples["serial"], serial)])
    values = int(examples["size"].sum())
    extent = np.array([(len(examples), values, serial, False)], SAMPLE_EXTENT)
    columns = sample.columns[:values].copy()
    return TrainingSample(examples, columns, sample.values[:values].copy(), extent)


def latest_steps(sample: TrainingSample, serial: int) -> Steps:
    """Give the examples from a serial number on, as steps to predict that have their labels."""
    examples, columns, numbers, _ = held(sample)
    examples = examples[np.searchsorted(examples["serial"], serial) :]
    head, ends = np.zeros(len(examples), STEP), examples["size"].cumsum()
    head["first"], head["last"], head["action"] = ends - examples["size"], ends, PREDICT
    head["label"], head["weight"] = examples["label"], examples["weight"]
    values = np.zeros(examples["size"].sum(), VALUE)
    first = len(numbers) - len(values)
    columns, values["value"] = columns[first:], numbers[first:]
    values["column"], values["categorical"] = np.maximum(columns, ~columns), columns < 0
    return Steps(head, values, np.zeros(0, np.uint32))


def thin(sample: TrainingSample) -> None:
    """Drop examples, until no more are left than are to be kept."""
    examples, _, values, _ = held(sample)
    room = min(KEPT_EXAMPLES, KEPT_VALUES * len(examples) // max(len(values), 1))
    if len(examples) > room:
        older = examples[: len(examples) - room // _LATEST_SHARE]
        labels = older["label"].astype(np.int64)
        populations = np.bincount(labels, older["stands_for"]).astype(np.float64)
        quota = _quota(populations[populations > 0], room - room // _LATEST_SHARE)
        older["stands_for"] = np.maximum(older["stands_for"], (populations / quota)[labels])
    drawn = examples["lot"] * examples["stands_for"] < 1
    newer = np.cumsum(drawn[::-1])[::-1]
    newer_values = np.cumsum((examples["size"] * drawn)[::-1])[::-1]
    _compact(sample, drawn & (newer <= KEPT_EXAMPLES) & (newer_values <= KEPT_VALUES))


def _quota(populations: Floats, room: int) -> float:
    """Give how many examples any one class may keep.

    That is what would fill the room. It is more if every class has more, since to thin them all
    would only trade newer examples for older ones.
    """
    rising = np.sort(populations)
    left_by_smaller = room - (np.cumsum(rising) - rising)
    filling = (left_by_smaller / np.arange(len(rising), 0, -1)).max()
    return float(max(filling, rising[0], rising[-1] / _MOST_STOOD_FOR))


def forget_in_sample(sample: TrainingSample, columns: Ints, classes: Ints) -> None:
    """Drop the values of these columns, and the examples of these classes."""
    examples, held_columns, values, extent = held(sample)
    stays = ~np.isin(held_columns, np.concatenate([columns, ~columns]))
    if not stays.all():
        owners = np.repeat(np.arange(len(examples)), examples["size"])
        examples["size"] = np.bincount(owners[stays], minlength=len(examples))
        extent["values"] = count = np.count_nonzero(stays)
        held_columns[:count], values[:count] = held_columns[stays], values[stays]
    relabelled = np.isin(examples["fitted_label"], classes)
    examples["fitted_label"][relabelled] = examples["label"][relabelled]
    if (gone := np.isin(examples["label"], classes)).any():
        _compact(sample, ~gone)


def erase_in_sample(sample: TrainingSample, erased: Erased) -> int:
    """Drop the erased examples, and say how many there were."""
    examples, columns, values, _ = held(sample)
    owners = np.repeat(np.arange(len(examples)), examples["size"])
    named = sorted({column for condition in erased.conditions for column, _ in condition})
    table = np.full((len(examples), len(named)), np.nan)
    for place, column in enumerate(named):
        present = (columns == column) | (columns == ~column)
        table[owners[present], place] = values[present]
    gone = erased.among(examples["key"], table, named)
    if gone.any():
        _compact(sample, ~gone)
    return int(gone.sum())


def sample_state(sample: TrainingSample) -> State:
    return State(arrays=held(sample)._asdict())


def restore_sample(sample: TrainingSample, state: State, columns: int, classes: int) -> None:
    state.require("training sample", 1)
    state.load_into("extent", sample.extent)
    count, values, *_ = sample.extent.item()
    for name, array in held(sample)._asdict().items():
        state.load_into(name, array)
    examples, held_columns, _, _ = held(sample)
    labels = np.concatenate([examples["label"], examples["fitted_label"]])
    if (
        not (0 <= count < _EXAMPLE_ROOM and 0 <= values < _VALUE_ROOM)
        or (examples["size"] < 0).any()
        or examples["size"].sum() != values
        or ((held_columns >= columns) | (~held_columns >= columns)).any()
        or ((labels < 0) | (labels >= classes)).any()
    ):
        raise ValueError("the trees' sample points out of range")


@inline
def add_example(sample: TrainingSample, step: Struct, event: StructArray) -> None:
    """Append a labelled step. The sample must not be full."""
    extent = sample.extent[0]
    example = sample.examples[extent.examples]
    example.key, example.serial, example.size = step.key, extent.added, len(event)
    example.label = example.fitted_label = step.label
    example.weight = example.fitted_weight = step.weight
    example.stands_for = 1.0
    example.lot = (mix(np.uint64(extent.added) + GOLDEN_RATIO) >> np.uint64(40)) / (1 << 24)
    for at in range(len(event)):
        value = event[at]
        sample.columns[extent.values + at] = ~value.column if value.categorical else value.column
        sample.values[extent.values + at] = value.value
    extent.examples += 1
    extent.values += len(event)
    extent.added += 1
    extent.full = extent.examples >= _EXAMPLE_ROOM or extent.values >= _VALUE_ROOM


@inline
def amend_example(sample: TrainingSample, step: Struct) -> int:
    """Apply a correction. Return its example's serial number, or -1 if that is no longer here."""
    for at in range(sample.extent[0].examples - 1, -1, -1):
        example = sample.examples[at]
        if example.key == step.key:
            # It stands for no others now: those that were dropped come back if they are corrected.
            example.label, example.weight, example.stands_for = step.label, step.weight, 1.0
            return int64(example.serial)
    return -1


@kernel
def _compact(sample: TrainingSample, stays: NDArray[np.bool_]) -> None:
    """Move the examples that stay to the front."""
    extent, source = sample.extent[0], np.uint64(0)
    extent.examples, extent.values, extent.full = 0, 0, False
    for at in range(len(stays)):
        size, target = np.uint64(sample.examples[at].size), np.uint64(extent.values)
        if stays[at]:
            sample.examples[extent.examples] = sample.examples[at]
            for offset in range(size):
                sample.columns[target + offset] = sample.columns[source + offset]
                sample.values[target + offset] = sample.values[source + offset]
            extent.examples += 1
            extent.values += sample.examples[at].size
        source += size
