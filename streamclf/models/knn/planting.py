"""Building the forest. Its trees form a stack, each several times the size of the next.

New examples become a tree together with the smaller trees, so each is replanted only a few times.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Ints, StructArray, inline, kernel
from streamclf.jit.arrays import grown
from streamclf.models.knn.forest import DEPTH, NODE, VISIT, Forest
from streamclf.models.knn.query import HAMMING
from streamclf.models.knn.window import (
    BLOCK,
    CATEGORICAL,
    Singles,
    Window,
    empty_blocks,
    in_blocks,
    scale_of,
)

_RATIO = 4
_SAMPLE = 32
_FAR = 1e18  # Its square is finite in single precision.


class Tree(NamedTuple):
    """Where a tree ends: in example numbers, in leaves and in nodes. Its root is its last node."""

    examples: int = 0
    leaves: int = 0
    nodes: int = 0


def bare(columns: int) -> Forest:
    return Forest(
        sealed=0,
        roots=np.zeros(0, np.int64),
        nodes=np.zeros(0, NODE),
        lows=empty_blocks(0, columns),
        highs=empty_blocks(0, columns),
        leaves=empty_blocks(0, columns),
        numbers=np.zeros((0, BLOCK), np.int64),
        path=np.zeros(DEPTH, VISIT),
        bounds=np.zeros((DEPTH, BLOCK), np.float32),
    )


def plant(forest: Forest, trees: list[Tree], window: Window, query: StructArray) -> Forest:
    """Seal every example in the window; updates `trees`."""
    learned = int(window.learned[0])
    oldest = max(learned - window.size, 0)
    while trees:
        begin = max(trees[-2].examples if len(trees) > 1 else 0, oldest)
        if trees[-1].examples - begin > _RATIO * (learned - trees[-1].examples):
            break
        trees.pop()
    below = trees[-1] if trees else Tree()
    numbers = np.arange(max(below.examples, oldest), learned)
    points = (window.values[numbers % window.size] - window.gauges["origin"]).astype(np.float32)
    order = np.arange(len(points))
    _arrange(points.copy(), order, window, query, np.zeros((64, 2), np.int64))
    padding = -len(order) % BLOCK
    leaves = in_blocks(points[np.pad(order, (0, padding), "edge")])
    placed = np.pad(numbers[order], (0, padding), constant_values=-1).reshape(-1, BLOCK)
    nodes, lows, highs = _branches(leaves, below)
    trees.append(Tree(learned, below.leaves + len(leaves), below.nodes + len(nodes)))
    return forest._replace(
        sealed=learned,
        roots=np.array([tree.nodes - 1 for tree in trees], np.int64),
        nodes=_stacked(forest.nodes, below.nodes, nodes),
        lows=_stacked(forest.lows, below.nodes, lows),
        highs=_stacked(forest.highs, below.nodes, highs),
        leaves=_stacked(forest.leaves, below.leaves, leaves),
        numbers=_stacked(forest.numbers, below.leaves, placed),
    )


def _stacked(stack: StructArray, height: int, rows: StructArray) -> StructArray:
    end = height + len(rows)
    if end > len(stack):
        stack = grown(stack[:height], (end + end // 2, *stack.shape[1:]))
    stack[height:end] = rows
    return stack


def _branches(leaves: Singles, below: Tree) -> tuple[StructArray, Singles, Singles]:
    """The nodes above some leaves, level by level, and their children's boxes."""
    # A box with a missing value in it has no bounds in that column.
    low = np.nan_to_num(leaves.min(axis=2), nan=-np.inf)
    high = np.nan_to_num(leaves.max(axis=2), nan=np.inf)
    nodes = np.zeros(0, NODE)
    lows: list[Singles] = []
    highs: list[Singles] = []
    first = below.leaves
    while len(low) > 1 or not lows:
        starts = np.arange(0, len(low), BLOCK)
        level = np.zeros(len(starts), NODE)
        level["first"], level["leafy"] = first + starts, not lows
        level["children"] = np.minimum(len(low) - starts, BLOCK)
        padded = np.minimum(np.arange(len(starts) * BLOCK), len(low) - 1)
        lows.append(in_blocks(low[padded]))
        highs.append(in_blocks(high[padded]))
        low, high = lows[-1].min(axis=2), highs[-1].max(axis=2)
        first = below.nodes + len(nodes)
        nodes = _stacked(nodes, len(nodes), level)[: len(nodes) + len(level)]
    return nodes, np.concatenate(lows), np.concatenate(highs)


@kernel
def _arrange(points: Singles, order: Ints, window: Window, query: StructArray, stack: Ints) -> None:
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
def _rescale(points: Singles, column: int, window: Window, query: StructArray) -> None:
    """Bring a column to the units of distance; values that must match span their weight."""
    scale = scale_of(window, np.uint64(column), query[0].scale)
    if window.kinds[column] == CATEGORICAL or query[0].metric == HAMMING:
        widest = 1e-30
        for row in range(len(points)):
            widest = abs(points[row, column]) if abs(points[row, column]) > widest else widest
        scale = 1.0 / widest
    scale *= window.gauges[column].weight
    for row in range(len(points)):
        value = points[row, column] * scale
        points[row, column] = min(max(value, -_FAR), _FAR) if value == value else -4.0


@inline
def _widest(points: Singles, begin: int, end: int) -> int:
    """The column in which a sample of the points varies most."""
    stride = (end - begin) // _SAMPLE
    widest, most = 0, 0.0
    for column in range(points.shape[1]):
        total = squares = 0.0
        for sample in range(_SAMPLE):
            gap = np.float64(points[begin + sample * stride, column] - points[begin, column])
            total += gap
            squares += gap * gap
        if squares - total * total / _SAMPLE > most:
            widest, most = column, squares - total * total / _SAMPLE
    return widest


@inline
def _select(points: Singles, order: Ints, column: int, low: int, high: int, middle: int) -> None:
    """Hoare's selection: no point before `middle` has more in the column than one from there on."""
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
def _swap(points: Singles, order: Ints, one: np.uint64, other: np.uint64) -> None:
    order[one], order[other] = order[other], order[one]
    for column in range(points.shape[1]):
        points[one, column], points[other, column] = points[other, column], points[one, column]
