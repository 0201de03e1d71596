"""Online stacking: a softmax of the members' weighted logits, with weights learned by AdaGrad.

A member's logit is a log-probability up to a constant. An event's logits are kept until its label
comes, so a late label teaches the stacker from what the members said at the time. A *regime* is
one set of weights, for one kind of event.

See Wolpert (1992), "Stacked generalization", and Duchi, Hazan and Singer (2011), "Adaptive
subgradient methods for online learning and stochastic optimization".
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, inline, routine
from streamclf.persist.state import State, by_name

Logits = NDArray[np.int16]
"""One event's logits, as [class, column]. A column of zeros has no opinion."""

MemberReport = dict[str, dict[str, float | None]]
"""Each member's recent `accuracy` and its `weight`, by name."""

LOGIT_UNIT = 1024.0
"""Logits are kept in steps of 1 / LOGIT_UNIT nats, so they span 32 nats either way."""

_LEAST_SCORE = -80.0  # In nats. A known class never gets a probability of exactly zero.
_ACCURACY_FADING = 1e-3  # A member's reported accuracy covers about a thousand labels.


class StackerWeight(NamedTuple):
    """Where a member's weight starts in one regime, and how fast it moves."""

    initial: float
    learning_rate: float
    floor: float = -math.inf  # the least that it may become


class StackerArrays(NamedTuple):
    """What kernels see of a `Stacker`."""

    columns: NDArray[np.uint32]  # [member]: where its logit is
    weights: Floats  # [regime, member]
    learning_rates: Floats  # [regime, member]; zero holds a weight still
    floors: Floats  # [regime, member]: the least weights
    squared_gradients: Floats  # [regime, member]: AdaGrad's accumulator
    correct: Floats  # [member]: the fading count of labels that it would have picked alone
    scored: Floats  # [member]: the fading count of labels on which it had an opinion
    gradient: Floats  # [member]: scratch, zero between calls
    decay: float  # the share of the accumulator that outlives a label
    damping: float  # added to the accumulator, to soften the first steps


class Stacker:
    """Holds the weights of named members in named regimes.

    `columns` gives each member's column of the logits, in the order in which they are summed. A
    member that a regime leaves out has no say in it.
    """

    def __init__(
        self,
        columns: Mapping[str, int],
        regimes: Mapping[str, Mapping[str, StackerWeight]],
        decay: float,
        damping: float,
    ) -> None:
        self._members, self._regimes = list(columns), [str(regime) for regime in regimes]
        silent = StackerWeight(0.0, 0.0)
        table = np.array(
            [[weights.get(name, silent) for name in columns] for weights in regimes.values()],
            np.float64,
        )
        size = table[..., 0].size
        self.learned = np.append(table[..., 0], np.zeros(size + 2 * len(columns)))
        """All that labels change, end to end. Those of the `arrays` are views of it."""
        weights, squared_gradients = self.learned[: 2 * size].reshape(2, *table.shape[:2])
        correct, scored = self.learned[2 * size :].reshape(2, -1)
        self.arrays = StackerArrays(
            columns=np.array(list(columns.values()), np.uint32),
            weights=weights,
            learning_rates=table[..., 1].copy(),
            floors=table[..., 2].copy(),
            squared_gradients=squared_gradients,
            correct=correct,
            scored=scored,
            gradient=np.zeros(len(columns)),
            decay=decay,
            damping=damping,
        )

    def report(self, regime: str) -> MemberReport:
        """Give each member's recent accuracy, and its weight in one regime."""
        arrays, weights = self.arrays, self.arrays.weights[self._regimes.index(regime)]
        rows = zip(self._members, arrays.correct, arrays.scored, weights, strict=True)
        return {
            name: {"accuracy": float(correct / scored) if scored else None, "weight": float(weight)}
            for name, correct, scored, weight in rows
        }

    def state(self) -> State:
        names = "weights", "squared_gradients", "correct", "scored"
        return State(
            parameters={
                "members": list(self._members),
                "regimes": list(self._regimes),
                "logit_unit": LOGIT_UNIT,
            },
            arrays={name: getattr(self.arrays, name) for name in names},
        )

    def restore(self, state: State) -> None:
        """Go by name. A new member has no weight, and a new regime has its initial weights."""
        state.require("stacker", 1, logit_unit=LOGIT_UNIT)
        members, regimes = state.parameters["members"], state.parameters["regimes"]
        for name in "correct", "scored":
            saved = state.array(name, np.float64)
            getattr(self.arrays, name)[:] = by_name(saved, members, self._members)
        for name in "weights", "squared_gradients":
            saved = state.array(name, np.float64, (len(regimes), None))
            for regime, row in zip(self._regimes, getattr(self.arrays, name), strict=True):
                if regime in regimes:
                    row[:] = by_name(saved[regimes.index(regime)], members, self._members)


