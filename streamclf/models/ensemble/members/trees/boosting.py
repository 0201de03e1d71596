"""Fits a forest by Newton boosting of the log loss (Friedman 2001; Chen and Guestrin 2016).

Two things keep a fit cheap. A tree's splits are chosen to tell one random half of the outputs from
the other, but its leaves score them all, so many classes need few more trees than two do (after
Iosipoi and Vakhrushev 2022, "SketchBoost"). And most trees keep their splits from the last fit, and
only have their leaves scored again.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, kernel
from streamclf.models.ensemble.members.trees.design_matrix import design_matrix
from streamclf.models.ensemble.members.trees.forest import (
    DEPTH,
    MOST_OUTPUTS,
    NODES,
    Forest,
    descend,
    empty_forest,
    leaves_only,
)
from streamclf.models.ensemble.members.trees.training_sample import TrainingSample
from streamclf.models.ensemble.members.trees.tree_grower import DAMPING, tree_grower

_Singles = NDArray[np.float32]

_FOR_TWO, _FOR_MANY = (48, 0.15), (96, 0.22)  # The trees and their learning rate, by the outputs.
_TURNS = 5  # A tree is grown anew in one fit out of so many.
_GROWING_EXAMPLES = 1 << 14  # Splits are chosen on so many at most, and leaves scored on all.
_LONGEST_STEP = 4.0  # In nats, before the learning rate. Newton's steps overshoot on a rare class.
_LEAST_PROBABILITY = np.float32(1e-12)  # It keeps products clear of slow, subnormal numbers.
_BLOCK = 64  # So many examples walk a tree side by side.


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
    proba = _initial_probabilities(examples, targets, count)

    trees, rate = _FOR_TWO if count == 2 else _FOR_MANY
    nodes, reusable = _carried_over(previous.nodes, design.inputs, trees)
    scores = np.zeros((trees, NODES, count), np.float32)
    gradients, hessians = np.zeros((2, len(targets)), np.float32)
    reached, sums = np.zeros(len(targets), np.uint32), np.zeros((2, NODES, count), np.float32)
    random = np.random.RandomState(number)  # Unlike `Generator`, its draws never change.
    stride = -(-len(targets) // _GROWING_EXAMPLES)
    growing = slice(number % stride, None, stride)
    with tree_grower(np.ascontiguousarray(design.cells[growing]), number) as grower:
        for at in range(trees):
            if not reusable[at] or at % _TURNS == number % _TURNS:
                half = (random.permutation(count) % 2).astype(np.float32)
                _differentiate(proba, targets, weights, half, gradients, hessians)
                nodes[at] = grower.grow(gradients[growing].copy(), hessians[growing].copy())
            _find_leaves(nodes[at], design.cells, reached)
            _score_leaves(reached, targets, weights, proba, sums, scores[at], rate)
    nodes["input"] = design.inputs[nodes["input"]]
    priors = np.log(np.where(masses > 0, masses, 1.0))
    return Forest(
        nodes, scores, design.pairs, design.categories, design.statistics, outputs, priors
    )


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
    proba = np.empty((len(targets), outputs), np.float32)
    for rows, shares in (proba[:older], masses * kept / offered), (proba[older:], masses):
        rows[:] = shares / shares.sum()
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
    proba: _Singles,
    targets: Ints,
    weights: _Singles,
    half: _Singles,
    gradients: _Singles,
    hessians: _Singles,
) -> None:
    """Fill the derivatives of the loss by a score that is added to the outputs in `half`."""
    for row in range(np.uint64(len(proba))):
        inside = np.float32(0.0)
        for output in range(np.uint64(len(half))):
            inside += half[output] * proba[row, output]
        gradients[row] = weights[row] * (inside - half[targets[row]])
        hessians[row] = weights[row] * max(inside * (1.0 - inside), 1e-6)


@kernel
def _find_leaves(tree: StructArray, cells: Floats, reached: NDArray[np.uint32]) -> None:
    for begin in range(0, len(cells), _BLOCK):
        rows = np.uint64(begin), np.uint64(min(begin + _BLOCK, len(cells)))
        for row in range(*rows):
            reached[row] = descend(tree, np.uint32(0), cells[row])
        for _ in range(DEPTH - 1):
            for row in range(*rows):
                reached[row] = descend(tree, reached[row], cells[row])


@kernel
def _score_leaves(
    reached: NDArray[np.uint32],
    targets: Ints,
    weights: _Singles,
    proba: _Singles,
    sums: _Singles,
    scores: _Singles,
    rate: float,
) -> None:
    """Fill a tree's `scores` by a Newton step, and update `proba`. `sums` is zero between calls."""
    residuals, curvatures = sums[0], sums[1]
    rows, outputs, one = np.uint64(len(proba)), np.uint64(proba.shape[1]), np.float32(1.0)
    for row in range(rows):
        leaf, weight = reached[row], weights[row]
        for output in range(outputs):
            share = proba[row, output]
            residuals[leaf, output] -= weight * share
            curvatures[leaf, output] += weight * share * (one - share)
        residuals[leaf, targets[row]] += weight
    factors, shrinkage = residuals, rate * (1.0 - 1.0 / outputs)
    for node in range(NODES):
        for output in range(outputs):
            step = residuals[node, output] / (curvatures[node, output] + DAMPING)
            scores[node, output] = shrinkage * min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
            factors[node, output] = math.exp(scores[node, output])
    for row in range(rows):
        leaf, total = reached[row], np.float32(0.0)
        for output in range(outputs):
            total += proba[row, output] * factors[leaf, output]
        scale = one / total
        for output in range(outputs):
            share = proba[row, output] * factors[leaf, output] * scale
            proba[row, output] = max(share, _LEAST_PROBABILITY)
    for node in range(NODES):
        for output in range(outputs):
            residuals[node, output] = curvatures[node, output] = 0.0
