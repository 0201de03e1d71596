"""The kernel that takes the nearest-neighbour model through a run of steps."""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, inline, kernel
from streamclf.models.base import CORRECT, LEARN, NO_DOUBT, PREDICT, UNKNOWN
from streamclf.models.knn.inverted_index import (
    InvertedIndex,
    has_room_for,
    index_text,
    load_tokens,
    measure_text,
)
from streamclf.models.knn.kd_trees import KdTrees, find_nearest
from streamclf.models.knn.quantised import QuantisedWindow, measure_quantised, quantise_example
from streamclf.models.knn.query import KnnSearch, add_text_term, begin_query, finish_query
from streamclf.models.knn.votes import vote
from streamclf.models.knn.window import SlidingWindow, insert, relabel


@inline
def _shares_words(gaps: NDArray[np.float32], window: SlidingWindow) -> bool:
    slot, held = 0, min(window.learned[0], window.size)
    while slot < held and not gaps[slot] < 1:
        slot += 1
    return bool(slot < held)


@kernel
def run_steps(
    head: StructArray,
    values: StructArray,
    tokens: NDArray[np.uint32],
    proba: Floats,
    neighbours: StructArray,
    start: int,
    due: int,
    window: SlidingWindow,
    search: KnnSearch,
    quantised: QuantisedWindow,
    texts: InvertedIndex | None,
    trees: KdTrees | None,
) -> int:
    """Run the steps from `start` on, and fill `neighbours` if it has a row for each.

    Stops at, and returns, a step that needs more room, or a search once `due` have been learned.
    """
    query = search.query[0]
    for index in range(start, len(head)):
        step = head[index]
        own = values[step.first : step.last]
        words = load_tokens(texts, tokens[step.first_token : step.last_token])
        slot = window.learned[0] % window.size
        if step.action & LEARN and (slot == len(window.labels) or not has_room_for(texts, words)):
            return index
        if step.action & PREDICT:
            if window.learned[0] >= due:
                return index
            query.found = 0
            if window.learned[0] > 0:
                begin_query(search, window, own)
                has_text = query.text_weight > 0 and measure_text(
                    texts,
                    window,
                    words,
                    query.weigh_words * np.int64(step.classes),
                    search.text_gaps,
                )
                if has_text:
                    add_text_term(search)
                    if step.doubt == UNKNOWN and _shares_words(search.text_gaps, window):
                        step.doubt = NO_DOUBT
                finish_query(search)
                held = min(window.learned[0], window.size)
                query.prefilled = measure_quantised(quantised, search, held)
                find_nearest(search, window, trees, has_text)
            for neighbour in search.nearest[: query.found]:
                neighbour.weight = window.weights[neighbour.slot]
            step.choice = vote(
                search.nearest[: query.found], query.vote, proba[index, : step.classes]
            )
            for place in range(query.found if len(neighbours) else 0):
                neighbours[index, place] = search.nearest[place]
        if step.action & LEARN:
            index_text(texts, window, words)
            quantise_example(quantised, slot, own)
            insert(window, slot, step, own)
        elif step.action & CORRECT:
            relabel(window, step)
    return len(head)
