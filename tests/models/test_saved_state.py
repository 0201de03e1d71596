"""After a change of a struct or a constant, naive Bayes and KNN open right or say why they cannot.

A struct is changed on the saved side: a file whose fields are in another order, or that lacks
one, is what this code would meet had its own struct been reordered or extended.
"""

import numpy as np
import pytest
from numpy.lib.recfunctions import rename_fields, repack_fields
from numpy.testing import assert_array_equal

from streamclf.models.bayes import count_table
from streamclf.models.knn import inverted_index
from streamclf.models.knn import model as knn_model
from streamclf.persist.state import IncompatibleStateError
from tests.models.driver import Driver, mixed

both_models = pytest.mark.parametrize("model", ["nb", "knn"])


def trained(model, count=1300, **settings):
    driver = Driver(model, 3, **settings)
    driver.learn(mixed(np.random.default_rng(1), count))
    return driver


def with_fields(state, choose):
    """Give the state with only the fields that `choose` picks of each struct, in that order."""
    for name, array in state.arrays.items():
        if array.dtype.names:
            state.arrays[name] = repack_fields(array[choose(list(array.dtype.names))])
    return state


def assert_opens_right(driver, state, rng, **settings):
    driver.reopen(state)
    later = mixed(rng, 200)
    expected = trained(driver.config.model, **settings).stream(later)
    assert_array_equal(driver.stream(later), expected)


@both_models
def test_reordered_fields_keep_their_values(model, rng):
    driver = trained(model)
    assert_opens_right(driver, with_fields(driver.state(), lambda names: names[::-1]), rng)


@both_models
def test_an_added_field_starts_at_zero_and_the_rest_keep_their_values(model, rng):
    driver = trained(model)
    state = with_fields(driver.state(), lambda names: [n for n in names if n != "outlier_score"])
    assert_opens_right(driver, state, rng)


@pytest.mark.parametrize(("model", "name"), [("nb", "class_moments"), ("knn", "moments")])
def test_a_renamed_field_is_refused_by_name(model, name):
    driver = trained(model)
    state = driver.state()
    state.arrays[name] = rename_fields(state.arrays[name], {"m2": "squares"})
    with pytest.raises(IncompatibleStateError, match="'squares' and without 'm2'"):
        driver.reopen(state)


@both_models
def test_spare_room_is_not_saved(model):
    assert trained(model, slack=9).encoded() == trained(model).encoded()


@pytest.mark.parametrize(
    ("model", "module", "constant", "value"),
    [
        ("nb", count_table, "MAX_ENTRIES", 1 << 12),
        ("nb", count_table, "MAX_ENTRIES", 1 << 22),
        ("nb", count_table, "_MIN_ENTRIES", 1 << 4),
        ("knn", knn_model, "_FIRST_SLOTS", 64),
    ],
)
def test_a_changed_size_keeps_every_value(model, module, constant, value, monkeypatch, rng):
    driver, later = trained(model), mixed(rng, 200)
    expected, state = trained(model).stream(later), driver.state()
    monkeypatch.setattr(module, constant, value)
    driver.reopen(state)
    assert_array_equal(driver.stream(later), expected)


def test_counts_beyond_a_lowered_ceiling_are_kept_until_room_is_needed(monkeypatch):
    driver = Driver("nb")
    driver.learn([({"kind": f"k{n}"}, n % 2) for n in range(3000)])
    before = driver.encoded()
    monkeypatch.setattr(count_table, "MAX_ENTRIES", 1024)
    driver.reopen()
    assert driver.encoded() == before
    driver.learn([({"kind": f"j{n}"}, n % 2) for n in range(3000)])
    assert len(driver.state().arrays["category_counts"]) <= 1024


def test_texts_are_cut_where_the_saved_ones_were(monkeypatch):
    text = {"text": [f"w{n}" for n in range(1500)]}
    driver = Driver("knn", k=1)
    driver.learn([(text, 0)])
    monkeypatch.setattr(inverted_index, "MAX_TOKENS", 2048)
    driver.reopen()
    assert driver.explain(text)["neighbors"][0]["distance"] == 0
    assert driver.state().parameters["max_tokens"] == 1024


def test_a_shorter_window_keeps_the_newest_examples(rng):
    assert_opens_right(trained("knn", window=90), trained("knn").state(), rng, window=90)


def test_a_longer_window_keeps_every_example_in_order():
    driver = trained("knn", window=5000)
    driver.reopen(trained("knn").state())
    assert driver.state().arrays["keys"].tolist() == list(range(300, 1300))


def test_counts_of_another_text_model_are_refused_as_such():
    with pytest.raises(IncompatibleStateError, match="text = bernoulli"):
        trained("nb").reopen(trained("nb", text="bernoulli").state())


@pytest.mark.parametrize(
    ("model", "name", "field", "value"),
    [
        ("nb", "category_counts", "column", 999),
        ("nb", "token_counts", "column", 1),
        ("nb", "token_counts", "count", np.nan),
        ("nb", "class_stats", "weight", 0),
        ("nb", "pooled_moments", "m2", np.inf),
        ("knn", "text_sizes", ..., 999),
        ("knn", "values", ..., np.inf),
        ("knn", "moments", "mean", np.nan),
    ],
)
def test_a_damaged_value_is_refused(model, name, field, value):
    driver = trained(model, 30)
    state = driver.state()
    state.arrays[name][field][0] = value
    with pytest.raises(ValueError, match=r"range|shape"):
        driver.reopen(state)


@both_models
def test_a_column_that_has_no_name_is_refused(model):
    with pytest.raises(ValueError, match="out of range"):
        Driver(model, 3).reopen(trained(model, 30).state())
