"""Orders events so that a label for each of the first few tells most about the others.

The closest calls alone are often odd events, and alike. So each next one is that whose label would
most reduce the variance of a Gaussian process at the uncertain events, given the latest labelled
ones and those before it in the order: Cohn, Ghahramani and Jordan (1996), "Active learning with
statistical models".
"""

import numpy as np

from streamclf.jit import Floats

_NOISE = 0.3  # A label's variance, where the process has one.


def covering_order(
    prior: Floats, uncertainties: Floats, freshness: Floats, count: int
) -> list[int]:
    """Choose `count` candidates. The covariance `prior` goes on after them, to labelled events."""
    size = len(uncertainties)
    known, cross = prior[size:, size:] + _NOISE * np.eye(len(prior) - size), prior[size:, :size]
    covariance = prior[:size, :size] - cross.T @ np.linalg.solve(known, cross)
    doubt = uncertainties / np.square(1 + uncertainties)  # This is p(1 - p) between two classes.
    chosen: list[int] = []
    for _ in range(count):
        variances = np.diag(covariance) + _NOISE
        gains = doubt * freshness * (np.square(covariance) @ np.sqrt(doubt)) / variances
        gains[chosen] = -1
        chosen.append(at := int(gains.argmax()))
        covariance = covariance - np.outer(covariance[at], covariance[at]) / variances[at]
    return chosen
