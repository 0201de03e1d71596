"""The decision, with its label statistics and calibration, against a slow and obvious version."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax

from streamclf.models.base import Answers
from streamclf.models.ensemble.decision import Decider
from streamclf.models.ensemble.members.interface import Logit, Regime, ScreenedRun
from streamclf.models.stacker import LOGIT_UNIT
from tests.models.ensemble.driver import steps_of

CLASSES = 3
RATES = {
    "live": 0.07,
    "recent": 0.025,
    "late": 0.0125,
    "rare_class": 0.07,
    "shuffled": 0.035,
    "sorted": 0.0,
}
LOGITS = (
    Logit(
        "short", {Regime.LIVE: 0.3, Regime.RECENT: 0.3, Regime.LATE: 0.0, Regime.RARE_CLASS: 0.0}
    ),
    Logit("long", {Regime(name): 0.5 for name in RATES}, detects_rare_classes=True),
)


class SlowDecider:
    def __init__(self):
        self.counts, self.recent = np.zeros((2, CLASSES))
        self.latest, self.has_returned, self.changes = 0, False, 0.0
        self.weights = {r: np.array([one.weights.get(r, 0) for one in LOGITS]) for r in RATES}
        self.squares, self.noise = defaultdict(float), defaultdict(lambda: 0.01)
        self.shifts, self.knot_squares = (defaultdict(lambda: np.zeros(10)) for _ in range(2))
        self.regimes_used, self.taught = set(), {"live": 0, "recent": 0, "late": 0}

    @property
    def priors(self):
        return self.counts / max(self.counts.sum(), 1)

    def live_regime(self, nats, by_age):
        rare = self.recent < 0.005 * self.recent.max()
        return "rare_class" if (rare & (nats[:, 1] > 1.8)).any() and by_age != "late" else by_age

    def stopped_regime(self):
        changing = self.changes + 0.02 > 0.5 * (1 - self.priors @ self.priors)
        balanced = np.abs(self.priors - self.recent).sum() < 0.4
        return "shuffled" if self.has_returned and changing and balanced else "sorted"

    def stacked(self, regime, nats):
        return softmax(np.where(self.counts > 0, nats @ self.weights[regime], -np.inf))

    def with_noise(self, regime, proba):
        return proba + self.noise[regime] * (self.priors - proba)

    def knot_shares(self, confidence):
        place = np.clip(logit(confidence) + 2, 0, 8.999)
        return np.maximum(1 - np.abs(np.arange(10) - place), 0)

    def predict(self, nats, by_age, stopped):
        if not self.counts.any():
            return np.zeros(CLASSES)
        live = self.has_returned and not stopped
        usual = max(self.taught, key=self.taught.get)
        by_age = usual if self.taught[by_age] < min(self.taught[usual], 512) else by_age
        regime = self.live_regime(nats, by_age) if live else self.stopped_regime()
        self.regimes_used.add(regime)
        proba = self.with_noise(regime, self.stacked(regime, nats))
        rival, best = np.sort(proba)[-2:]
        factor = np.exp(self.knot_shares(best) @ self.shifts[regime])
        proba[proba.argmax()] *= max(factor, 0.1 + 0.9 * rival / best)
        return proba / proba.sum()

    def learn(self, nats, by_age, label):
        if self.counts[label] and self.has_returned and self.counts.sum() >= 20:
            live = self.live_regime(nats, by_age)
            self.taught[by_age] += live == by_age
            for regime in {live, self.stopped_regime()} - {"sorted"}:
                self.learn_regime(regime, nats, label)
        changed, labels = label != self.latest, self.counts.sum() + 1
        self.has_returned |= bool(changed and self.counts[label])
        self.changes += (changed - self.changes) / min(labels, 200)
        self.recent += (np.eye(CLASSES)[label] - self.recent) / min(labels, 1000)
        self.counts[label] += 1
        self.latest = label

    def learn_regime(self, regime, nats, label):
        proba, noise = self.stacked(regime, nats), self.noise[regime]
        noisy, choice = self.with_noise(regime, proba), proba.argmax()
        shares = self.knot_shares(noisy[choice])
        calibrated = expit(logit(noisy[choice]) + shares @ self.shifts[regime])
        gradient, squares = (calibrated - (choice == label)) * shares, self.knot_squares[regime]
        below = shares.nonzero()[0][0]
        squares[below : below + 2] *= 0.9998
        squares += gradient**2
        self.shifts[regime] -= 0.12 * gradient / np.sqrt(squares + 2)

        is_noise = noise * self.priors[label] / noisy[label]
        noise += (is_noise - noise) / min(self.counts.sum() + 50, 200)
        self.noise[regime] = np.clip(noise, 1e-4, 0.5)

        gradient = (1 - is_noise) * (proba - np.eye(CLASSES)[label]) @ nats
        rates = RATES[regime] * np.array([regime in one.weights for one in LOGITS])
        self.squares[regime] = 0.999 * self.squares[regime] + gradient**2
        self.weights[regime] -= rates * gradient / np.sqrt(self.squares[regime] + 8)
        if regime == "late":
            self.weights[regime] = np.maximum(self.weights[regime], 0)


@pytest.mark.parametrize("flipped", [0, 0.1])
def test_the_answers_match_a_slow_reference(flipped, rng):
    labels = np.concatenate([np.repeat([0, 1], 40), [2], rng.integers(2, size=2400)])
    count, stopped = len(labels), rng.random(len(labels)) < 0.2
    logits = np.zeros((count, CLASSES, 6), np.int16)
    logits[..., :2] = rng.normal(1.5 * np.eye(CLASSES)[labels, :, None], 1, (count, 3, 2)) * 1024
    labels = np.where((rng.random(count) < flipped) & (np.arange(count) > 80), 1 - labels, labels)

    slow, expected = SlowDecider(), []
    lags = rng.choice([0, 7, 100, 255, 5000], count)
    for at, nats in enumerate(logits[..., :2] / LOGIT_UNIT):
        age = lags[at] + stopped[at]
        by_age = "live" if age < 8 else "recent" if age < 256 else "late"
        expected.append(slow.predict(nats, by_age, stopped[at]))
        slow.learn(nats, by_age, labels[at])

    decider, steps = Decider(LOGITS), steps_of(np.ones((count, 1)), labels, CLASSES)
    steps.head["since_label"], steps.head["label_lag"] = stopped, lags
    answers = Answers(np.zeros((count, CLASSES)), logits)
    decider.resize(CLASSES)
    decider.run(steps.head, ScreenedRun(steps, steps, steps, None, None, answers))
    assert slow.regimes_used == set(RATES)
    assert_allclose(answers.proba, expected, atol=1e-8)
    assert_array_equal(steps.head["choice"][1:], np.argmax(expected, axis=1)[1:])
    assert_allclose(decider.arrays.statistics.recent, slow.recent)
