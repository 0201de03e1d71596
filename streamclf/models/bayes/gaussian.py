"""Gaussian naive Bayes: one normal density for each column and class, a pack at a time.

So that nothing depends on units, a class's *precision* here is relative: the variance of the
column over all classes, divided by the variance of the class.
"""

import math

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.simd import (
    Lanes,
    bits,
    filled,
    maximum,
    minimum,
    product,
    root,
    store,
    total,
    where,
)
from streamclf.models.bayes.likelihoods import LARGE, LOG, SMALL, SQUARE, fold_into_log
from streamclf.models.moments import (
    MOMENTS,
    PER_LANE,
    get,
    put_present,
    reject_outliers,
    restart_after_outlier,
    welford_update,
)

POOLED_MOMENTS = struct_dtype(
    **MOMENTS,  # over all classes
    half_precision=PER_LANE,  # 0.5 / variance, or zero for a constant; derived
)
CLASS_MOMENTS = struct_dtype(
    count=PER_LANE,  # of one class's values, faded; a heavy one counts for its weight
    mean=PER_LANE,
    m2=PER_LANE,  # `count` times the mean squared difference from the mean
    shortfall=PER_LANE,  # `count` less the sum of the weights: a light value still counts as one
)

_PACKS_PER_PRODUCT = 16  # A product of so many precisions cannot overflow.
_SINGLE_COUNT = 1.25  # A count below this, faded or not, is a single value.
_FALLBACK_PRECISION = 4.0  # A class with no variance takes half the column's standard deviation.
_MODERATE = 1e50  # The heights of four lanes can be multiplied if each is within this factor of 1.
_NOT_HELD = 0.01  # A removal that leaves less than minus this share of m2 is of a foreign value.
_ROUNDING = 1e-12  # One that leaves less than this share has left a constant.


@inline
def score_numbers(
    columns: StructArray,
    class_moments: StructArray,
    packs: StructArray,
    max_precision: float,
    scores: Floats,
    classes: int,
) -> None:
    """Multiply each class's density at each number into `scores`."""
    for begin in range(0, len(packs), _PACKS_PER_PRODUCT):
        for label in range(classes):
            heights, penalties = filled(1.0, 4), filled(0.0, 4)
            for index in range(begin, min(begin + _PACKS_PER_PRODUCT, len(packs))):
                pack = packs[np.uint64(index)]
                moments = class_moments[label, pack.at]
                height, penalty = _density(
                    columns[pack.at], moments, get(pack.values), max_precision
                )
                heights, penalties = heights * height, penalties + penalty
            scores[LOG, label] -= total(penalties)
            if bits(heights > _MODERATE) | bits(heights < 1 / _MODERATE):
                scores[LOG, label] += 2 * math.log(product(root(root(heights))))
            else:
                scores[SQUARE, label] *= product(heights)
            if not SMALL < scores[SQUARE, label] < LARGE:
                fold_into_log(scores, label)


@inline
def _density(
    columns: Struct, moments: Struct, values: Lanes, max_precision: float
) -> tuple[Lanes, Lanes]:
    """Give the densities as `sqrt(height) * exp(-penalty)`, up to a factor common to all classes.

    The density is one where there is no value, or the column has never varied.
    """
    count = get(moments.count)
    precision = abs(count - 1.0) * get(columns.variance) / get(moments.m2)
    usual = where(values == values, precision, 0.0)
    if bits(where(usual < max_precision, usual, 0.0) > 0.0) == 0b1111:
        gaps = values - get(moments.mean)
        return precision, gaps * gaps * get(columns.half_precision) * precision
    # A class that never had this field is taken to be like the column as a whole.
    gaps = values - where(count > 0.0, get(moments.mean), get(columns.mean))
    fallback = where(count > 0.0, filled(_FALLBACK_PRECISION, 4), 1.0)
    # A class that never varies rules out other values, the more surely the more has been seen.
    # Its peak stays low, or the class with the most such columns would win every event.
    narrow = minimum(where(precision < np.inf, precision, 2.0 * get(columns.count)), max_precision)
    half_precision = where(values == values, get(columns.half_precision), 0.0)
    penalty = gaps * gaps * half_precision * where(count > _SINGLE_COUNT, narrow, fallback)
    height = where(precision < max_precision, precision, fallback)
    return where(half_precision > 0.0, height, 1.0), maximum(penalty, 0.0)


