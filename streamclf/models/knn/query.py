"""An event as a list of terms, one for each of its fields that can tell examples apart."""

import math
from typing import NamedTuple

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.models.knn.window import MINMAX, STANDARD, Singles, Window, scale_of

METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming")
EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, HAMMING = range(6)

NUMBER, PATCHY, MATCH, TEXT = range(4)
"""Kinds of term: a number, one that some examples lack, a value that is equal or not, the text."""

TERM = struct_dtype(
    value=np.float64,  # for a number under the cosine metric, the column's centre
    scale=np.float64,  # with the weight in it
    missing=np.float64,  # the scaled difference from an example that lacks the number
    along=np.float64,  # for the cosine metric, the event's own coordinate; else scratch
    origin=np.float64,
    rough_value=np.float32,
    rough_scale=np.float32,
    rough_along=np.float32,  # of an event of length 1
    column=np.uint32,
    kind=np.uint8,
)
NEIGHBOUR = struct_dtype(distance=np.float64, age=np.int32, slot=np.int32, label=np.int32)
QUERY = struct_dtype(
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
    sketched=np.bool_,  # the rough distances have been filled in already
    found=np.int64,
    limit=np.float32,  # no example that is roughly farther can be among the nearest
    # Running counts, of searches and of their exact measurements and visits to parts of trees.
    searches=np.int64,
    effort=np.int64,
)

_ROUNDING = 2.4e-7  # Of two numbers to single precision, with room to spare.


class Search(NamedTuple):
    """Scratch space."""

    query: StructArray  # [1]
    terms: StructArray
    nearest: StructArray  # [k], nearest first
    distances: Singles  # [slot], rough
    text_gaps: Singles  # [slot]


@inline
def begin(search: Search, window: Window, values: StructArray) -> None:
    """Start a query with an event's numbers and categories."""
    query = search.query[0]
    metric, scale, count = query.metric, query.scale, np.uint64(0)
    held = min(window.learned[0], window.size)
    for at in range(len(values)):
        entry, term = values[at], search.terms[count]
        column = np.uint64(entry.column)
        gauge = window.gauges[column]
        value, factor, kind = entry.value, gauge.weight, MATCH
        if not entry.categorical and metric != HAMMING:
            kind = NUMBER if gauge.present == held else PATCHY
            factor *= scale_of(window, column, scale)
        if gauge.present > 0 and factor > 0:
            count += np.uint64(1)
            term.column, term.kind, term.origin = column, kind, gauge.origin
            term.value, term.scale, term.along = value, factor, factor
            if kind == PATCHY or (kind == NUMBER and metric == COSINE):
                _place_number(query, term, window.columns[column >> np.uint64(2)])
    query.terms = count


@inline
def _place_number(query: Struct, term: Struct, columns: Struct) -> None:
    """Fill in what depends on where the column's values lie."""
    lane = term.column & 3
    if query.metric == COSINE:
        centre = columns.low[lane] if query.scale == MINMAX else 0.0
        centre = columns.mean[lane] if query.scale == STANDARD else centre
        term.along = (term.value - centre) * term.scale
        term.missing = (columns.mean[lane] - centre) * term.scale
        term.value = centre
    else:
        # The root mean square difference from the column's values.
        squared = (term.value - columns.mean[lane]) ** 2 + columns.variance[lane]
        term.missing = math.sqrt(squared) * term.scale


@inline
def add_text(search: Search) -> None:
    """Add the text, whose gap from each example is in `text_gaps`."""
    query = search.query[0]
    term = search.terms[query.terms]
    term.column, term.kind, term.value, term.origin = 0, TEXT, 0.0, 0.0
    term.scale = term.along = query.text_weight
    query.terms += 1


@inline
def finish(search: Search) -> None:
    """Work out what the rough distances need."""
    query = search.query[0]
    terms = search.terms[: query.terms]
    plain, slack = True, 0.0
    whole = query.metric != COSINE and query.metric != MINKOWSKI
    for at in range(len(terms)):
        term = terms[at]
        value, scale, kind = term.value - term.origin, term.scale, term.kind
        plain &= kind == NUMBER
        whole &= kind == MATCH and scale == 1.0
        if kind <= PATCHY:
            slack += (_ROUNDING * abs(value) + 1e-44) * scale
        if not 1e-36 < scale < 1e36:  # Beyond single precision: rule nothing out.
            scale, slack = 1.0, np.inf
        term.rough_value, term.rough_scale = value, scale
    query.plain, query.whole, query.slack = plain, whole, slack
    query.searches += 1
    if query.metric == COSINE:
        _normalise(query, terms)


@inline
def _normalise(query: Struct, terms: StructArray) -> None:
    query.length = 0.0
    for at in range(len(terms)):
        query.length += terms[at].along ** 2
    unit = 1.0 / max(math.sqrt(query.length), 1e-300)
    for at in range(len(terms)):
        terms[at].rough_along = terms[at].along * unit
