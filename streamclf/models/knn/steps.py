"""The kernel that takes the nearest-neighbour model through a run of steps."""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, kernel
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.knn.forest import Forest, find_nearest
from streamclf.models.knn.query import Search, add_text, begin, finish
from streamclf.models.knn.sketch import Sketch, draw, measure_sketch
from streamclf.models.knn.texts import Texts, add_text_of, fits, measure_text, take_text
from streamclf.models.knn.votes import vote
from streamclf.models.knn.window import Window, insert, relabel


@kernel
def take_steps(
    head: StructArray,
    values: StructArray,
    tokens: NDArray[np.uint32],
    proba: Floats,
    lists: StructArray,
    start: int,
    due: int,
    window: Window,
    search: Search,
    sketch: Sketch,
    texts: Texts | None,
    forest: Forest | None,
) -> int:
    """Take the steps from `start` on, and keep their neighbours if `lists` has a row for each.

    Stops at, and returns, a step that needs more room, or a search once `due` have been learned.
    """
    query = search.query[0]
    for index in range(start, len(head)):
        step = head[index]
        own = values[step.first : step.last]
        words = take_text(texts, tokens[step.first_token : step.last_token])
        slot = window.learned[0] % window.size
        if step.action & LEARN and (slot == len(window.labels) or not fits(texts, words)):
            return index
        if step.action & PREDICT:
            if window.learned[0] >= due:
                return index
            query.found = 0
            if window.learned[0] > 0:
                begin(search, window, own)
                has_text = query.text_weight > 0 and measure_text(
                    texts, window, words, search.text_gaps
                )
                if has_text:
                    add_text(search)
                finish(search)
                query.sketched = measure_sketch(sketch, search, min(window.learned[0], window.size))
                find_nearest(search, window, forest, has_text)
            step.choice = vote(
                search.nearest[: query.found], query.vote, proba[index, : step.classes]
            )
            for place in range(query.found if len(lists) else 0):
                lists[index, place] = search.nearest[place]
        if step.action & LEARN:
            add_text_of(texts, window, words)
            draw(sketch, slot, own)
            insert(window, slot, step, own)
        elif step.action & CORRECT:
            relabel(window, step)
    return len(head)
