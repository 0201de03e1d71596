"""Category pairs: the kernel against a slow reference, and the bounded table."""

from collections import Counter, defaultdict
from copy import deepcopy
from itertools import combinations_with_replacement
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from streamclf.config import Config
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.members.encoded_values import ENCODED_VALUE
from streamclf.models.ensemble.members.pairs.context_table import GROUPS
from streamclf.models.ensemble.members.pairs.member import MOST_PAIRED, PairsMember
from streamclf.models.stacker import LOGIT_UNIT
from tests.models.ensemble.driver import Trained, steps_of


class Pairs:
    """Drives the member alone, on tables whose every column is of categories."""

    def __init__(self, columns, classes=2, gates=1.0):
        self.size, self.gates = (columns, classes), np.broadcast_to(gates, columns)
        self.member = PairsMember(Config(), first_column=0)
        self.member.resize(*self.size)

    def take(self, table, labels=0, action=PREDICT | LEARN, **fields):
        columns, classes = self.size
        steps = steps_of(np.array(table, float), labels, classes, action, range(columns))
        for name, values in fields.items():
            steps.head[name] = values
        encoded = np.zeros(len(steps.values), ENCODED_VALUE)
        encoded["gate"] = self.gates[steps.values["column"]]
        answers = SimpleNamespace(logits=np.zeros((len(table), classes, 1), np.int16))
        run = SimpleNamespace(fields=steps, encoded=encoded, answers=answers, has_categories=True)
        self.member.run(run)
        return answers.logits[..., 0] / LOGIT_UNIT

    def ask(self, table):
        return self.take(table, action=PREDICT)

    def reopen(self):
        state, self.member = deepcopy(self.member.state()), PairsMember(Config(), first_column=0)
        self.member.resize(*self.size)
        self.member.restore(state)


def secret_pairs(rng, rows, columns=3, values=12):
    """Draw labels that the last two columns decide together, and neither alone."""
    table = rng.integers(values, size=(rows, columns))
    secret = np.random.default_rng(0).integers(2, size=(values, values))
    return table.astype(float), secret[table[:, -2], table[:, -1]]


def rough_log(numbers):
    fractions, exponents = np.frexp(numbers)
    return (exponents + 2 * fractions - 2) * np.log(2)


def slow_logits(table, labels, weights, classes):
    counts, masses = defaultdict(lambda: np.zeros(classes)), np.zeros(classes)
    learned, squares = Counter(), Counter()
    for row, label, weight in zip(table, labels, weights, strict=True):
        pairs = list(combinations_with_replacement(np.flatnonzero(~np.isnan(row)), 2))
        contexts = {(a, b): counts[a, b, row[a], row[b]] for a, b in pairs}
        if not (pairs and masses.any()):
            yield np.zeros(classes)
        else:
            shares = np.maximum(masses / masses.sum(), 1e-300)
            evidence = {pair: rough_log(1 + own / (3 * shares)) for pair, own in contexts.items()}
            scores = np.log(shares) + sum(
                (2 / len(pairs) + learned[p]) * evidence[p] for p in pairs
            )
            yield np.maximum(scores - scores.max() + 10, 0)
            for pair in pairs if masses[label] and softmax(scores)[label] <= 0.998 else ():
                gradient = weight * (softmax(scores) - np.eye(classes)[label]) @ evidence[pair]
                squares[pair] += gradient**2
                learned[pair] -= 0.07 * gradient / np.sqrt(squares[pair] + 1)
        for own in [*contexts.values(), masses] if pairs else ():
            own[label] += weight


def test_the_logits_match_a_slow_reference(rng):
    table, labels = secret_pairs(rng, 300, values=4)
    table[rng.random(table.shape) < 0.3] = np.nan
    labels, weights = np.where(table[:, 0] == 1, 2, labels), rng.uniform(0.5, 2, 300)
    expected = list(slow_logits(table, labels, weights, 3))
    assert_allclose(Pairs(3, 3).take(table, labels, weight=weights), expected, atol=0.02)


def test_the_ensemble_learns_what_only_a_pair_of_many_values_says(rng):
    trained = Trained(*secret_pairs(rng, 4000, values=30), categorical=[0, 1, 2])
    assert trained.right[-500:].mean() > 0.9


def test_of_many_categories_the_most_relevant_are_paired(rng):
    columns = MOST_PAIRED + 5
    table, labels = secret_pairs(rng, 2000, columns)
    logits = Pairs(columns, gates=np.linspace(0.5, 1.2, columns)).take(table, labels)
    assert (logits.argmax(axis=1) == labels)[-300:].mean() > 0.95


def test_cuts_and_saves_change_no_bit(rng):
    table, labels = secret_pairs(rng, 400)
    pairs, parts = Pairs(3), []
    for rows in np.split(np.arange(400), [1, 150]):
        pairs.reopen()
        parts.append(pairs.take(table[rows], labels[rows]))
    assert_array_equal(np.concatenate(parts), Pairs(3).take(table, labels))


def test_a_correction_moves_the_counts(rng):
    table, labels = secret_pairs(rng, 400)
    right, corrected = Pairs(3), Pairs(3)
    right.take(table, labels)
    corrected.take(table, np.append(1 - labels[:50], labels[50:]))
    corrected.take(table[:50], labels[:50], CORRECT, previous=1 - labels[:50])
    corrected.member.arrays.weights[:] = right.member.arrays.weights
    assert_allclose(corrected.ask(table), right.ask(table), atol=2e-3)


def test_many_classes_are_told_apart_by_group(rng):
    table = rng.integers(20, size=3000)
    labels = np.where(rng.random(3000) < 0.5, table, rng.integers(20, size=3000))
    pairs = Pairs(1, 20)
    pairs.take(table[:, None], labels)
    chosen = pairs.ask(np.arange(20)[:, None]).argmax(axis=1)
    assert_array_equal(chosen % GROUPS, np.arange(20) % GROUPS)


def test_a_flood_of_new_values_leaves_those_in_use(rng):
    table, labels = secret_pairs(rng, 30_000, MOST_PAIRED)
    table[:, :-2] = rng.integers(1 << 30, size=(len(table), MOST_PAIRED - 2))
    pairs = Pairs(MOST_PAIRED)
    assert (pairs.take(table, labels).argmax(axis=1) == labels)[-1000:].mean() > 0.99
    assert 7 << 20 < pairs.member.nbytes < 9 << 20


def test_what_is_forgotten_has_no_say(rng):
    table, labels = secret_pairs(rng, 400)
    pairs = Pairs(3, 3)
    pairs.take(table, np.where(table[:, 0] == 0, 2, labels))
    pairs.member.forget(np.array([1]), np.array([2]))
    assert_array_equal(pairs.ask(table), pairs.ask(table + 100 * np.eye(3)[1]))
    assert not pairs.ask(table)[:, 2].any()


def test_a_slot_out_of_range_is_refused():
    pairs = Pairs(1)
    pairs.take([[1]], 1)
    state = pairs.member.state()
    state.parts["table"].arrays["slots"] += 1 << 18
    with pytest.raises(ValueError, match="range"):
        pairs.member.restore(state)
