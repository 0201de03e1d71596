"""What keeps the search fast as the window changes. None of it changes the neighbours."""

import numpy as np

from streamclf.config.models import KnnConfig
from streamclf.jit import Floats, StructArray
from streamclf.models.knn.planting import Tree, bare, plant
from streamclf.models.knn.query import EUCLIDEAN
from streamclf.models.knn.sketch import no_sketch, sketch_of
from streamclf.models.knn.window import BLOCK, MINMAX, NUMERIC, STANDARD, Window, in_blocks

FOREST_FROM = 16_384
"""With fewer examples than this a scan is as fast."""
TAIL = 1024
"""So many new examples are scanned before they are planted."""
WORTHWHILE = 0.5
"""The largest share of a scan's blocks that a forest may visit."""
SKETCH_FROM = 16
"""With fewer columns than this a sketch costs as much as it saves."""
_SAMPLE = 31


class Upkeep:
    """`run` wants calling before a search, once `due` examples have been learned."""

    def __init__(self, settings: KnnConfig, window: Window) -> None:
        large = settings.window >= FOREST_FROM and settings.search == "auto"
        self.forest = bare(len(window.kinds)) if large and settings.metric != "cosine" else None
        self.sketch = no_sketch()
        self.due = _SAMPLE
        self._trees: list[Tree] = []
        self._centre_at = _SAMPLE
        self._plant_at = FOREST_FROM
        self._sketch_from = 0

    def run(self, window: Window, query: StructArray) -> None:
        learned = int(window.learned[0])
        if learned >= self._centre_at:
            self._centre_at = learned + min(learned, max(16 * window.size, FOREST_FROM))
            if self.forest is None and query[0].metric == EUCLIDEAN:
                self._tend_sketch(window, query)
            if _recentre(window):
                self._fell(window)
        self.due = self._centre_at
        if self.forest is not None:
            if learned >= self._plant_at:
                self._tend_forest(window, query)
            self.due = min(self.due, self._plant_at)

    def _tend_sketch(self, window: Window, query: StructArray) -> None:
        learned = int(window.learned[0])
        effort, searches = _take_effort(query)
        # Where neighbours are much closer than the columns are wide, 16 bits rule out too little.
        if len(self.sketch.codes) and effort > searches * (2 * query[0].k + 6):
            self._sketch_from = 4 * learned
        complete = window.gauges["present"] == min(learned, window.size)
        wide = np.count_nonzero(complete & (window.kinds == NUMERIC)) >= SKETCH_FROM
        wanted = wide and learned >= self._sketch_from
        self.sketch = sketch_of(window, _scales(window, query[0].scale)) if wanted else no_sketch()

    def _tend_forest(self, window: Window, query: StructArray) -> None:
        assert self.forest is not None
        learned = int(window.learned[0])
        held = min(learned, window.size)
        effort, searches = _take_effort(query)
        # With many independent features boxes rule out little, and a plain scan is faster.
        if self._trees and effort * BLOCK > WORTHWHILE * searches * held:
            self._fell(window)
            self._plant_at = learned + held // 2
        else:
            self.forest = plant(self.forest, self._trees, window, query)
            self._plant_at = learned + TAIL

    def _fell(self, window: Window) -> None:
        if self._trees:
            self.forest, self._trees = bare(len(window.kinds)), []


def _take_effort(query: StructArray) -> tuple[int, int]:
    """The effort and the searches since the last call."""
    counts = int(query[0].effort), int(query[0].searches)
    query["effort"] = query["searches"] = 0
    return counts


def _scales(window: Window, scale: int) -> Floats:
    weights: Floats = window.gauges["weight"]
    field = {STANDARD: "per_deviation", MINMAX: "per_range"}.get(scale)
    return weights * window.columns[field].ravel()[: len(weights)] if field else weights


def _recentre(window: Window) -> bool:
    """Move the origins that recent values are far from, such as a timestamp's, if there are any."""
    recent = window.values[
        (window.learned[0] - 1 - np.arange(min(_SAMPLE, window.size))) % window.size
    ]
    ranked = np.sort(recent, axis=0)  # NaN goes last.
    counts, columns = (~np.isnan(recent)).sum(axis=0), np.arange(recent.shape[1])
    low, middle, high = (ranked[counts * quarter // 4, columns] for quarter in (1, 2, 3))
    far = (np.abs(middle - window.gauges["origin"]) > 1000 * (high - low)) & (high > low)
    if far.any():
        window.gauges["origin"][far] = middle[far]
        window.rough[:, far] = in_blocks(window.values[:, far] - middle[far])
    return bool(far.any())
