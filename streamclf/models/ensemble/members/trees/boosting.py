"""Fits a forest by Newton boosting of the log loss (Friedman 2001; Chen and Guestrin 2016).

Two things keep a fit cheap. A tree's splits are chosen to tell one random half of the outputs from
the other, but its leaves score them all, so many classes need few more trees than two do (after
Iosipoi and Vakhrushev 2022, "SketchBoost"). And most trees keep their splits from the last fit, and
only have their leaves scored again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, kernel
from streamclf.jit.simd import filled, load, maximum, store, total
from streamclf.models.ensemble.members.trees.design_matrix import design_matrix
from streamclf.models.ensemble.members.trees.forest import (
    DEPTH,
    INPUTS_PER_COLUMN,
    MOST_OUTPUTS,
    NODES,
    Forest,
    empty_forest,
    first_input,
    leaves_only,
)
from streamclf.models.ensemble.members.trees.input_selection import select_inputs
from streamclf.models.ensemble.members.trees.training_sample import TrainingSample
from streamclf.models.ensemble.members.trees.tree_grower import DAMPING, OFFERED_SHARE, tree_grower

_Singles = NDArray[np.float32]

_FOR_TWO, _FOR_MANY = (48, 0.15), (96, 0.22)  # The trees and their learning rate, by the outputs.
_TURNS = 5  # A tree is grown anew in one fit out of so many.
_GROWING_EXAMPLES = 1 << 14  # Splits are chosen on so many at most, and leaves scored on all.
_LONGEST_STEP = 4.0  # In nats, before the learning rate. Newton's steps overshoot on a rare class.
_LEAST_PROBABILITY = np.float32(1e-12)  # It keeps products clear of slow, subnormal numbers.
_LANES = 8  # A row of probabilities is padded to a multiple of this, which fills a SIMD register.
_BLOCK = 64  # So many examples walk a tree side by side.


class _Fitting(NamedTuple):
    """The examples, and what the trees so far say of them."""

    targets: Ints  # [example]: its output
    weights: _Singles  # [example]
    proba: _Singles  # [example, output], padded to whole lanes


def fit_forest(sample: TrainingSample, previous: Forest, number: int) -> Forest:
    """Do a model's fit of this number. The result depends on nothing but the arguments."""
    examples = sample.examples
    labels, weights = examples["fitted_label"].astype(np.int64), examples["fitted_weight"].copy()
    masses = np.bincount(labels, weights * examples["stands_for"])
    if np.count_nonzero(masses) < 2:
        return empty_forest()
    ranks = np.argsort(np.argsort(-masses, kind="stable"))
    outputs = np.where(masses > 0, np.minimum(ranks, MOST_OUTPUTS - 1), -1)
    targets, count = outputs[labels], int(outputs.max()) + 1
    design = design_matrix(sample, targets, count, previous.pairs)
    fitting = _Fitting(targets, weights, _initial_probabilities(examples, targets, count))

    trees, rate = _FOR_TWO if count == 2 else _FOR_MANY
    nodes, reusable = _carried_over(previous.nodes, design.inputs, trees)
    scores = np.zeros((trees, NODES, count), np.float32)
    gradients, hessians = np.zeros((2, len(targets)), np.float32)
    reached, half = np.zeros((trees, len(targets)), np.uint8), np.zeros_like(fitting.proba[0])
    kept = reusable & (np.arange(trees) % _TURNS != number % _TURNS)
    _find_leaves(nodes, np.flatnonzero(kept), design.cells, reached)
    random = np.random.RandomState(number)  # Unlike `Generator`, its draws never change.
    stride = -(-len(targets) // _GROWING_EXAMPLES)
    growing = slice(number % stride, None, stride)
    splits = nodes["input"][reusable][nodes["threshold"][reusable] < math.inf]
    offered = select_inputs(design.cells, targets, np.bincount(splits), random)
    sums, scored = np.zeros((3, NODES, len(half)), np.float32), 0
    with tree_grower(design.cells[growing].take(offered, axis=1), number) as grower:
        for at in np.flatnonzero(~kept).tolist():
            _score_trees(fitting, reached[scored:at], sums, scores[scored:at], rate)
            half[:count], scored = random.permutation(count) % 2, at
            _differentiate(fitting, half, gradients, hessians)
            nodes[at] = grower.grow(gradients[growing].copy(), hessians[growing].copy())
            nodes["input"][at] = offered[nodes["input"][at]]
            _find_leaves(nodes, np.array([at]), design.cells, reached)
    _score_trees(fitting, reached[scored:], sums, scores[scored:], rate)
    nodes["input"] = design.inputs[nodes["input"]]
    priors = np.log(np.where(masses > 0, masses, 1.0))
    inputs = design.pairs, design.categories, design.statistics
    return Forest(nodes, scores, *inputs, outputs, priors, _reliance(nodes, design.complete))


def _reliance(nodes: StructArray, complete: NDArray[np.bool_]) -> Floats:
    """Give each `complete` column the share of the first splits that it won when it was offered."""
    roots = nodes["input"][nodes["child"][:, 0] > 0, 0].astype(np.int64) - first_input(0)
    counts = np.bincount(roots[roots >= 0] // INPUTS_PER_COLUMN, minlength=len(complete))
    shares = counts * complete / max(OFFERED_SHARE * len(roots), 1)
    return np.append(shares, 1 - shares.sum())


def _initial_probabilities(examples: StructArray, targets: Ints, outputs: int) -> _Singles:
    """Give each example the outputs' shares, as thinning has left them among those of its age.

    The trees add to these, so they learn the stream's probabilities and not the sample's.
    """
    stands_for, weights = examples["stands_for"], examples["fitted_weight"]
    thinned = np.flatnonzero(stands_for > 1)
    older = thinned[-1] + 1 if len(thinned) else 0
    masses = np.bincount(targets, weights * stands_for)
    kept = np.bincount(targets[:older], minlength=outputs) + 1.0
    offered = np.bincount(targets[:older], stands_for[:older], outputs) + 1.0
    proba = np.zeros((len(targets), -(-outputs // _LANES) * _LANES), np.float32)
    for rows, shares in (proba[:older], masses * kept / offered), (proba[older:], masses):
        rows[:, :outputs] = shares / shares.sum()
    return proba


def _carried_over(
    previous: StructArray, inputs: Ints, trees: int
) -> tuple[StructArray, NDArray[np.bool_]]:
    """Give the last fit's trees, renumbered for a matrix of `inputs`, and say which are of use."""
    nodes = leaves_only(trees)
    nodes[: len(previous)] = previous[:trees]
    places = np.minimum(np.searchsorted(inputs, nodes["input"]), len(inputs) - 1)
    reusable = (inputs[places] == nodes["input"]).all(axis=1) & (nodes["child"][:, 0] > 0)
    nodes["input"] = places
    return nodes, reusable


@kernel
def _differentiate(
    fitting: _Fitting, half: _Singles, gradients: _Singles, hessians: _Singles
) -> None:
    """Fill the derivatives of the loss by a score that is added to the outputs in `half`."""
    targets, weights, proba = fitting
    for row in range(len(proba)):
        partial = filled(np.float32(0), _LANES)
        for at in range(0, len(half), _LANES):
            partial = partial + load(half, (at,), _LANES) * load(proba, (row, at), _LANES)
        inside = total(partial)
        gradients[row] = weights[row] * (inside - half[targets[row]])
        hessians[row] = weights[row] * max(inside * (1.0 - inside), 1e-6)


@inline
def _descend(tree: StructArray, at: np.uint8, inputs: Floats) -> np.uint8:
    """Take one step from a node towards its leaf."""
    node = tree[at]
    return np.uint8(node.child + np.uint32(inputs[node.input] > node.threshold))


@kernel
def _find_leaves(
    nodes: StructArray, trees: Ints, cells: Floats, reached: NDArray[np.uint8]
) -> None:
    """Move these trees' rows of `reached` from the root to each example's leaf."""
    for begin in range(0, len(cells), _BLOCK):
        rows = np.uint64(begin), np.uint64(min(begin + _BLOCK, len(cells)))
        for at in trees:
            tree, places = nodes[at], reached[at]
            for _ in range(DEPTH):
                for row in range(*rows):
                    places[row] = _descend(tree, places[row], cells[row])


@kernel
def _score_trees(
    fitting: _Fitting, reached: NDArray[np.uint8], sums: _Singles, scores: _Singles, rate: float
) -> None:
    """Fill the `scores` of some trees in turn, each by a Newton step, and update `proba`."""
    for tree in range(len(reached)):
        _score_leaves(fitting, reached[tree], sums, scores[tree], rate)


@inline
def _score_leaves(
    fitting: _Fitting, reached: NDArray[np.uint8], sums: _Singles, scores: _Singles, rate: float
) -> None:
    """Do one tree. `sums` gets each leaf's expected labels, curvatures and actual labels."""
    targets, weights, proba = fitting
    expected, curvatures, actual, width = sums[0], sums[1], sums[2], proba.shape[1]
    for node in range(NODES):
        for output in range(width):
            expected[node, output] = curvatures[node, output] = actual[node, output] = 0.0
    for row in range(len(proba)):
        leaf, weight = reached[row], weights[row]
        for at in range(0, width, _LANES):
            shares = load(proba, (row, at), _LANES)
            weighted = shares * weight
            store(expected, (leaf, at), load(expected, (leaf, at), _LANES) + weighted)
            curvature = weighted * (1 - shares) + load(curvatures, (leaf, at), _LANES)
            store(curvatures, (leaf, at), curvature)
        actual[leaf, targets[row]] += weight
    factors, outputs = expected, scores.shape[1]
    shrinkage = rate * (1.0 - 1.0 / outputs)
    for node in range(NODES):
        for output in range(outputs):
            residual = actual[node, output] - expected[node, output]
            step = residual / (curvatures[node, output] + DAMPING)
            scores[node, output] = shrinkage * min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
            factors[node, output] = math.exp(scores[node, output])
        for output in range(outputs, width):
            factors[node, output] = 0.0
    for row in range(len(proba)):
        leaf, partial = reached[row], filled(np.float32(0), _LANES)
        for at in range(0, width, _LANES):
            partial = partial + load(proba, (row, at), _LANES) * load(factors, (leaf, at), _LANES)
        scale = np.float32(1) / total(partial)
        for at in range(0, width, _LANES):
            shares = load(proba, (row, at), _LANES) * load(factors, (leaf, at), _LANES) * scale
            store(proba, (row, at), maximum(shares, _LEAST_PROBABILITY))
