import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from river import naive_bayes as river_bayes
from sklearn import naive_bayes as sklearn_bayes

from streamclf.models.bayes import count_table
from tests.models import naive
from tests.models.driver import Driver, blobs, examples_of, mixed, rows_of


def test_mixed_events_match_the_slow_version(rng):
    examples = mixed(rng, 300, classes=6)
    driver = Driver("nb", 6, alpha=0.5)
    driver.learn(examples)
    events = [event for event, _ in mixed(rng, 20, classes=8)]
    expected = [naive.bayes(examples, event, 6, alpha=0.5) for event in events]
    assert_allclose(driver.predict(*events), expected, atol=1e-3)  # The stamp is 1e12 ± 3.


def test_numbers_match_river(rng):
    """River's variance is the population's and ours the sample's, so they meet only slowly."""
    table, labels = blobs(rng, 2050)
    driver, peer = Driver("nb", 3), river_bayes.GaussianNB()
    driver.learn(examples_of(table[:2000], labels[:2000]))
    for event, label in driver.examples:
        peer.learn_one(event, label)
    events = rows_of(table[2000:])
    expected = [[peer.predict_proba_one(event)[label] for label in range(3)] for event in events]
    assert_allclose(driver.predict(*events), expected, atol=2e-3)


def test_hundreds_of_numbers_match_scikit_learn(rng):
    labels = rng.integers(5, size=400)
    table = rng.normal(size=(400, 300)) * np.where(labels == 0, 300, 1)[:, None]
    driver = Driver("nb", 5)
    driver.learn(examples_of(table[:380], labels[:380]))
    peer = sklearn_bayes.GaussianNB(var_smoothing=0).fit(table[:380], labels[:380])
    peer.var_ *= (peer.class_count_ / (peer.class_count_ - 1))[:, None]
    assert_allclose(
        driver.predict(*rows_of(table[380:])), peer.predict_proba(table[380:]), atol=1e-9
    )


def test_categories_match_scikit_learn(rng):
    labels = rng.integers(3, size=200)
    table = (rng.integers(3, size=(200, 5)) + labels[:, None] * (np.arange(5) % 2)) % 4
    driver = Driver("nb", 3, alpha=2)
    driver.learn(examples_of(table.astype(str), labels))
    expected = sklearn_bayes.CategoricalNB(alpha=2).fit(table, labels).predict_proba(table)
    assert_allclose(driver.predict(*rows_of(table.astype(str))), expected, atol=1e-12)


@pytest.mark.parametrize("style", ["multinomial", "bernoulli", "complement"])
def test_text_matches_scikit_learn(style, rng):
    labels = rng.choice(3, 400, p=[0.6, 0.3, 0.1])
    table = rng.poisson(rng.gamma(0.5, 0.6, (3, 60))[labels] + 0.05)
    events = [{"text": [f"w{n}" for n in np.repeat(np.arange(60), row)]} for row in table]
    driver = Driver("nb", 3, text=style, alpha=0.7)
    driver.stream(list(zip(events[:350], labels[:350].tolist(), strict=True)))
    peer = getattr(sklearn_bayes, f"{style.title()}NB")(alpha=0.7).fit(table[:350], labels[:350])
    assert_allclose(driver.predict(*events[350:]), peer.predict_proba(table[350:]), atol=1e-9)


@pytest.mark.parametrize("style", ["multinomial", "bernoulli", "complement"])
def test_without_smoothing_nothing_is_nan(style):
    driver = Driver("nb", alpha=0, text=style)
    driver.learn([({"a": "x", "b": "x", "c": "x", "text": ["up"]}, 0)] * 2)
    driver.learn([({"a": "y", "b": "y", "c": "y", "text": ["down"]}, 1)])
    assert_array_equal(driver.predict({"a": "x"}, {"text": ["down"] * 9}), [[1, 0], [0, 1]])
    # Both classes are impossible: the one with fewer zeros wins, and equals leave the priors.
    assert driver.choose({"a": "x", "b": "y", "c": "y"}) == 1
    assert_allclose(driver.predict({"a": "x", "b": "y"}), [[0.5, 0.5]])


def test_fixed_priors_leave_the_rest_to_the_other_classes():
    driver = Driver("nb", 3, priors={"c0": 0.2})
    driver.learn([({}, 0)] * 9 + [({}, 1)] * 3 + [({}, 2)])
    assert_allclose(driver.predict({}), [[0.2, 0.6, 0.2]])
    assert driver.model.describe(driver)["fixed_priors"]["c1"] == pytest.approx(0.6)


def test_uniform_priors():
    driver = Driver("nb", uniform_priors=True)
    driver.learn([({}, 0)] * 9 + [({}, 1)])
    assert_allclose(driver.predict({}), [[0.5, 0.5]])


def test_a_prior_for_no_class_is_reported():
    driver = Driver("nb", priors={"spma": 0.1})
    driver.learn([({}, 0), ({}, 1)] * 50)
    assert "'spma'" in driver.model.report()["warnings"][0]


