"""Rough distances to a block of examples or boxes at once, and how far they can be trusted.

A rough distance has no root taken. Whatever is within `d` of the event is roughly within
`ceiling(d)`, and that is all that the search relies on.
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
    PATCHY,
    Search,
)
from streamclf.models.knn.window import BLOCK, Singles

_EPSILON = 2.4e-7
_POWER_ERROR = 0.01  # What `_power` can add to a distance.
_ONE = float(1 << 23)  # A doubling, in the bits of a float32.


@inline
def to_examples(search: Search, blocks: Singles, block: int) -> Lanes:
    query = search.query[0]
    # Constant arguments give the commonest cases an inner loop with no branch in it.
    if query.metric == COSINE:
        if query.plain:
            return _cosine(search, True, blocks, block)
        return _cosine(search, False, blocks, block)
    if query.plain and query.metric == EUCLIDEAN:
        return _sum(search, EUCLIDEAN, True, blocks, block)
    if query.plain and query.metric == MANHATTAN:
        return _sum(search, MANHATTAN, True, blocks, block)
    return _sum(search, query.metric, False, blocks, block)


@inline
def _sum(search: Search, metric: int, plain: bool, blocks: Singles, block: int) -> Lanes:
    query = search.query[0]
    total = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        values = load(blocks, (block, term.column, 0), BLOCK)
        if plain:  # This way round, the load is part of the subtraction.
            gap = (term.rough_value - values) * term.rough_scale
        else:
            gap = _gap(term, values, search.text_gaps, block)
        total = _combine(metric, query.p, total, gap)
    return total


@inline
def to_boxes(search: Search, lows: Singles, highs: Singles, block: int) -> Lanes:
    """To the nearest point of each box. Not for text, nor for the cosine metric."""
    query = search.query[0]
    total = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        low = maximum(load(lows, (block, term.column, 0), BLOCK), term.rough_value)
        values = minimum(load(highs, (block, term.column, 0), BLOCK), low)
        total = _combine(query.metric, query.p, total, _gap(term, values, search.text_gaps, 0))
    return total


@inline
def _scaled(term: Struct, values: Lanes) -> Lanes:
    return (values - term.rough_value) * term.rough_scale


@inline
def _gap(term: Struct, values: Lanes, text_gaps: Singles, block: int) -> Lanes:
    if term.kind == NUMBER:
        return _scaled(term, values)
    if term.kind == PATCHY:
        return where(values == values, _scaled(term, values), term.missing)
    if term.kind == MATCH:
        return where(values == term.rough_value, 0.0, filled(term.rough_scale, BLOCK))
    return load(text_gaps, (block * BLOCK,), BLOCK) * term.rough_scale


@inline
def _combine(metric: int, p: float, total: Lanes, gap: Lanes) -> Lanes:
    if metric == EUCLIDEAN:
        return multiply_add(gap, gap, total)
    if metric == CHEBYSHEV:
        return maximum(total, abs(gap))
    if metric == MINKOWSKI:
        return total + _power(abs(gap), p)
    return total + abs(gap)


@inline
def _power(base: Lanes, p: float) -> Lanes:
    if p == 3:
        return base * base * base
    if p == 4:
        return (base * base) * (base * base)
    # A float's bits are its logarithm with straight lines for arcs; a parabola mends each arc.
    log = multiply_add(encoding(base), 1 / _ONE, -127.0)
    log = minimum(maximum(_bend(log, 0.346) * p, -126.0), 127.0)
    return decoding(multiply_add(_bend(log, -0.344), _ONE, 127 * _ONE))


@inline
def _bend(log: Lanes, height: float) -> Lanes:
    part = log - floor(log)
    return multiply_add(part, multiply_add(part, -height, height), log)


@inline
def _cosine(search: Search, plain: bool, blocks: Singles, block: int) -> Lanes:
    query = search.query[0]
    dot = length = filled(np.float32(0), BLOCK)
    for at in range(query.terms):
        term = search.terms[at]
        values = load(blocks, (block, term.column, 0), BLOCK)
        gap = _scaled(term, values) if plain else _gap(term, values, search.text_gaps, block)
        if not plain and term.kind >= MATCH:
            dot = multiply_add(term.scale - gap, term.rough_along, dot)
            length = length + term.scale**2
        else:
            dot = multiply_add(gap, term.rough_along, dot)
            length = multiply_add(gap, gap, length)
    least = maximum(1.0 - (dot + 2 * query.slack) / root(length), 0.0)
    return where(length > 1e-30, where(length < 1e37, least, 0.0), 0.0)


@inline
def _widened(query: Struct, distance: float, slack: float) -> float:
    error = (query.terms + 8) * _EPSILON
    if query.metric == COSINE:
        return float(distance + 2 * error)
    if query.metric == MINKOWSKI:
        error += _POWER_ERROR
    return float((distance + slack) * (1.0 + error))


@inline
def ceiling(query: Struct, distance: float) -> float:
    rough = _widened(query, distance, query.slack)
    if query.metric == EUCLIDEAN:
        rough *= rough
    elif query.metric == MINKOWSKI:
        rough **= query.p
    return rough + 1e-33 if rough < 1e37 else np.inf


@inline
def likely_distance(query: Struct, rough: float) -> float:
    """A distance that an example so roughly far is unlikely to exceed."""
    if query.metric == EUCLIDEAN:
        rough = math.sqrt(rough)
    elif query.metric == MINKOWSKI:
        rough **= 1.0 / query.p
    return _widened(query, rough, query.slack / 4)
