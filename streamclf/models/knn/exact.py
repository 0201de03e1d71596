"""The exact distance from the event to one example. This is the definition of each metric."""

import math
from typing import Any

from streamclf.jit import Floats, Struct, StructArray, inline
from streamclf.models.knn.query import (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    MATCH,
    MINKOWSKI,
    SPARSE_NUMBER,
    TEXT,
)


@inline
def distance(query: Struct, terms: StructArray, row: Floats, text_gap: float) -> float:
    """Measure the distance to an example that has the values `row`."""
    if query.metric == COSINE:
        return _cosine(query, terms, row, text_gap)
    total = 0.0
    if query.dense and query.metric == EUCLIDEAN:
        for at in range(query.terms):
            gap = (row[terms[at].column] - terms[at].value) * terms[at].scale
            total += gap * gap
        return math.sqrt(total)
    for at in range(query.terms):
        gap = abs(_gap(terms[at], row, text_gap))
        if query.metric == EUCLIDEAN:
            total += gap * gap
        elif query.metric in (CHEBYSHEV, MINKOWSKI):
            total = max(total, gap)
        else:
            total += gap
    if query.metric == MINKOWSKI and total > 0:
        return _minkowski(query, terms, row, text_gap, total)
    return math.sqrt(total) if query.metric == EUCLIDEAN else total


@inline
def _gap(term: Struct, row: Floats, text_gap: float) -> Any:
    """Give one term's scaled difference, which may be negative."""
    value = row[term.column]
    if term.kind <= SPARSE_NUMBER:
        return term.missing if math.isnan(value) else (value - term.value) * term.scale
    return term.scale * (text_gap if term.kind == TEXT else value != term.value)


@inline
def _minkowski(
    query: Struct, terms: StructArray, row: Floats, text_gap: float, widest: float
) -> float:
    """Measure in units of the widest gap, so that no power overflows."""
    total, whole = 0.0, int(query.p)
    for at in range(query.terms):
        gap = abs(_gap(terms[at], row, text_gap)) / widest
        total += gap**whole if whole == query.p else gap**query.p
    return float(widest * total ** (1.0 / query.p))


@inline
def _cosine(query: Struct, terms: StructArray, row: Floats, text_gap: float) -> float:
    """Measure one less the cosine. A category or a text is a unit vector in axes of its own."""
    dot = length = 0.0
    for at in range(query.terms):
        term = terms[at]
        gap = _gap(term, row, text_gap)
        dot += term.along * (term.scale - gap if term.kind >= MATCH else gap)
        length += term.scale**2 if term.kind >= MATCH else gap * gap
    lengths = math.sqrt(length) * math.sqrt(query.length)
    return max(1.0 - dot / lengths, 0.0) if lengths > 0 else 1.0
