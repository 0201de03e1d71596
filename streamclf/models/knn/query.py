"""An event as a list of terms, one for each of its fields that can tell examples apart."""

import math
from typing import NamedTuple

import numpy as np

from streamclf.kernels import Struct, Table, inline, layout, wide
from streamclf.models.knn.window import MINMAX, STANDARD, Singles, Window, scale_of

METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming")
EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, HAMMING = range(6)

NUMBER, PATCHY, MATCH, TEXT = range(4)
"""Kinds of term: a number, one that some examples lack, a value that is equal or not, the text."""

TERM = layout(
    value=np.float64,  # for a number under the cosine metric, the column's centre
    scale=np.float64,  # with the weight in it
    missing=np.float64,  # the scaled difference from an example that lacks the number
    along=np.float64,  # for the cosine metric, the event's own coordinate
    rough_value=np.float32,
    rough_scale=np.float32,
    rough_along=np.float32,  # of an event of length 1
    column=np.uint32,
    kind=np.uint8,
)
NEIGHBOUR = layout(distance=np.float64, age=np.int32, slot=np.int32, label=np.int32)
QUERY = layout(
    # The settings.
    metric=np.int64,
    p=np.float64,
    scale=np.int64,
    vote=np.int64,
    k=np.int64,
    text_weight=np.float64,
    # The event in hand.
    terms=np.int64,
    length=np.float64,  # for the cosine metric
    slack=np.float64,  # how far rounding can move a rough point
    plain=np.bool_,  # every term is a NUMBER
    whole=np.bool_,  # rough distances are counts, with no rounding at all
    found=np.int64,
    limit=np.float32,  # no example that is roughly farther can be among the nearest
    # Running counts, of searches and of their exact measurements and visits to parts of trees.
    searches=np.int64,
    effort=np.int64,
)

_ROUNDING = 2.4e-7  # Of two numbers to single precision, with room to spare.


class Search(NamedTuple):
    """Scratch space."""

    query: Table  # [1]
    terms: Table
    nearest: Table  # [k], nearest first
    distances: Singles  # [slot], rough
    text_gaps: Singles  # [slot]


@inline
def begin(search: Search, window: Window, step: Struct, values: Table) -> None:
    """Start a query with the step's numbers and categories."""
    query = search.query[0]
    query.searches += 1
    query.terms, query.length, query.slack = 0, 0.0, 0.0
    query.plain = True
    query.whole = query.metric != COSINE and query.metric != MINKOWSKI
    held = min(window.learned[0], window.size)
    for at in range(step.first, step.last):
        entry = values[np.uint64(at)]
        term = search.terms[np.uint64(query.terms)]
        term.column = entry.column
        gauge = window.gauges[term.column]
        term.value, term.scale, term.along = entry.value, gauge.weight, gauge.weight
        if entry.categorical or query.metric == HAMMING:
            term.kind = MATCH
        else:
            term.kind = NUMBER if gauge.present == held else PATCHY
            _scale_number(query, term, window)
        if gauge.present > 0 and term.scale > 0:
            _accept(query, term, gauge.origin)


@inline
def add_text(search: Search) -> None:
    """Add the text, whose gap from each example is in `text_gaps`."""
    query = search.query[0]
    term = search.terms[query.terms]
    term.column, term.kind, term.value = 0, TEXT, 0.0
    term.scale = term.along = query.text_weight
    _accept(query, term, 0.0)


@inline
def finish(search: Search) -> None:
    query = search.query[0]
    if query.metric == COSINE:
        unit = 1.0 / max(math.sqrt(query.length), 1e-300)
        for at in range(query.terms):
            search.terms[at].rough_along = search.terms[at].along * unit


@inline
def _scale_number(query: Struct, term: Struct, window: Window) -> None:
    term.scale *= scale_of(window, wide(term.column), query.scale)
    columns, lane = window.columns[term.column >> 2], term.column & 3
    if query.metric == COSINE:
        centre = columns.low[lane] if query.scale == MINMAX else 0.0
        centre = columns.mean[lane] if query.scale == STANDARD else centre
        term.along = (term.value - centre) * term.scale
        term.missing = (columns.mean[lane] - centre) * term.scale
        term.value = centre
    elif term.kind == PATCHY:
        # The root mean square difference from the column's values.
        squared = (term.value - columns.mean[lane]) ** 2 + columns.variance[lane]
        term.missing = math.sqrt(squared) * term.scale


@inline
def _accept(query: Struct, term: Struct, origin: float) -> None:
    query.terms += 1
    query.length += term.along * term.along
    query.plain &= term.kind == NUMBER
    query.whole &= term.kind == MATCH and term.scale == 1.0
    term.rough_value = term.value - origin
    term.rough_scale = term.scale
    if term.kind <= PATCHY:
        query.slack += (_ROUNDING * abs(term.value - origin) + 1e-44) * term.scale
    if not 1e-36 < term.scale < 1e36:  # Beyond single precision: rule nothing out.
        term.rough_scale = 1.0
        query.slack = np.inf
