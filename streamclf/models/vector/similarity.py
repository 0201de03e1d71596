"""The kernels that score and learn the vectors of one space.

A vector's *code* is its direction from the centre of the examples, with every dimension on one
scale, in whole numbers. So a product of codes is exact, and proportional to a cosine.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, inline, kernel, routine, simd, struct_dtype
from streamclf.models.opinions import replayed, softmax_errors

Code = NDArray[np.int8]
Singles = NDArray[np.float32]

LANES = 32
"""Codes and weights are padded with zeros to a multiple of this."""

VECTOR_EXAMPLE = struct_dtype(
    key=np.uint64,  # the hash of its id
    number=np.int64,  # how many examples came before it
    weight=np.float64,  # zero for a place that is empty
    label=np.int64,
)

_CODE_SPREAD = 24.0  # The root mean square of a code. Its largest number is five times that.
_BANDWIDTH = 0.05  # A neighbour's vote falls by a factor e with each such step in its cosine.
_REACH = 14.0  # So many steps behind the nearest, it has no vote.
_SIZE_DISCOUNT = 0.75  # A class's votes are divided by this power of its examples.
_SHARPNESS = 12.0  # The linear model's scores are cosines, in units of so many nats.
_RATE, _REPLAYS = 0.1, 6
_NEGLIGIBLE_ERROR = 0.003
_HEAVIEST = 3.0  # A greater weight would only overshoot.


class SpaceArrays(NamedTuple):
    """What kernels see of a `VectorSpace`."""

    centre: Floats  # [dimension]
    scale: Floats  # [dimension]
    examples: StructArray  # [place] of VECTOR_EXAMPLE
    codes: Code  # [place, padded dimension]
    duals: Singles  # [place, class]: how much of the example's code is in `corrections`
    mass: Floats  # [class]: the weight of its examples
    sums: Singles  # [class, padded dimension]: of its examples' codes
    corrections: Singles  # [class, padded dimension]: what gradient descent adds to the prototype
    lengths: Floats  # [class]: of `sums`, which divided by this is the prototype
    # Scratch for the vector in hand.
    unit: Singles  # [padded dimension]: a code, scaled to about unit length
    cosines: Floats  # [place]
    nats: Floats  # [class]


@kernel
def encode_vector(space: SpaceArrays, numbers: Singles, code: Code) -> None:
    """Write a vector's code. A missing number is at the centre."""
    squares = 1e-300
    for j in range(len(numbers)):
        gap = (numbers[j] - space.centre[j]) * space.scale[j]
        squares += 0.0 if math.isnan(gap) else gap * gap
    factor = _CODE_SPREAD * math.sqrt(len(numbers) / squares)
    for j in range(len(numbers)):
        gap = (numbers[j] - space.centre[j]) * space.scale[j] * factor
        code[j] = 0 if math.isnan(gap) else math.floor(min(max(gap, -127.0), 127.0) + 0.5)


@inline
def _code_length(space: SpaceArrays) -> float:
    return _CODE_SPREAD * math.sqrt(len(space.centre))


@routine
def _take_up(space: SpaceArrays, code: Code) -> None:
    factor = np.float32(1.0 / _code_length(space))
    for j in range(np.uint64(len(code))):
        space.unit[j] = code[j] * factor


@routine
def _dot(left: Singles, right: Singles) -> float:
    sums = simd.filled(np.float32(0.0), LANES)
    for j in range(0, len(left), LANES):
        sums = sums + simd.load(left, (j,), LANES) * simd.load(right, (j,), LANES)
    return float(simd.total(sums))


@routine
def _add(target: Singles, factor: float, unit: Singles) -> None:
    single = np.float32(factor)
    for j in range(np.uint64(len(unit))):
        target[j] += single * unit[j]


@routine
def _score_linear(space: SpaceArrays, classes: int) -> None:
    for c in range(classes):
        prototype = _dot(space.sums[c], space.unit) / max(space.lengths[c], 1e-6)
        space.nats[c] = _SHARPNESS * (prototype + _dot(space.corrections[c], space.unit))


@kernel
def score_vector(
    space: SpaceArrays, code: Code, places: int, linear: Floats, votes: Floats
) -> None:
    """Add each class's scores, in nats, to `linear` and `votes`, and fill `space.cosines`.

    The neighbours' score is a kernel density estimate (Parzen 1962).
    """
    classes, nearest, factor = len(linear), -1.0, 1.0 / _code_length(space) ** 2
    _take_up(space, code)
    _score_linear(space, classes)
    for c in range(classes):
        linear[c] += space.nats[c]
        space.nats[c] = 0.0
    for place in range(places):
        other, product = space.codes[place], np.int32(0)
        for j in range(np.uint64(len(code))):
            product = np.int32(product + np.int32(code[j]) * np.int32(other[j]))
        space.cosines[place] = product * factor if space.examples[place].weight else -math.inf
        nearest = max(nearest, space.cosines[place])
    for place in range(places):
        behind, example = (nearest - space.cosines[place]) / _BANDWIDTH, space.examples[place]
        if behind < _REACH and example.label < classes:
            space.nats[example.label] += example.weight * math.exp(-behind)
    for c in range(classes):
        density = space.nats[c] / max(space.mass[c], 1.0) ** _SIZE_DISCOUNT
        votes[c] += math.log(density + math.exp(-_REACH))


@kernel
def count_example(space: SpaceArrays, place: int, sign: float) -> None:
    """Add an example's whole part in the model, or with a `sign` of -1 take it out again."""
    example = space.examples[place]
    label = example.label
    _take_up(space, space.codes[place])
    _add(space.sums[label], sign * example.weight, space.unit)
    space.mass[label] += sign * example.weight
    if space.mass[label] < 1e-9:  # Rounding must not leave a prototype of a class that is gone.
        space.mass[label] = 0.0
        for j in range(len(space.unit)):
            space.sums[label, j] = 0
    space.lengths[label] = math.sqrt(_dot(space.sums[label], space.sums[label]))
    for c in range(space.duals.shape[1]):
        if space.duals[place, c]:
            _add(space.corrections[c], sign * space.duals[place, c], space.unit)


@kernel
def replay(space: SpaceArrays, number: int, places: int, classes: int) -> None:
    """Take steps down the log loss of some examples, which depend on the `number` learned."""
    for turn in range(_REPLAYS):
        place = replayed(number, turn, places)
        example = space.examples[place]
        if not example.weight:
            continue
        _take_up(space, space.codes[place])
        _score_linear(space, classes)
        softmax_errors(space.nats, space.mass, classes, example.label)
        for c in range(classes):
            if abs(space.nats[c]) > _NEGLIGIBLE_ERROR:
                change = _RATE * min(example.weight, _HEAVIEST) * space.nats[c]
                space.duals[place, c] += change
                _add(space.corrections[c], change, space.unit)


@kernel
def recode(space: SpaceArrays, vectors: Singles) -> None:
    """Write the code of each of the examples' `vectors`."""
    for place in range(len(vectors)):
        encode_vector(space, vectors[place], space.codes[place])


@kernel
def count_examples(space: SpaceArrays, places: int) -> None:
    for place in range(places):
        count_example(space, place, 1.0)
