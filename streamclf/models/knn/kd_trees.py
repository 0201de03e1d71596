"""An index of the older part of a large window: k-d trees (Bentley 1975) with bounding boxes.

The trees are static. New examples become a tree together with the smaller trees, so that each is
indexed only a few times: the logarithmic method of Bentley and Saxe (1980). The boxes are in the
columns' own units, so they stay valid as the scales change.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Ints, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.simd import bits, last_bit, load, lowest, store
from streamclf.models.knn.approximate import distances_to_boxes, distances_to_examples
from streamclf.models.knn.query import HAMMING, KnnSearch
from streamclf.models.knn.scan import refine, scan
from streamclf.models.knn.window import (
    BLOCK,
    CATEGORICAL,
    Float32s,
    SlidingWindow,
    empty_blocks,
    in_blocks,
    scale_of,
)

_MAX_DEPTH = 8  # A node has `BLOCK` children, so this is deeper than any window needs.
_MERGE_RATIO = 4  # A tree is rebuilt with the newer examples unless it has so many times more.
_SPLIT_SAMPLE = 32  # So many points decide which column a cell is split in.
_FAR = 1e18  # A scaled value is cut off here, so that its square is finite in single precision.
_MISSING_AT = -4.0  # Where a missing value sorts: below most standardised ones.
_SORT_STACK = 64  # Cells that wait to be split; there is about one for each halving.

KD_NODE = struct_dtype(
    first=np.int64,  # the number of its first child; the others follow
    children=np.int64,  # how many it has
    has_leaves=np.bool_,  # its children are leaves, not nodes
)
KD_VISIT = struct_dtype(
    node=np.int64,  # the one that the search is in, at this depth
    pending=np.int64,  # a bit for each child that it has not entered
)


class KdTrees(NamedTuple):
    """The trees, one after another in shared arrays. Some of their examples may have expired."""

    indexed: int  # they hold the examples numbered below this
    roots: Ints  # [tree]
    nodes: StructArray
    lows: Float32s  # [node, column, child]: the corners of the children's boxes
    highs: Float32s
    leaves: Float32s  # [leaf, column, example]: the values, less their column's origin
    numbers: Ints  # [leaf, example]; -1 for padding
    path: StructArray  # [depth]: a buffer of `KD_VISIT`
    bounds: Float32s  # [depth, child]: a buffer for the distances to the boxes


class TreeEnd(NamedTuple):
    """Where a tree ends: in example numbers, in leaves and in nodes. Its root is its last node."""

    examples: int = 0
    leaves: int = 0
    nodes: int = 0


@inline
def find_nearest(
    search: KnnSearch, window: SlidingWindow, trees: KdTrees | None, has_text: bool
) -> None:
    """Fill `search.nearest`, from a scan of the newest examples and then from the trees."""
    learned = window.learned[0]
    unindexed = learned
    if trees is not None and not has_text:
        unindexed -= trees.indexed
    scan(search, window, min(unindexed, window.size))
    if trees is not None and unindexed < min(learned, window.size):
        for tree in range(len(trees.roots)):
            _descend(search, window, trees, trees.roots[tree])


@routine
def _descend(search: KnnSearch, window: SlidingWindow, trees: KdTrees, root: int) -> None:
    """Search one tree depth first, and of a node's children the nearest first."""
    query = search.query[0]
    depth, entering = 0, True
    trees.path[0].node = root
    while depth >= 0:
        visit = trees.path[depth]
        node = trees.nodes[visit.node]
        if entering:
            query.effort += 2  # A box has two corners to read.
            boxes = distances_to_boxes(search, trees.lows, trees.highs, visit.node)
            store(trees.bounds, (depth, 0), boxes)
            for child in range(node.children, BLOCK):
                trees.bounds[depth, child] = np.inf
            visit.pending = (1 << node.children) - 1
            entering = False
        bounds = load(trees.bounds, (depth, 0), BLOCK)
        least = lowest(bounds)
        if visit.pending == 0 or least > query.threshold:
            depth -= 1
            continue
        child = last_bit(bits(bounds == least) & visit.pending)
        visit.pending ^= 1 << child
        trees.bounds[depth, child] = np.inf
        if node.has_leaves:
            _visit_leaf(search, window, trees, node.first + child)
        else:
            depth, entering = depth + 1, True
            trees.path[depth].node = node.first + child


