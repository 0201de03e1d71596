import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from streamclf.features.signatures import WORDS
from streamclf.models.erased import Erased
from streamclf.models.vector import space as module
from streamclf.models.vector.space import VectorSpace


def taught(vectors, labels):
    space = VectorSpace(vectors.shape[1], 3)
    for key, (vector, label) in enumerate(zip(vectors, labels, strict=True)):
        space.learn(vector, key, label, 1.0, 3, np.zeros(WORDS, np.uint32))
    return space


def scores(space, vector):
    linear, votes = np.zeros((2, 3))
    space.score(vector, linear, votes)
    return linear, votes


def slow_scores(space, vectors, labels, query):
    """Work both scores out from the examples that the space holds, and their duals."""
    arrays = space.arrays
    held = np.flatnonzero(arrays.examples["weight"])
    keys = arrays.examples["key"][held]
    units = (np.vstack([query, vectors[keys]]) - arrays.centre) * arrays.scale
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    cosines, linear, votes = units[1:] @ units[0], [], []
    for label in range(3):
        own = labels[keys] == label
        prototype = units[1:][own].sum(axis=0)
        linear.append(prototype @ units[0] / np.linalg.norm(prototype))
        votes.append(logsumexp((cosines[own] - cosines.max()) / 0.05) - 0.75 * np.log(own.sum()))
    return 12 * (linear + cosines @ arrays.duals[held]), np.logaddexp(votes, -14)


@pytest.fixture
def examples(rng):
    labels = rng.choice(3, 150, p=[0.8, 0.15, 0.05])
    labels[:3] = range(3)
    vectors = 5 + rng.normal(size=(150, 40)) + 0.4 * rng.normal(size=(3, 40))[labels]
    return (vectors * np.logspace(-2, 2, 40)).astype(np.float32), labels


def test_scores_match_a_slow_reference_as_examples_come_and_go(examples, monkeypatch):
    monkeypatch.setattr(module, "MOST_EXAMPLES", 60)
    vectors, labels = examples
    space = taught(vectors[:140], labels[:140])
    space.withdraw(139)
    for query in vectors[140:]:
        assert_allclose(scores(space, query), slow_scores(space, vectors, labels, query), atol=0.25)


def test_a_full_space_keeps_its_rare_classes(examples, monkeypatch):
    monkeypatch.setattr(module, "MOST_EXAMPLES", 60)
    held = taught(*examples).arrays.examples
    assert len(held) == 60
    assert (held["label"] == 2).sum() == (examples[1] == 2).sum()


def test_what_is_erased_or_forgotten_leaves_no_trace(examples):
    vectors, labels = examples
    space = taught(vectors, labels)
    space.erase(Erased(np.array([7], np.uint64)))
    space.forget(np.array([2]))
    saved = space.state().arrays
    assert vectors[8].tobytes() in saved["vectors"].tobytes() or labels[8] == 2
    assert vectors[7].tobytes() not in saved["vectors"].tobytes()
    assert not saved["sums"][2].any()
    assert not saved["corrections"][2].any()
