"""How the neighbours vote for a class."""

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, kernel
from streamclf.models.knn.window import FORGOTTEN

VOTES = ("majority", "inverse", "inverse_square")
"""A vote's place here is the power of the distance by which it is divided."""


@inline
def vote(nearest: StructArray, power: int, shares: Floats) -> int:
    """Fill in each class's share and return the winner: in a tie, that of the nearer neighbour.

    When votes go by distance, exact matches share them all.
    """
    for label in range(len(shares)):
        shares[label] = 0.0
    total = 0.0
    for at in range(len(nearest)):
        weight = 1.0
        if power > 0 and nearest[at].distance > nearest[0].distance:
            weight = nearest[0].distance / nearest[at].distance
            weight *= weight if power == 2 else 1.0
        weight *= nearest[at].weight
        shares[nearest[at].label] += weight
        total += weight
    winner, most = -1, 0.0
    for at in range(len(nearest)):
        if shares[nearest[at].label] > most:
            winner, most = nearest[at].label, shares[nearest[at].label]
    for label in range(len(shares)):
        shares[label] /= total or 1.0
    return winner


@kernel
def vote_each(
    neighbours: StructArray, rules: Ints, shares: Floats, choices: NDArray[np.int16]
) -> None:
    """Fill `choices[rule, step]` from each step's neighbours. A rule is a k and a power."""
    for step in range(len(neighbours)):
        found = 0
        while found < neighbours.shape[1] and neighbours[step, found].label != FORGOTTEN:
            found += 1
        for rule in range(len(rules)):
            nearest = neighbours[step, : min(rules[rule, 0], found)]
            choices[rule, step] = vote(nearest, rules[rule, 1], shares) if found else -1