@inline
def _visit_leaf(search: KnnSearch, window: SlidingWindow, trees: KdTrees, leaf: int) -> None:
    """Refine a leaf's examples that are approximately near enough, and have not expired."""
    query = search.query[0]
    query.effort += 1
    approx = distances_to_examples(search, trees.leaves, leaf)
    lanes = bits(approx <= query.threshold)
    while lanes:
        lane = last_bit(lanes)
        number = trees.numbers[leaf, lane]
        age = window.learned[0] - 1 - number
        if number >= 0 and age < window.size:
            refine(search, window, number % window.size, age)
        lanes &= bits(approx <= query.threshold) & ((1 << lane) - 1)


def no_trees(columns: int) -> KdTrees:
    """Make an index of no examples."""
    return KdTrees(
        indexed=0,
        roots=np.zeros(0, np.int64),
        nodes=np.zeros(0, KD_NODE),
        lows=empty_blocks(0, columns),
        highs=empty_blocks(0, columns),
        leaves=empty_blocks(0, columns),
        numbers=np.zeros((0, BLOCK), np.int64),
        path=np.zeros(_MAX_DEPTH, KD_VISIT),
        bounds=np.zeros((_MAX_DEPTH, BLOCK), np.float32),
    )


def index_window(
    trees: KdTrees, ends: list[TreeEnd], window: SlidingWindow, query: StructArray
) -> KdTrees:
    """Give the trees with every example of the window in them; updates `ends` in place."""
    learned = int(window.learned[0])
    oldest = max(learned - window.size, 0)
    while ends:
        begin = max(ends[-2].examples if len(ends) > 1 else 0, oldest)
        if ends[-1].examples - begin > _MERGE_RATIO * (learned - ends[-1].examples):
            break
        ends.pop()
    below = ends[-1] if ends else TreeEnd()
    numbers = np.arange(max(below.examples, oldest), learned)
    points = (window.values[numbers % window.size] - window.columns["origin"]).astype(np.float32)
    order = np.arange(len(points))
    _kd_sort(points.copy(), order, window, query, np.zeros((_SORT_STACK, 2), np.int64))
    padding = -len(order) % BLOCK
    leaves = in_blocks(points[np.pad(order, (0, padding), "edge")])
    placed = np.pad(numbers[order], (0, padding), constant_values=-1).reshape(-1, BLOCK)
    nodes, lows, highs = _nodes_above(leaves, below)
    ends.append(TreeEnd(learned, below.leaves + len(leaves), below.nodes + len(nodes)))
    return trees._replace(
        indexed=learned,
        roots=np.array([tree.nodes - 1 for tree in ends], np.int64),
        nodes=_stacked(trees.nodes, below.nodes, nodes),
        lows=_stacked(trees.lows, below.nodes, lows),
        highs=_stacked(trees.highs, below.nodes, highs),
        leaves=_stacked(trees.leaves, below.leaves, leaves),
        numbers=_stacked(trees.numbers, below.leaves, placed),
    )


