"""What the engine relies on, for both models and their main variants."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from tests.models.driver import Driver, mixed

VARIANTS = [
    ("nb", {}),
    ("nb", {"text": "bernoulli"}),
    ("nb", {"text": "complement", "alpha": 0}),
    ("nb", {"fading": 0.5}),
    ("knn", {"window": 70}),
    ("knn", {"window": 1500, "metric": "cosine", "vote": "inverse"}),
]
each_variant = pytest.mark.parametrize(("model", "settings"), VARIANTS, ids=str)


@each_variant
def test_cuts_slack_and_saving_change_no_bit(model, settings, rng):
    examples = mixed(rng, 2200)
    whole = Driver(model, 3, **settings).stream(examples)
    driver, parts = Driver(model, 3, **settings), []
    cuts = [0, 1, 2, 3, *sorted(rng.integers(4, 2200, 12).tolist()), 2200]
    for turn, (begin, end) in enumerate(pairwise(cuts)):
        driver.slack = turn
        parts.append(driver.stream(examples[begin:end]))
        if turn % 3 == 0:
            driver.reopen()
    assert_array_equal(np.concatenate(parts), whole)
    assert_allclose(whole[1:].sum(axis=1), 1)


@each_variant
def test_a_class_with_nothing_learned_is_absent(model, settings, rng):
    examples = mixed(rng, 200)
    wide = Driver(model, 6, **settings).stream(examples)
    assert_array_equal(wide[:, :3], Driver(model, 3, **settings).stream(examples))
    assert not wide[:, 3:].any()


@each_variant
def test_predicting_and_explaining_change_nothing(model, settings, rng):
    driver = Driver(model, 3, **settings)
    driver.learn(mixed(rng, 100))
    before = driver.state()
    event = {"size": 1.0, "colour": "never seen", "text": ["w1", "unheard"]}
    driver.predict(event)
    driver.explain(event)
    driver.run([(0, event, 1, 0, 0)])
    assert_equal(driver.state(), before)


@each_variant
def test_an_empty_model_chooses_nothing(model, settings):
    driver = Driver(model, **settings)
    assert driver.choose({"size": 1.0, "colour": "red", "text": ["word"]}) == -1
    assert driver.model.describe(driver)["fields"] == {}


@pytest.mark.parametrize(("model", "settings"), [v for v in VARIANTS if "fading" not in v[1]])
def test_a_correction_is_as_if_the_label_had_been_right(model, settings, rng):
    corrected = Driver(model, 3, **settings)
    corrected.learn(mixed(rng, 150))
    for key in rng.integers(150, size=60).tolist():
        corrected.correct(key, (corrected.examples[key][1] + 1) % 3)
    fresh = Driver(model, 3, **settings)
    fresh.learn(corrected.examples)
    events = [event for event, _ in mixed(rng, 50)]
    assert_allclose(corrected.predict(*events), fresh.predict(*events), atol=1e-3)


@each_variant
def test_a_forgotten_column_is_as_if_never_seen(model, settings, rng):
    examples, later = mixed(rng, 100), mixed(rng, 100)
    forgetful, fresh = Driver(model, 3, **settings), Driver(model, 3, **settings)
    forgetful.learn(examples)
    forgetful.model.forget(forgetful.columns("size") + forgetful.columns("colour"), [])
    for event, _ in examples:
        event.pop("size", None), event.pop("colour", None)
    fresh.learn(examples)
    assert_allclose(forgetful.stream(later), fresh.stream(later), atol=1e-12)


@each_variant
def test_a_forgotten_class_is_never_chosen(model, settings, rng):
    driver = Driver(model, 3, **settings)
    driver.learn(mixed(rng, 100))
    driver.model.forget([], [1])
    proba = driver.predict(*(event for event, _ in mixed(rng, 50)))
    assert not proba[:, 1].any()
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("model", "name", "field"),
    [
        ("nb", "categories.entries", "label"),
        ("nb", "words.entries", "column"),
        ("knn", "knn.labels", ...),
        ("knn", "knn.learned", ...),
        ("knn", "knn.postings", "group"),
    ],
)
def test_a_state_that_points_out_of_bounds_is_refused(model, name, field, rng):
    driver = Driver(model, 3)
    driver.learn(mixed(rng, 30))
    state = driver.state()
    state[name][field][0] = 999
    with pytest.raises(ValueError, match=r"range|length|no example"):
        driver.reopen(state)
