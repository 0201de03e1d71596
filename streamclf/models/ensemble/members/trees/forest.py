"""Fitted trees, in the form in which they are fitted and saved.

The trees read a row of *inputs*. The first few are differences between two numbers. Then each
column has its own: its number, or else the statistics of its category. A leaf has a score for each
*output*, which is a class, or all the rarest classes together.
"""

import math
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, struct_dtype
from streamclf.persist.state import State

_Columns = TypeVar("_Columns", int, Ints)

DEPTH, LEAVES = 8, 32
"""The most that a tree may have."""
NODES = 2 * LEAVES

TREE_NODE = struct_dtype(
    threshold=np.float64,  # an input above it goes to `child + 1`; infinite in a leaf
    input=np.uint32,
    child=np.uint32,  # a leaf is its own child, so every walk can take DEPTH steps with no branch
)

DIFFERENCES, INPUTS_PER_COLUMN = 8, 4
MOST_OUTPUTS = 64
ABSENT_INPUT = -1e35
"""What stands for a missing value. It is below every number, so one split can set it apart."""


class Forest(NamedTuple):
    """The result of a fit. With no trees, it has no opinion."""

    nodes: StructArray  # [tree, node] of TREE_NODE; the root is first
    scores: NDArray[np.float32]  # [tree, node, output]: in nats, for the leaves
    pairs: Ints  # [difference, 2]: the two inputs; zeros for one that is not in use
    categories: Floats  # [category]: their codes, rising
    statistics: Floats  # [category and then any other, input of its column]
    outputs: Ints  # [class]: its output, or -1 if the fit had no example of it
    priors: Floats  # [class]: its score before any tree
    reliance: Floats  # [column]: the trust that is lost without it; and then what is left of one


def empty_forest() -> Forest:
    return Forest(
        nodes=leaves_only(0),
        scores=np.zeros((0, NODES, 0), np.float32),
        pairs=np.zeros((DIFFERENCES, 2), np.int64),
        categories=np.zeros(0),
        statistics=np.zeros((1, INPUTS_PER_COLUMN)),
        outputs=np.zeros(0, np.int64),
        priors=np.zeros(0),
        reliance=np.ones(1),
    )


def first_input(column: _Columns) -> _Columns:
    return DIFFERENCES + column * INPUTS_PER_COLUMN


def leaves_only(trees: int) -> StructArray:
    """Make the nodes of trees that have no splits."""
    nodes = np.zeros((trees, NODES), TREE_NODE)
    nodes["threshold"], nodes["child"] = math.inf, np.arange(NODES)
    return nodes


def without(forest: Forest, columns: Ints, classes: Ints) -> Forest:
    """Give a forest that takes these columns for missing, and does not know these classes."""
    nodes, pairs, outputs = forest.nodes.copy(), forest.pairs.copy(), forest.outputs.copy()
    gone = first_input(columns)[:, None] + np.arange(INPUTS_PER_COLUMN)
    nodes["threshold"][np.isin(nodes["input"], gone)] = math.inf
    pairs[np.isin(pairs, gone).any(axis=1)] = 0
    outputs[classes[classes < len(outputs)]] = -1
    reliance = forest.reliance.copy()
    reliance[columns[columns < len(reliance) - 1]] = 0
    return forest._replace(nodes=nodes, pairs=pairs, outputs=outputs, reliance=reliance)


def only_categories(forest: Forest, codes: Floats) -> Forest:
    """Give a forest that knows no categories but these."""
    stays = np.isin(forest.categories, codes)
    statistics = forest.statistics[np.append(stays, True)]
    return forest._replace(categories=forest.categories[stays], statistics=statistics)


def forest_state(forest: Forest) -> State:
    return State(parameters=_parameters(), arrays=forest._asdict())


def restored_forest(state: State, columns: int) -> Forest:
    state.require("forest", 1, **_parameters())
    nodes = state.array("nodes", TREE_NODE, (None, NODES))
    scores = state.array("scores", np.float32, (*nodes.shape, None))
    categories, outputs = state.array("categories", np.float64), state.array("outputs", np.int64)
    statistics = state.array("statistics", np.float64, (len(categories) + 1, INPUTS_PER_COLUMN))
    pairs = state.array("pairs", np.int64, (DIFFERENCES, 2))
    inputs = np.append(nodes["input"], pairs)
    farthest = nodes["child"].astype(np.int64) + (nodes["child"] != np.arange(NODES))
    if (
        (farthest >= NODES).any()
        or (nodes["threshold"][farthest == np.arange(NODES)] < math.inf).any()
        or ((inputs < 0) | (inputs >= first_input(columns))).any()
        or (outputs >= scores.shape[2]).any()
        or scores.shape[2] > MOST_OUTPUTS
        or not state.arrays["reliance"].size
    ):
        raise ValueError("a tree points out of range")
    priors = state.array("priors", np.float64, outputs.shape)
    reliance = state.array("reliance", np.float64)
    return Forest(nodes, scores, pairs, categories, statistics, outputs, priors, reliance)


def _parameters() -> dict[str, int]:
    return {"depth": DEPTH, "leaves": LEAVES, "inputs_per_column": INPUTS_PER_COLUMN}
