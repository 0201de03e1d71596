"""Approximate distances to a block of examples or boxes at once, and their error bounds.

An approximate distance has no root taken. Whatever is within `d` of the event is approximately
within `approx_bound(d)`, and that is all that the search relies on.
"""

import math

import numpy as np

from streamclf.jit import Struct, inline
from streamclf.jit.simd import (
    Lanes,
    decoding,
    encoding,
    filled,
    floor,
    load,
    maximum,
    minimum,
    multiply_add,
    root,
    where,
)
from streamclf.models.knn.query import (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    MANHATTAN,
    MATCH,
    MINKOWSKI,
    NUMBER,
    ROUNDING,
    SPARSE_NUMBER,
    KnnSearch,
)
from streamclf.models.knn.window import BLOCK, Float32s

_POWER_ERROR = 0.01  # The share that `_power` can add to a distance.
_DOUBLING = float(1 << 23)  # What a doubling adds to the bits of a float32.
_LOG_BEND, _EXP_BEND = 0.346, -0.344  # The parabolas that best fit log2 and exp2 over one doubling.
_MIN_SQUARE, _MAX_SQUARE = 1e-30, 1e37  # Sums of squares outside these may have lost digits.
_UNDERFLOW = 1e-33  # The most that underflow can change an approximation by.
_EXTRA_ROUNDINGS = 8  # A sum rounds once for each term, and fewer than so many more times.


@inline
def distances_to_examples(search: KnnSearch, blocks: Float32s, block: int) -> Lanes:
    """Approximate the distance to each example of a block."""
    query = search.query[0]
    # Constant arguments give the commonest cases an inner loop with no branch in it.
    if query.metric == COSINE:
        if query.dense:
            return _cosine(search, True, blocks, block)
        return _cosine(search, False, blocks, block)
    if query.dense and query.metric == EUCLIDEAN:
        return _sum(search, EUCLIDEAN, True, blocks, block)
    if query.dense and query.metric == MANHATTAN:
        return _sum(search, MANHATTAN, True, blocks, block)
    return _sum(search, query.metric, False, blocks, block)


@inline
def _sum(search: KnnSearch, metric: int, dense: bool, blocks: Float32s, block: int) -> Lanes:
    """Combine the terms' differences under any metric but the cosine."""
    query = search.query[0]
    total = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        values = load(blocks, (block, term.column, 0), BLOCK)
        if dense:  # This way round, the load is part of the subtraction.
            gap = (term.approx_value - values) * term.approx_scale
        else:
            gap = _gap(term, values, search.text_gaps, block)
        total = _combine(metric, query.p, total, gap)
    return total


@inline
def distances_to_boxes(search: KnnSearch, lows: Float32s, highs: Float32s, block: int) -> Lanes:
    """Approximate the distance to the nearest point of each box. Not for text, nor the cosine."""
    query = search.query[0]
    total = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        low = maximum(load(lows, (block, term.column, 0), BLOCK), term.approx_value)
        values = minimum(load(highs, (block, term.column, 0), BLOCK), low)
        total = _combine(query.metric, query.p, total, _gap(term, values, search.text_gaps, 0))
    return total


@inline
def _scaled(term: Struct, values: Lanes) -> Lanes:
    return (values - term.approx_value) * term.approx_scale


@inline
def _gap(term: Struct, values: Lanes, text_gaps: Float32s, block: int) -> Lanes:
    """Give one term's scaled difference from each of `values`."""
    if term.kind == NUMBER:
        return _scaled(term, values)
    if term.kind == SPARSE_NUMBER:
        return where(values == values, _scaled(term, values), term.missing)
    if term.kind == MATCH:
        return where(values == term.approx_value, 0.0, filled(term.approx_scale, BLOCK))
    return load(text_gaps, (block * BLOCK,), BLOCK) * term.approx_scale


@inline
def _combine(metric: int, p: float, total: Lanes, gap: Lanes) -> Lanes:
    """Add one term's differences to the running distances."""
    if metric == EUCLIDEAN:
        return multiply_add(gap, gap, total)
    if metric == CHEBYSHEV:
        return maximum(total, abs(gap))
    if metric == MINKOWSKI:
        return total + _power(abs(gap), p)
    return total + abs(gap)


@inline
def _power(base: Lanes, p: float) -> Lanes:
    """Raise to the power `p`, to within `_POWER_ERROR` once the root is taken."""
    if p == 3:
        return base * base * base
    if p == 4:
        return (base * base) * (base * base)
    # A float's bits are its logarithm with straight lines for arcs; a parabola mends each arc.
    log = multiply_add(encoding(base), 1 / _DOUBLING, -127.0)
    log = minimum(maximum(_bend(log, _LOG_BEND) * p, -126.0), 127.0)
    return decoding(multiply_add(_bend(log, _EXP_BEND), _DOUBLING, 127 * _DOUBLING))


@inline
def _bend(log: Lanes, height: float) -> Lanes:
    """Add a parabola of this `height` between each two whole numbers."""
    part = log - floor(log)
    return multiply_add(part, multiply_add(part, -height, height), log)


@inline
def _cosine(search: KnnSearch, dense: bool, blocks: Float32s, block: int) -> Lanes:
    """Bound one less the cosine from below; by zero, where a length is beyond single precision."""
    query = search.query[0]
    dot = length = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        values = load(blocks, (block, term.column, 0), BLOCK)
        gap = _scaled(term, values) if dense else _gap(term, values, search.text_gaps, block)
        if not dense and term.kind >= MATCH:
            dot = multiply_add(term.scale - gap, term.approx_along, dot)
            length = length + term.scale**2
        else:
            dot = multiply_add(gap, term.approx_along, dot)
            length = multiply_add(gap, gap, length)
    least = maximum(1.0 - (dot + 2 * query.slack) / root(length), 0.0)
    return where(length > _MIN_SQUARE, where(length < _MAX_SQUARE, least, 0.0), 0.0)


@inline
def _widened(query: Struct, distance: float, slack: float) -> float:
    """Add to a distance the most that rounding can."""
    error = (query.terms + _EXTRA_ROUNDINGS) * ROUNDING
    if query.metric == COSINE:
        return float(distance + 2 * error)
    if query.metric == MINKOWSKI:
        error += _POWER_ERROR
    return float((distance + slack) * (1.0 + error))


@inline
def approx_bound(query: Struct, distance: float) -> float:
    """Give the greatest approximation that an example within `distance` can have."""
    approx = _widened(query, distance, query.slack)
    if query.metric == EUCLIDEAN:
        approx *= approx
    elif query.metric == MINKOWSKI:
        approx **= query.p
    return approx + _UNDERFLOW if approx < _MAX_SQUARE else np.inf


@inline
def likely_distance(query: Struct, approx: float) -> float:
    """Give a distance that an example with this approximation is unlikely to exceed."""
    if query.metric == EUCLIDEAN:
        approx = math.sqrt(approx)
    elif query.metric == MINKOWSKI:
        approx **= 1.0 / query.p
    return _widened(query, approx, query.slack / 4)