@routine
def learn_numbers(
    table: StructArray, class_moments: StructArray, packs: StructArray, step: Struct, keep: float
) -> None:
    """Add each number to its column and to the class, whose past fades to the share `keep`."""
    label = np.uint64(step.label)
    for index in range(len(packs)):
        pack = packs[index]
        columns, moments, values = table[pack.at], class_moments[label, pack.at], get(pack.values)
        emptied = restart_after_outlier(columns, pack)
        for lane in range(4 if emptied else 0):
            for other in range(len(class_moments) if emptied >> lane & 1 else 0):
                stale = class_moments[other, pack.at]
                stale.count[lane] = stale.mean[lane] = stale.m2[lane] = stale.shortfall[lane] = 0.0
        gaps = where(get(moments.count) > 0.0, values - get(moments.mean), 0.0)
        values = reject_outliers(columns, values, gaps)
        welford_update(columns, values)
        _add(moments, values, keep, step.weight)
    for index in range(len(packs)):  # In the loop above, this would wait for two other divisions.
        columns = table[packs[index].at]
        variance = get(columns.variance)
        store(columns.half_precision, (0,), where(variance > 0.0, 0.5 / variance, 0.0))


@routine
def move_numbers(class_moments: StructArray, packs: StructArray, step: Struct, keep: float) -> None:
    """Take each number from a correction's previous class, and give it to its new one."""
    for index in range(len(packs)):
        pack = packs[index]
        values = _remove(
            class_moments[step.previous, pack.at], get(pack.values), step.previous_weight
        )
        _add(class_moments[step.label, pack.at], values, keep, step.weight)


@inline
def _add(moments: Struct, values: Lanes, keep: float, weight: float) -> None:
    """Take a weighted Welford step (West 1979), after fading the past to the share `keep`."""
    before, m2 = get(moments.count) * keep, get(moments.m2) * keep
    count, gaps = before + max(weight, 1.0), values - get(moments.mean)
    if weight >= 1.0 and not bits(get(moments.shortfall) > 0.0):
        mean = get(moments.mean) + gaps * weight / count
        m2 = m2 + gaps * weight * (values - mean)
    else:
        mass = maximum(before - get(moments.shortfall) * keep, 0.0)
        mean = get(moments.mean) + gaps * weight / (mass + weight)
        m2 = m2 * mass / maximum(before, 1e-300) + gaps * weight * (values - mean)
        m2 = m2 * count / (mass + weight)
        put_present(moments.shortfall, values, count - (mass + weight))
    put_present(moments.m2, values, m2)
    put_present(moments.mean, values, mean)
    put_present(moments.count, values, count)


@inline
def _remove(moments: Struct, values: Lanes, weight: float) -> Lanes:
    """Undo `_add`. Returns the values that the class held: no outliers, nor faded ones."""
    count, before = get(moments.count) - max(weight, 1.0), get(moments.m2)
    held = get(moments.count) - get(moments.shortfall)
    mass, gaps = held - weight, values - get(moments.mean)
    several = where(mass > _ROUNDING * held, count, 0.0) > _SINGLE_COUNT - 1.0
    mean = get(moments.mean) - gaps * weight / mass
    m2 = before * (held / get(moments.count)) - gaps * weight * (values - mean)
    m2 = where(several, m2 * (count / mass), 0.0)
    values = where(m2 < -_NOT_HELD * before, np.nan, values)
    rounding = where(count > _SINGLE_COUNT, _ROUNDING * before, np.inf)
    put_present(moments.m2, values, where(m2 > rounding, m2, 0.0))
    put_present(moments.mean, values, where(several, mean, 0.0))
    put_present(moments.count, values, where(several, count, 0.0))
    put_present(moments.shortfall, values, where(several, maximum(count - mass, 0.0), 0.0))
    return values


def derive_precisions(table: StructArray) -> None:
    """Fill in `half_precision` as `learn_numbers` would have, in a restored table."""
    np.divide(0.5, table["variance"], out=table["half_precision"], where=table["variance"] > 0)