@inline
def to_logit(nats: float) -> np.int16:
    return np.int16(min(max(nats * LOGIT_UNIT, -32767.0), 32767.0))


@routine
def combine(
    stacker: StackerArrays, regime: int, logits: Logits, known: Floats, classes: int, proba: Floats
) -> int:
    """Fill `proba[:classes]` and return the likeliest class, or -1 if there is none.

    A class takes part if its entry in `known` is positive; the others get zero.
    """
    weights, columns = stacker.weights[regime], stacker.columns
    choice, best = -1, -math.inf
    for c in range(classes):
        score = 0.0
        for m in range(np.uint64(len(weights))):
            score += weights[m] * logits[c, columns[m]]
        proba[c] = score
        if known[c] > 0 and score > best:
            choice, best = c, score
    total = 0.0
    for c in range(classes):
        behind = max((proba[c] - best) / LOGIT_UNIT, _LEAST_SCORE)
        proba[c] = 1.0 if c == choice else math.exp(behind) if known[c] > 0 else 0.0
        total += proba[c]
    if choice >= 0:
        for c in range(classes):
            proba[c] /= total
    return choice


@routine
def update_weights(
    stacker: StackerArrays,
    regime: int,
    logits: Logits,
    proba: Floats,
    classes: int,
    label: int,
    weight: float,
) -> None:
    """Move the regime's weights down the log loss of `proba`, which `combine` made of `logits`."""
    if label >= classes or proba[label] <= 0:
        return
    weights, rates = stacker.weights[regime], stacker.learning_rates[regime]
    squares, gradient = stacker.squared_gradients[regime], stacker.gradient
    for c in range(classes):
        error = weight * (proba[c] - (c == label)) / LOGIT_UNIT
        for m in range(np.uint64(len(weights))):
            gradient[m] += error * logits[c, stacker.columns[m]]
    for m in range(len(weights)):
        squares[m] = stacker.decay * squares[m] + gradient[m] * gradient[m]
        step = rates[m] * gradient[m] / math.sqrt(squares[m] + stacker.damping)
        weights[m] = max(weights[m] - step, stacker.floors[regime, m])
        gradient[m] = 0.0


@routine
def score_members(
    stacker: StackerArrays, logits: Logits, known: Floats, classes: int, label: int
) -> None:
    """Update each member's own accuracy. One that gave every class one logit had no opinion."""
    if label >= classes or known[label] <= 0:
        return
    for m in range(len(stacker.columns)):
        column, rival, least = stacker.columns[m], -32768, 32767
        for c in range(classes):
            if known[c] > 0 and c != label:
                rival = max(rival, logits[c, column])
                least = min(least, logits[c, column])
        own = logits[label, column]
        if least <= rival and not least == rival == own:
            stacker.correct[m] += (own > rival) - _ACCURACY_FADING * stacker.correct[m]
            stacker.scored[m] += 1.0 - _ACCURACY_FADING * stacker.scored[m]
