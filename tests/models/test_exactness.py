"""Naive Bayes and KNN promise more than the contract: what they take back leaves no trace."""

import pytest
from numpy.testing import assert_allclose

from tests.models.driver import Driver, mixed

LASTING = [
    ("nb", {}),
    ("nb", {"text": "bernoulli"}),
    ("nb", {"text": "complement", "alpha": 0}),
    ("knn", {"window": 70}),
    ("knn", {"window": 1500, "metric": "cosine", "vote": "inverse"}),
]


@pytest.mark.parametrize(("model", "settings"), LASTING, ids=str)
def test_a_correction_is_as_if_the_label_had_been_right(model, settings, rng):
    corrected = Driver(model, 3, **settings)
    corrected.learn(mixed(rng, 150))
    for key in rng.integers(150, size=60).tolist():
        corrected.correct(key, (corrected.examples[key][1] + 1) % 3)
    fresh = Driver(model, 3, **settings)
    fresh.learn(corrected.examples)
    events = [event for event, _ in mixed(rng, 50)]
    assert_allclose(corrected.predict(*events), fresh.predict(*events), atol=1e-3)


@pytest.mark.parametrize(("model", "settings"), [*LASTING, ("nb", {"fading": 0.5})], ids=str)
def test_a_forgotten_column_is_as_if_never_seen(model, settings, rng):
    examples, later = mixed(rng, 100), mixed(rng, 100)
    forgetful, fresh = Driver(model, 3, **settings), Driver(model, 3, **settings)
    forgetful.learn(examples)
    forgetful.model.forget(forgetful.columns("size") + forgetful.columns("colour"), [])
    for event, _ in examples:
        event.pop("size", None), event.pop("colour", None)
    fresh.learn(examples)
    assert_allclose(forgetful.stream(later), fresh.stream(later), atol=1e-12)
