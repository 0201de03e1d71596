"""From neighbours to a class."""

from streamclf.jit import Floats, StructArray, inline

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
        shares[nearest[at].label] += weight
        total += weight
    winner, most = -1, 0.0
    for at in range(len(nearest)):
        if shares[nearest[at].label] > most:
            winner, most = nearest[at].label, shares[nearest[at].label]
    for label in range(len(shares)):
        shares[label] /= max(total, 1.0)
    return winner
