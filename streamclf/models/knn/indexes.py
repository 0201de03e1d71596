"""Which aids to the search are kept, and when they are rebuilt. None changes the neighbours."""

import numpy as np

from streamclf.config.models import KnnConfig
from streamclf.jit import Floats, StructArray
from streamclf.models.knn.kd_trees import TreeEnd, index_window, no_trees
from streamclf.models.knn.quantised import no_quantised_window, quantise
from streamclf.models.knn.query import EUCLIDEAN
from streamclf.models.knn.window import BLOCK, MINMAX, NUMERIC, STANDARD, SlidingWindow, in_blocks

TREES_FROM = 16_384
"""With fewer examples than this a scan is as fast as the trees."""
MAX_UNINDEXED = 1024
"""So many new examples are scanned before they are put in a tree."""
MAX_VISITED_SHARE = 0.5
"""The trees are dropped if a search visits more than this share of the blocks that a scan would."""
QUANTISE_FROM = 16
"""With fewer columns than this, quantising costs as much as it saves."""

_SAMPLE = 31  # So many recent examples show where a column's values lie.
_FAR_ORIGIN = 1000  # An origin is moved once it is so many interquartile ranges from their median.
_WINDOWS_PER_REFRESH = 16  # Origins and codes are renewed after the window has turned so often.
_RETRY_GROWTH = 4  # 16 bits are tried again once so many times as many examples have been learned.
_SPARE_MEASUREMENTS = 6  # They pay while a search measures at most 2k and so many examples exactly.


class SearchIndexes:
    """The k-d trees or the quantised window, each for as long as it pays.

    Call `update` before a search, once `due` examples have been learned.
    """

    def __init__(self, settings: KnnConfig, window: SlidingWindow) -> None:
        large = settings.window >= TREES_FROM and settings.search == "auto"
        self.trees = no_trees(len(window.kinds)) if large and settings.metric != "cosine" else None
        self.quantised = no_quantised_window()
        self.due = _SAMPLE
        self._ends: list[TreeEnd] = []
        self._centre_at = _SAMPLE
        self._build_at = TREES_FROM
        self._quantise_at = 0

    def update(self, window: SlidingWindow, query: StructArray) -> None:
        """Rebuild whatever is due, and set `due` again."""
        learned = int(window.learned[0])
        if learned >= self._centre_at:
            longest = max(_WINDOWS_PER_REFRESH * window.size, TREES_FROM)
            self._centre_at = learned + min(learned, longest)
            if self.trees is None and query[0].metric == EUCLIDEAN:
                self._update_quantised(window, query)
            if _recentre(window):
                self._drop_trees(window)
        self.due = self._centre_at
        if self.trees is not None:
            if learned >= self._build_at:
                self._update_trees(window, query)
            self.due = min(self.due, self._build_at)

    def _update_quantised(self, window: SlidingWindow, query: StructArray) -> None:
        """Quantise the window afresh, or stop using 16 bits."""
        learned = int(window.learned[0])
        effort, searches = _pop_effort(query)
        # Where neighbours are much closer than the columns are wide, 16 bits rule out too little.
        if len(self.quantised.codes) and effort > searches * (2 * query[0].k + _SPARE_MEASUREMENTS):
            self._quantise_at = _RETRY_GROWTH * learned
        complete = window.columns["present"] == min(learned, window.size)
        wide = np.count_nonzero(complete & (window.kinds == NUMERIC)) >= QUANTISE_FROM
        wanted = wide and learned >= self._quantise_at
        self.quantised = (
            quantise(window, _scales(window, query[0].scale)) if wanted else no_quantised_window()
        )

    def _update_trees(self, window: SlidingWindow, query: StructArray) -> None:
        """Index the new examples, or drop the trees for a while."""
        assert self.trees is not None
        learned = int(window.learned[0])
        held = min(learned, window.size)
        effort, searches = _pop_effort(query)
        # With many independent features boxes rule out little, and a plain scan is faster.
        if self._ends and effort * BLOCK > MAX_VISITED_SHARE * searches * held:
            self._drop_trees(window)
            self._build_at = learned + held // 2
        else:
            self.trees = index_window(self.trees, self._ends, window, query)
            self._build_at = learned + MAX_UNINDEXED

    def _drop_trees(self, window: SlidingWindow) -> None:
        if self._ends:
            self.trees, self._ends = no_trees(len(window.kinds)), []


def _pop_effort(query: StructArray) -> tuple[int, int]:
    """Give the effort and the searches since the last call."""
    counts = int(query[0].effort), int(query[0].searches)
    query["effort"] = query["searches"] = 0
    return counts


def _scales(window: SlidingWindow, scale: int) -> Floats:
    """Give what a difference in each column is multiplied by, with its weight."""
    weights: Floats = window.columns["weight"]
    field = {STANDARD: "per_deviation", MINMAX: "per_range"}.get(scale)
    return weights * window.moments[field].ravel()[: len(weights)] if field else weights


def _recentre(window: SlidingWindow) -> bool:
    """Move the origins that recent values are far from, such as a timestamp's, if there are any."""
    recent = window.values[
        (window.learned[0] - 1 - np.arange(min(_SAMPLE, window.size))) % window.size
    ]
    ranked = np.sort(recent, axis=0)  # NaN goes last.
    counts, columns = (~np.isnan(recent)).sum(axis=0), np.arange(recent.shape[1])
    low, middle, high = (ranked[counts * quarter // 4, columns] for quarter in (1, 2, 3))
    far = (np.abs(middle - window.columns["origin"]) > _FAR_ORIGIN * (high - low)) & (high > low)
    if far.any():
        window.columns["origin"][far] = middle[far]
        window.approx[:, far] = in_blocks(window.values[:, far] - middle[far])
    return bool(far.any())