@pytest.mark.parametrize("field", ["number", "category", "text"])
def test_fading_follows_a_swap_of_the_classes(field, rng):
    def event(side):
        choices = {"number": rng.normal(5 * side), "category": f"k{side}", "text": [f"w{side}"]}
        return {field: choices[field]}

    history = [(event(n % 2), n % 2) for n in range(20_000)]
    history += [(event(1 - n % 2), n % 2) for n in range(100)]
    lasting, fading = Driver("nb"), Driver("nb", fading=0.1)
    lasting.learn(history)
    fading.learn(history)
    assert (lasting.choose(event(1)), fading.choose(event(1))) == (1, 0)


def test_junk_neither_grows_the_tables_nor_crowds_out_real_keys(monkeypatch):
    monkeypatch.setattr(count_table, "MAX_ENTRIES", 4096)
    driver = Driver("nb", 200)
    real = [({"kind": f"k{n}", "text": [f"w{n}"]}, n) for n in range(200)]
    junk = [({"kind": f"j{n}", "text": [f"a{n}", f"b{n}"]}, n % 200) for n in range(20_000)]
    driver.learn(real * 5 + junk)
    state = driver.state().arrays
    assert max(len(state["token_counts"]), len(state["category_counts"])) <= 4096
    for field in ("kind", "text"):
        driver.predict(*({field: event[field]} for event, _ in real))
        assert driver.choices == list(range(200))


def test_dropping_junk_does_not_depend_on_cuts_or_saving(monkeypatch, rng):
    monkeypatch.setattr(count_table, "MAX_ENTRIES", 1024)
    words = rng.zipf(1.2, (1500, 6)).astype(str).tolist()
    examples = [({"kind": text[0], "text": text}, n % 2) for n, text in enumerate(words)]
    driver, parts = Driver("nb", text="bernoulli"), []
    for begin in range(0, 1500, 100):
        parts.append(driver.stream(examples[begin : begin + 100]))
        driver.reopen()
    assert_array_equal(np.concatenate(parts), Driver("nb", text="bernoulli").stream(examples))


def test_columns_that_are_constant_in_a_class_do_not_hand_it_every_event(rng):
    driver = Driver("nb")
    flags = (rng.random((2000, 20)) < 0.01) * (np.arange(2000) % 2)[:, None]
    table = np.column_stack([rng.normal(20 * (np.arange(2000) % 2)), flags])
    driver.learn(examples_of(table, np.arange(2000) % 2))
    assert driver.choose(rows_of([[20.0] + [0.0] * 20])[0]) == 1


def test_a_class_that_never_had_a_field_is_judged_on_the_others(rng):
    driver = Driver("nb")
    driver.learn([({"x": rng.normal(0), "y": rng.normal()}, 0) for _ in range(50)])
    driver.learn([({"x": rng.normal(9)}, 1) for _ in range(50)])
    assert [driver.choose({"x": x, "y": 0.5}) for x in (0.0, 9.0)] == [0, 1]


def test_a_column_that_really_moves_is_followed(rng):
    driver = Driver("nb")
    driver.learn([({"x": rng.normal()}, 0) for _ in range(100)])
    driver.learn([({"x": rng.normal(1e9)}, 0) for _ in range(900)])
    mean = driver.model.describe(driver)["fields"]["x"]["classes"]["c0"]["mean"]
    assert mean == pytest.approx(9e8, rel=0.01)


def test_the_explanation_adds_up_to_the_odds(rng):
    driver = Driver("nb", uniform_priors=True)
    driver.learn(mixed(rng, 200, classes=2))
    event = {"size": 2.5, "colour": "k3", "grade": 1.0, "text": ["w22", "w22", "w7", "unheard"]}
    explained, proba = driver.explain(event), driver.predict(event)[0]
    assert (explained["for"], explained["against"]) == ("c1", "c0")
    assert explained["features"][0] | {"weight": 0} == {
        "field": "colour",
        "value": "k3",
        "weight": 0,
    }
    assert [reason["word"] for reason in explained["words"]] == ["w22", "w7"]
    total = sum(reason["weight"] for reason in explained["features"] + explained["words"])
    assert total == pytest.approx(math.log(proba[1] / proba[0]))


def test_a_field_of_numbers_and_categories_is_described_as_both():
    driver = Driver("nb")
    driver.learn([({"x": 1.0}, 0), ({"x": 3.0}, 0), ({"x": "low"}, 0), ({"x": "high"}, 1)])
    field = driver.model.describe(driver)["fields"]["x"]
    assert field["kind"] == "mixed"
    assert field["classes"]["c0"] == {
        "count": 2,
        "mean": 2,
        "std": pytest.approx(math.sqrt(2)),
        "probabilities": pytest.approx({"low": 2 / 3, "high": 1 / 3}),
    }


def test_the_runner_up_is_a_class_that_has_been_learned():
    driver = Driver("nb", 3)
    driver.learn([({"x": 1000.0 * label + gap}, label) for label in (0, 2) for gap in (0, 1)])
    assert driver.explain({"x": 0.0})["against"] == "c2"
