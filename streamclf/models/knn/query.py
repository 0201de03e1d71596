"""An event as a list of terms, one for each of its fields that can tell examples apart."""

import math
from typing import NamedTuple

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.models.knn.window import MINMAX, STANDARD, Float32s, SlidingWindow, scale_of

METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming")
EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, HAMMING = range(6)

NUMBER, SPARSE_NUMBER, MATCH, TEXT = range(4)
"""Kinds of term: a number, one that some examples lack, a value that is equal or not, the text."""

QUERY_TERM = struct_dtype(
    value=np.float64,  # the event's; for a number under the cosine metric, the column's centre
    scale=np.float64,  # what a difference is multiplied by, with the weight in it
    missing=np.float64,  # the scaled difference from an example that lacks the number
    along=np.float64,  # for the cosine metric, the event's own coordinate; else scratch
    origin=np.float64,  # the column's
    approx_value=np.float32,  # `value` less `origin`
    approx_scale=np.float32,  # `scale`, if single precision can hold it
    approx_along=np.float32,  # `along`, for an event of length 1
    column=np.uint32,  # zero for the text
    kind=np.uint8,  # of term
)
KNN_NEIGHBOUR = struct_dtype(
    distance=np.float64,  # exact
    weight=np.float64,  # of the example; it is filled in after the search
    age=np.int32,  # how many examples are newer
    slot=np.int32,  # in the window
    label=np.int32,
)
KNN_QUERY = struct_dtype(
    # The settings.
    metric=np.int64,  # a place in `METRICS`
    p=np.float64,  # Minkowski's power
    scale=np.int64,  # a place in `SCALES`
    vote=np.int64,  # a place in `VOTES`
    k=np.int64,
    text_weight=np.float64,
    weigh_words=np.bool_,
    # The current event.
    terms=np.int64,  # how many it has
    length=np.float64,  # its squared length, for the cosine metric
    slack=np.float64,  # how far rounding can move a point in an approximation
    dense=np.bool_,  # every term is a NUMBER
    whole=np.bool_,  # approximate distances are counts, with no rounding at all
    prefilled=np.bool_,  # the quantised window has given the approximate distances already
    found=np.int64,  # how many neighbours are listed
    threshold=np.float32,  # no example that is approximately farther can be among the nearest
    # Running counts, by which `SearchIndexes` judges whether an index pays.
    searches=np.int64,
    effort=np.int64,  # exact measurements, and visits to parts of trees
)

ROUNDING = 2.4e-7
"""The relative error of rounding two numbers to single precision, with room to spare."""
_SUBNORMAL_ROUNDING = 1e-44  # The absolute error of the same, where the numbers are tiny.
_MAX_SCALE = 1e36  # Single precision holds a scale within this factor of one.


class KnnSearch(NamedTuple):
    """The query, and the reusable buffers of a search."""

    query: StructArray  # [1]
    terms: StructArray  # [column + 1], of which the query says how many are in use
    nearest: StructArray  # [k], nearest first
    distances: Float32s  # [slot], approximate
    text_gaps: Float32s  # [slot]: the distance between the event's text and the example's


@inline
def begin_query(search: KnnSearch, window: SlidingWindow, values: StructArray) -> None:
    """Start a query with an event's numbers and categories."""
    query = search.query[0]
    metric, scale, count = query.metric, query.scale, np.uint64(0)
    held = min(window.learned[0], window.size)
    for at in range(len(values)):
        entry, term = values[at], search.terms[count]
        column = np.uint64(entry.column)
        info = window.columns[column]
        value, factor, kind = entry.value, info.weight, MATCH
        if not entry.categorical and metric != HAMMING:
            kind = NUMBER if info.present == held else SPARSE_NUMBER
            factor *= scale_of(window, column, scale)
        if info.present > 0 and factor > 0:
            count += np.uint64(1)
            term.column, term.kind, term.origin = column, kind, info.origin
            term.value, term.scale, term.along = value, factor, factor
            if kind == SPARSE_NUMBER or (kind == NUMBER and metric == COSINE):
                _add_column_moments(query, term, window.moments[column >> np.uint64(2)])
    query.terms = count


@inline
def _add_column_moments(query: Struct, term: Struct, moments: Struct) -> None:
    """Fill in what depends on where the column's values lie."""
    lane = term.column & 3
    if query.metric == COSINE:
        centre = moments.low[lane] if query.scale == MINMAX else 0.0
        centre = moments.mean[lane] if query.scale == STANDARD else centre
        term.along = (term.value - centre) * term.scale
        term.missing = (moments.mean[lane] - centre) * term.scale
        term.value = centre
    else:
        # The root mean square difference from the column's values.
        squared = (term.value - moments.mean[lane]) ** 2 + moments.variance[lane]
        term.missing = math.sqrt(squared) * term.scale


@inline
def add_text_term(search: KnnSearch) -> None:
    """Add the text, whose gap from each example is in `text_gaps`."""
    query = search.query[0]
    term = search.terms[query.terms]
    term.column, term.kind, term.value, term.origin = 0, TEXT, 0.0, 0.0
    term.scale = term.along = query.text_weight
    query.terms += 1


@inline
def finish_query(search: KnnSearch) -> None:
    """Work out what the approximate distances need, once the query has all its terms."""
    query = search.query[0]
    terms = search.terms[: query.terms]
    dense, slack = True, 0.0
    whole = query.metric != COSINE and query.metric != MINKOWSKI
    for at in range(len(terms)):
        term = terms[at]
        value, scale, kind = term.value - term.origin, term.scale, term.kind
        dense &= kind == NUMBER
        whole &= kind == MATCH and scale == 1.0
        if kind <= SPARSE_NUMBER:
            slack += (ROUNDING * abs(value) + _SUBNORMAL_ROUNDING) * scale
        if not 1 / _MAX_SCALE < scale < _MAX_SCALE:  # Rule nothing out.
            scale, slack = 1.0, np.inf
        term.approx_value, term.approx_scale = value, scale
    query.dense, query.whole, query.slack = dense, whole, slack
    query.searches += 1
    if query.metric == COSINE:
        _normalise(query, terms)


@inline
def _normalise(query: Struct, terms: StructArray) -> None:
    """Measure the event's length, and scale its coordinates to a length of one."""
    query.length = 0.0
    for at in range(len(terms)):
        query.length += terms[at].along ** 2
    unit = 1.0 / max(math.sqrt(query.length), 1e-300)
    for at in range(len(terms)):
        terms[at].approx_along = terms[at].along * unit
