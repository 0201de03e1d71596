"""The linear scan: finding the nearest of the newest examples by looking at each."""

import numpy as np

from streamclf.jit import inline, routine
from streamclf.jit.simd import (
    Lanes,
    bits,
    count_bits,
    filled,
    last_bit,
    load,
    lowest,
    minimum,
    store,
    where,
)
from streamclf.models.knn.approximate import approx_bound, distances_to_examples, likely_distance
from streamclf.models.knn.exact import distance
from streamclf.models.knn.query import KnnSearch
from streamclf.models.knn.window import BLOCK, FORGOTTEN, SlidingWindow

_BISECTIONS = 10  # The most passes that the search for a good first threshold may take.
_BISECT_BELOW = 256  # With more examples than this for each neighbour, those passes do not pay.


@routine
def scan(search: KnnSearch, window: SlidingWindow, count: int) -> None:
    """Fill `search.nearest` from the newest `count` examples, and set the query's `threshold`."""
    query = search.query[0]
    newest = (window.learned[0] - 1) % window.size + 1
    spans = ((max(newest - count, 0), newest), (window.size - max(count - newest, 0), window.size))
    least = filled(np.float32(np.inf), BLOCK)
    for begin, end in spans:
        least = _approximate_span(search, window, begin, end, least)
    # The k-th least of the lanes' minima is seldom far beyond the k-th neighbour, if k is small.
    guess = _kth_least(least, query.k)
    if BLOCK // 2 < query.k < count < _BISECT_BELOW * query.k:
        guess = _bisect(search, spans, _kth_least(least, BLOCK // 2))
    reach = likely_distance(query, guess)
    while True:
        query.found = 0
        query.threshold = approx_bound(query, reach)
        for begin, end in spans:
            _refine_span(search, window, begin, end, newest)
        farthest = search.nearest[query.k - 1].distance if query.found == query.k else np.inf
        if farthest <= reach:
            query.threshold = approx_bound(query, farthest)
            return
        reach = farthest


@inline
def _blocks(begin: int, end: int) -> tuple[int, int]:
    """Give the blocks that a span of slots touches. An empty span may lie beyond the last slot."""
    return begin // BLOCK, (end + BLOCK - 1) // BLOCK if begin < end else 0


@inline
def _approximate_span(
    search: KnnSearch, window: SlidingWindow, begin: int, end: int, least: Lanes
) -> Lanes:
    """Fill `search.distances` for a span of slots, and lower `least` by its whole blocks."""
    first, last = _blocks(begin, end)
    for block in range(first, last):
        if search.query[0].prefilled:
            approx = load(search.distances, (block * BLOCK,), BLOCK)
        else:
            approx = distances_to_examples(search, window.approx, block)
            store(search.distances, (block * BLOCK,), approx)
        if begin <= block * BLOCK <= end - BLOCK:
            least = minimum(approx, least)
    return least


@inline
def _kth_least(lanes: Lanes, k: int) -> float:
    """Give the k-th least of the lanes, or infinity if there are fewer."""
    least = np.float32(np.inf)
    left = k if k <= BLOCK else 0
    while left > 0:
        least = lowest(lanes)
        left -= count_bits(bits(lanes == least))
        lanes = where(lanes == least, np.inf, lanes)
    return float(least)


@inline
def _bisect(search: KnnSearch, spans: tuple[tuple[int, int], ...], start: float) -> float:
    """Find an approximate distance within which there are not many more than k examples."""
    k, low, high, guess = search.query[0].k, 0.0, np.inf, 2 * start
    for _ in range(_BISECTIONS):
        within = 0
        for begin, end in spans:
            for first in range((begin + BLOCK - 1) // BLOCK * BLOCK, end - BLOCK + 1, BLOCK):
                within += count_bits(bits(load(search.distances, (first,), BLOCK) <= guess))
        if k <= within <= k + k // 8:
            return guess
        low, high = (guess, high) if within < k else (low, guess)
        guess = min((low + high) / 2, 2 * guess)
    return high


@inline
def _refine_span(
    search: KnnSearch, window: SlidingWindow, begin: int, end: int, newest: int
) -> None:
    """Refine each example of a span that is approximately near enough, newest first."""
    query = search.query[0]
    first, last = _blocks(begin, end)
    for block in range(last - 1, first - 1, -1):
        approx = load(search.distances, (block * BLOCK,), BLOCK)
        lanes = bits(approx <= query.threshold)
        while lanes:
            lane = last_bit(lanes)
            slot = block * BLOCK + lane
            age = newest - 1 - slot + (window.size if slot >= newest else 0)
            if begin <= slot < end and refine(search, window, slot, age):
                _drop_ties(search)
            lanes &= bits(approx <= query.threshold) & ((1 << lane) - 1)


@inline
def _drop_ties(search: KnnSearch) -> None:
    """Skip the examples that can at best tie: all that are left are older, and lose a tie."""
    query = search.query[0]
    farthest = search.nearest[query.k - 1].distance
    if farthest == 0:
        query.threshold = -1.0
    elif query.whole:
        query.threshold = min(query.threshold, approx_bound(query, farthest) - 0.5)


@routine
def refine(search: KnnSearch, window: SlidingWindow, slot: int, age: int) -> bool:
    """Measure an example, and list it if it is near enough. True if that set `threshold`."""
    query, nearest = search.query[0], search.nearest
    query.effort += 1
    if window.labels[slot] == FORGOTTEN:
        return False
    away = distance(query, search.terms, window.values[slot], np.float64(search.text_gaps[slot]))
    place = query.found
    while place > 0:
        other = nearest[place - 1]
        if other.distance < away or (other.distance == away and other.age < age):
            break
        if place < query.k:
            nearest[place] = other
        place -= 1
    if place == query.k:
        return False
    new = nearest[place]
    new.distance, new.age, new.slot, new.label = away, age, slot, window.labels[slot]
    query.found = min(query.found + 1, query.k)
    if query.found == query.k:
        query.threshold = min(query.threshold, approx_bound(query, nearest[query.k - 1].distance))
    return bool(query.found == query.k)
