"""Faults that other libraries' naive Bayes and KNN have, and ours must not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.models.driver import Driver, blobs, examples_of, rows_of

both_models = pytest.mark.parametrize("model", ["nb", "knn"])


def test_a_column_that_separates_perfectly_is_believed():
    driver = Driver("nb")
    driver.learn([({"flag": float(n % 2), "same": 7.0}, n % 2) for n in range(20)])
    assert_allclose(driver.predict({"flag": 0.0, "same": 7.0}, {"flag": 1.0}), np.eye(2), atol=1e-9)


def test_one_example_of_each_class_is_enough():
    driver = Driver("nb")
    driver.learn([({"x": 1.0}, 0)])
    assert_array_equal(driver.predict({"x": 2.0}), [[1, 0]])
    driver.learn([({"x": 5.0}, 1)])
    assert_allclose(driver.predict({"x": 1.1}, {"x": 5.1}), np.eye(2), atol=0.05)


@both_models
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_answers_do_not_depend_on_units(model, unit, rng):
    table, labels = blobs(rng, 200)
    table[:, 1] = labels == 2
    plain = Driver(model, 3).stream(examples_of(table, labels))
    scaled = Driver(model, 3).stream(examples_of(table * [unit, unit, 1, 1], labels))
    assert_allclose(scaled, plain, atol=1e-9)


@both_models
def test_a_large_offset_changes_no_choice(model, rng):
    table, labels = blobs(rng, 300)
    plain, shifted = Driver(model, 3), Driver(model, 3)
    plain.stream(examples_of(table.round(), labels))
    shifted.stream(examples_of(table.round() + 1e12, labels))
    assert shifted.choices[10:] == plain.choices[10:]


def test_far_from_both_classes_the_nearer_wins():
    driver = Driver("nb")
    driver.learn([({"x": 10.0 * label + gap}, label) for label in (0, 1) for gap in (-1, 0, 1)])
    assert_array_equal(driver.predict({"x": -1e6}, {"x": 1e6}), np.eye(2))


@pytest.mark.parametrize("style", ["multinomial", "bernoulli", "complement"])
def test_unknown_words_are_no_evidence(style):
    driver = Driver("nb", text=style)
    driver.learn([({"text": ["see", "you", "at", "lunch", "then"]}, 0), ({"text": ["win"]}, 1)] * 3)
    padded = ["lunch", *(f"junk{n}" for n in range(50))]
    assert_array_equal(*driver.predict({"text": ["lunch"]}, {"text": padded}))


@both_models
@pytest.mark.parametrize("place", [0, 1, 2, 5, 50, 199])
def test_one_huge_value_does_not_poison_the_model(model, place, rng):
    labels = np.arange(300) % 2
    table = rng.normal(size=(300, 2)) + np.outer(labels, [8, 0])
    table[place, 0] = 1e30
    driver = Driver(model)
    driver.learn(examples_of(table[:200], labels[:200]))
    assert np.isfinite(driver.predict({"x0": -1e30, "x1": 1e30})).all()
    driver.predict(*rows_of(table[200:]))
    assert driver.choices == labels[200:].tolist()


def test_an_old_exact_match_does_not_outvote_newer_ones():
    for vote in ("majority", "inverse"):
        driver = Driver("knn", vote=vote)
        driver.learn([({"x": 1.0}, 0)] + [({"x": 1.0}, 1)] * 20)
        assert_array_equal(driver.predict({"x": 1.0}), [[0, 1]])


@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
def test_a_missing_number_is_not_zero(scale):
    driver = Driver("knn", k=1, scale=scale)
    driver.learn([({"x": 100.0, "y": 1.0}, 0), ({"x": 0.0, "y": 2.0}, 1)])
    assert driver.choose({"y": 1.0}) == 0
    driver.learn([({"y": 2.1}, 0)])
    assert driver.choose({"x": 0.0, "y": 2.1}) == 1


@both_models
def test_categories_count_and_an_unseen_one_is_no_evidence(model):
    driver = Driver(model)
    driver.learn(
        [({"colour": ["red", "blue"][n % 2], "x": float(n // 2)}, n % 2) for n in range(12)]
    )
    assert [driver.choose({"colour": colour}) for colour in ("red", "blue")] == [0, 1]
    assert_array_equal(*driver.predict({"x": 2.2}, {"x": 2.2, "colour": "mauve"}))


@both_models
def test_a_word_and_a_field_of_the_same_name_are_apart(model):
    driver = Driver(model)
    driver.learn([({"price": 100.0 * (n % 2) + n, "text": ["price"]}, n % 2) for n in range(12)])
    assert driver.choose({"price": 105.0, "text": ["price"]}) == 1
