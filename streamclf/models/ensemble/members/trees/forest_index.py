"""Finds an event's leaf in every tree at once, without walking any.

Each tree has a word with a bit for each leaf. A split that sends the event right rules out the
leaves to its left, and the event's leaf is the leftmost that remains (Lucchese et al. 2015,
"QuickScorer"). With each input's thresholds in order, what a value rules out in all the trees is
one row of a table. So an event costs a short search and a row for each of its values.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, int64
from streamclf.jit.arrays import aligned
from streamclf.jit.simd import bits, count_bits, filled, last_bit, load, store
from streamclf.models.ensemble.members.trees.category_index import find_category, index_categories
from streamclf.models.ensemble.members.trees.forest import (
    ABSENT_INPUT,
    DEPTH,
    DIFFERENCES,
    INPUTS_PER_COLUMN,
    LEAVES,
    MOST_OUTPUTS,
    NODES,
    Forest,
    first_input,
)

_TREES, _OUTPUTS = 48, 8  # So many of each are taken together in SIMD registers.
_STRIDE = 16  # So many thresholds are compared at once.
_ALL_LEAVES = (1 << LEAVES) - 1


class ForestIndex(NamedTuple):
    """A forest's trees, rearranged. Leaves are numbered from the right, and floats are padded."""

    categories: StructArray  # finds those of the forest
    starts: Ints  # [input, and one more]: its first split
    remaining: NDArray[np.uint32]  # [split, tree]: the leaves for a value just above the threshold
    thresholds: Floats  # [split], by input and then rising
    pivots: Floats  # one in `_STRIDE` of those
    scores: NDArray[np.float32]  # [tree, leaf, output], flattened


class ScoringBuffers(NamedTuple):
    numbers: Floats  # [input]: `ABSENT_INPUT` between events
    splits: Ints  # for each input of the event, the last that it exceeds
    leaves: NDArray[np.uint32]  # [tree]: those that remain
    scores: NDArray[np.float32]  # [output]: the result


def new_scoring_buffers(index: ForestIndex, columns: int) -> ScoringBuffers:
    return ScoringBuffers(
        numbers=np.full(first_input(columns), ABSENT_INPUT),
        splits=np.zeros(first_input(columns), np.int64),
        leaves=np.zeros(index.remaining.shape[1], np.uint32),
        scores=np.zeros(MOST_OUTPUTS, np.float32),
    )


def index_forest(forest: Forest) -> ForestIndex:
    nodes, trees = forest.nodes.ravel(), len(forest.nodes)
    children = np.arange(len(nodes)) // NODES * NODES + nodes["child"]
    splits = np.flatnonzero(children != np.arange(len(nodes)))
    splits = splits[np.lexsort((nodes["threshold"][splits], nodes["input"][splits]))]
    left = children[splits]
    sizes, firsts = _leaf_ranges(len(nodes), splits, left)

    inputs = nodes["input"][splits]
    starts = np.searchsorted(inputs, np.arange(int(inputs.max(initial=0)) + 2))
    remaining = aligned((len(splits), -(-trees // _TREES) * _TREES), np.uint32, _ALL_LEAVES)
    ruled_out = ((1 << sizes[left]) - 1) << firsts[left]
    remaining[np.arange(len(splits)), splits // NODES] = ~ruled_out & _ALL_LEAVES
    for begin, end in pairwise(np.unique(starts).tolist()):
        np.bitwise_and.accumulate(remaining[begin:end], out=remaining[begin:end])

    leaves = np.setdiff1d(np.concatenate([np.arange(trees) * NODES, left, left + 1]), splits)
    scores = np.zeros((trees, LEAVES, forest.scores.shape[2]), np.float32)
    scores[leaves // NODES, firsts[leaves]] = forest.scores[leaves // NODES, leaves % NODES]
    thresholds = nodes["threshold"][splits]
    floats = thresholds, thresholds[::_STRIDE], scores.ravel()
    padded = (np.pad(part, (0, _STRIDE)) for part in floats)
    return ForestIndex(index_categories(forest.categories), starts, remaining, *padded)


def _leaf_ranges(nodes: int, splits: Ints, left: Ints) -> tuple[Ints, Ints]:
    """Give how many leaves each node has under it, and the lowest number among them."""
    sizes = np.ones(nodes, np.int64)
    for _ in range(DEPTH):
        sizes[splits] = sizes[left] + sizes[left + 1]
    if (sizes > LEAVES).any():
        raise ValueError("a tree has a count of leaves out of range")
    firsts = LEAVES - sizes  # That is right for a root, whose leftmost leaf has the highest number.
    for _ in range(DEPTH):
        firsts[left + 1] = firsts[splits]
        firsts[left] = firsts[splits] + sizes[left + 1]
    return sizes, firsts.clip(0, LEAVES - 1)


_first_input = inline(first_input)


@inline
def _count_below(rising: Floats, begin: int, end: int, value: float) -> int:
    """Count those of `rising[begin:end]` that are below a value, up to `_STRIDE`."""
    below = bits(load(rising, (begin,), _STRIDE) < value)
    return int64(count_bits(below & ((1 << min(end - begin, _STRIDE)) - 1)))


@inline
def _list_split(index: ForestIndex, input_: int, value: float, splits: Ints, count: int) -> int:
    """Append the last split that an input's value exceeds, if any, and return the new count."""
    if input_ + 1 >= len(index.starts):
        return count
    begin, end = index.starts[np.uint64(input_)], index.starts[np.uint64(input_ + 1)]
    if begin == end:
        return count
    first, last, passed = -(-begin // _STRIDE), -(-end // _STRIDE), 0
    for at in range(first, last, _STRIDE):
        passed += _count_below(index.pivots, at, last, value)
    near = max((first + passed - 1) * _STRIDE, begin)
    split = splits[np.uint64(count)] = near + _count_below(index.thresholds, near, end, value) - 1
    return count + int64(split >= begin)


@inline
def score_event(
    forest: Forest, index: ForestIndex, event: StructArray, buffers: ScoringBuffers
) -> None:
    """Fill `buffers.scores` by output. A missing value goes left at every split."""
    numbers, splits, count = buffers.numbers, buffers.splits, int64(0)
    for at in range(len(event)):
        first = _first_input(int64(event[at].column))
        if event[at].categorical:
            category = find_category(index.categories, len(forest.categories), event[at].value)
            statistics = forest.statistics[category]
            for part in range(INPUTS_PER_COLUMN):
                count = _list_split(index, first + part, statistics[part], splits, count)
        else:
            numbers[first] = event[at].value
            count = _list_split(index, first, event[at].value, splits, count)
    for at in range(DIFFERENCES):
        difference = numbers[forest.pairs[at, 0]] - numbers[forest.pairs[at, 1]]
        count = _list_split(index, at, difference, splits, count)
    for at in range(len(event)):
        numbers[_first_input(int64(event[at].column))] = ABSENT_INPUT

    for tree in range(0, len(buffers.leaves), _TREES):
        leaves = filled(np.uint32(_ALL_LEAVES), _TREES)
        for at in range(count):
            leaves = leaves & load(index.remaining, (splits[at], tree), _TREES)
        store(buffers.leaves, (tree,), leaves)
    outputs = forest.scores.shape[2]
    for output in range(0, outputs, _OUTPUTS):
        sums = filled(np.float32(0), _OUTPUTS)
        for tree in range(len(forest.nodes)):
            leaf = tree * LEAVES + last_bit(int64(buffers.leaves[np.uint64(tree)]) | 1)
            sums = sums + load(index.scores, (leaf * outputs + output,), _OUTPUTS)
        store(buffers.scores, (output,), sums)