def _stacked(stack: StructArray, height: int, rows: StructArray) -> StructArray:
    """Put `rows` on top of the first `height` rows of `stack`, which grows if it must."""
    end = height + len(rows)
    if end > len(stack):
        stack = grown(stack[:height], (end + end // 2, *stack.shape[1:]))
    stack[height:end] = rows
    return stack


def _nodes_above(leaves: Float32s, below: TreeEnd) -> tuple[StructArray, Float32s, Float32s]:
    """Make the nodes above some leaves, level by level, and their children's boxes."""
    # A box with a missing value in it has no bounds in that column.
    low = np.nan_to_num(leaves.min(axis=2), nan=-np.inf)
    high = np.nan_to_num(leaves.max(axis=2), nan=np.inf)
    nodes = np.zeros(0, KD_NODE)
    lows: list[Float32s] = []
    highs: list[Float32s] = []
    first = below.leaves
    while len(low) > 1 or not lows:
        starts = np.arange(0, len(low), BLOCK)
        level = np.zeros(len(starts), KD_NODE)
        level["first"], level["has_leaves"] = first + starts, not lows
        level["children"] = np.minimum(len(low) - starts, BLOCK)
        padded = np.minimum(np.arange(len(starts) * BLOCK), len(low) - 1)
        lows.append(in_blocks(low[padded]))
        highs.append(in_blocks(high[padded]))
        low, high = lows[-1].min(axis=2), highs[-1].max(axis=2)
        first = below.nodes + len(nodes)
        nodes = _stacked(nodes, len(nodes), level)[: len(nodes) + len(level)]
    return nodes, np.concatenate(lows), np.concatenate(highs)


@kernel
def _kd_sort(
    points: Float32s, order: Ints, window: SlidingWindow, query: StructArray, stack: Ints
) -> None:
    """Sort `points` and `order` as a k-d tree in which every aligned run of 32ⁿ is a cell."""
    for column in range(points.shape[1]):
        _rescale(points, column, window, query)
    stack[0, 0], stack[0, 1], height = 0, len(points), 1
    while height > 0:
        height -= 1
        begin, end = stack[height, 0], stack[height, 1]
        if end - begin <= BLOCK:
            continue
        run = BLOCK
        while run * BLOCK < end - begin:
            run *= BLOCK
        middle = begin + (end - begin + run - 1) // run // 2 * run
        _select(points, order, _widest(points, begin, end), begin, end - 1, middle)
        stack[height, 0], stack[height, 1] = middle, end
        stack[height + 1, 0], stack[height + 1, 1] = begin, middle
        height += 2


@inline
def _rescale(points: Float32s, column: int, window: SlidingWindow, query: StructArray) -> None:
    """Bring a column to the units of distance; values that must match span their weight."""
    scale = scale_of(window, np.uint64(column), query[0].scale)
    if window.kinds[column] == CATEGORICAL or query[0].metric == HAMMING:
        widest = 1e-30
        for row in range(len(points)):
            widest = abs(points[row, column]) if abs(points[row, column]) > widest else widest
        scale = 1.0 / widest
    scale *= window.columns[column].weight
    for row in range(len(points)):
        value = points[row, column] * scale
        points[row, column] = min(max(value, -_FAR), _FAR) if value == value else _MISSING_AT


@inline
def _widest(points: Float32s, begin: int, end: int) -> int:
    """Find the column in which a sample of the points varies most."""
    stride = (end - begin) // _SPLIT_SAMPLE
    widest, most = 0, 0.0
    for column in range(points.shape[1]):
        total = squares = 0.0
        for sample in range(_SPLIT_SAMPLE):
            gap = np.float64(points[begin + sample * stride, column] - points[begin, column])
            total += gap
            squares += gap * gap
        if squares - total * total / _SPLIT_SAMPLE > most:
            widest, most = column, squares - total * total / _SPLIT_SAMPLE
    return widest


@inline
def _select(points: Float32s, order: Ints, column: int, low: int, high: int, middle: int) -> None:
    """Partition by quickselect: no point before `middle` has more in the column than one after."""
    while low < high:
        pivot = points[low + (low * 7919 + high * 104_729) % (high - low + 1), column]
        left, right = low, high
        while left <= right:
            while points[np.uint64(left), column] < pivot:
                left += 1
            while points[np.uint64(right), column] > pivot:
                right -= 1
            if left <= right:
                _swap(points, order, np.uint64(left), np.uint64(right))
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right


@inline
def _swap(points: Float32s, order: Ints, one: np.uint64, other: np.uint64) -> None:
    order[one], order[other] = order[other], order[one]
    for column in range(points.shape[1]):
        points[one, column], points[other, column] = points[other, column], points[one, column]
