"""Searching the older part of a large window through trees of bounding boxes.

The boxes are in the columns' own units, so they stay valid as the scales change.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Ints, StructArray, inline, routine, struct_dtype
from streamclf.jit.simd import bits, last_bit, load, lowest, store
from streamclf.models.knn.query import Search
from streamclf.models.knn.rough import to_boxes, to_examples
from streamclf.models.knn.scan import offer, scan
from streamclf.models.knn.window import BLOCK, Singles, Window

DEPTH = 8
NODE = struct_dtype(first=np.int64, children=np.int64, leafy=np.bool_)
"""Its children are the leaves, or the nodes, from `first` on."""
VISIT = struct_dtype(node=np.int64, pending=np.int64)


class Forest(NamedTuple):
    """Holds the examples numbered below `sealed`, some of which have left the window since."""

    sealed: int
    roots: Ints
    nodes: StructArray
    lows: Singles  # [node, column, child]
    highs: Singles
    leaves: Singles  # [leaf, column, example]
    numbers: Ints  # [leaf, example]; -1 for padding
    path: StructArray  # scratch, [depth]
    bounds: Singles  # scratch, [depth, child]


@inline
def find_nearest(search: Search, window: Window, forest: Forest | None, has_text: bool) -> None:
    """Fill `search.nearest`."""
    learned = window.learned[0]
    unsealed = learned
    if forest is not None and not has_text:
        unsealed -= forest.sealed
    scan(search, window, min(unsealed, window.size))
    if forest is not None and unsealed < min(learned, window.size):
        for tree in range(len(forest.roots)):
            _descend(search, window, forest, forest.roots[tree])


@routine
def _descend(search: Search, window: Window, forest: Forest, root: int) -> None:
    """Depth first, and of a node's children the nearest first."""
    query = search.query[0]
    depth, entering = 0, True
    forest.path[0].node = root
    while depth >= 0:
        visit = forest.path[depth]
        node = forest.nodes[visit.node]
        if entering:
            query.effort += 2
            store(
                forest.bounds, (depth, 0), to_boxes(search, forest.lows, forest.highs, visit.node)
            )
            for child in range(node.children, BLOCK):
                forest.bounds[depth, child] = np.inf
            visit.pending = (1 << node.children) - 1
            entering = False
        bounds = load(forest.bounds, (depth, 0), BLOCK)
        least = lowest(bounds)
        if visit.pending == 0 or least > query.limit:
            depth -= 1
            continue
        child = last_bit(bits(bounds == least) & visit.pending)
        visit.pending ^= 1 << child
        forest.bounds[depth, child] = np.inf
        if node.leafy:
            _visit_leaf(search, window, forest, node.first + child)
        else:
            depth, entering = depth + 1, True
            forest.path[depth].node = node.first + child


@inline
def _visit_leaf(search: Search, window: Window, forest: Forest, leaf: int) -> None:
    query = search.query[0]
    query.effort += 1
    rough = to_examples(search, forest.leaves, leaf)
    lanes = bits(rough <= query.limit)
    while lanes:
        lane = last_bit(lanes)
        number = forest.numbers[leaf, lane]
        age = window.learned[0] - 1 - number
        if number >= 0 and age < window.size:
            offer(search, window, number % window.size, age)
        lanes &= bits(rough <= query.limit) & ((1 << lane) - 1)
