import tomllib
from pathlib import Path

import pytest

from streamclf.config import Config
from streamclf.config.sources import validate
from streamclf.errors import UserError
from tests.support import configured, engine_with, feed


@pytest.mark.parametrize("model", Config.model_sections())
def test_the_example_is_valid(model):
    text = (Path(__file__).parents[2] / "config" / f"{model}.toml").read_text()
    assert validate(tomllib.loads(text)).model == model


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"knn.p": 3}, "knn.metric=minkowski"),
        ({"knn.k": 9, "knn.window": 8}, "lower knn.k"),
        ({"knn.weights.x": -1}, "knn.weights.x"),
        ({"nb.priors": {"a": 0.7, "b": 0.7}}, "more than 1"),
        ({"nb.priors.a": 0.5, "nb.uniform_priors": True}, "set one"),
        ({"nb.text": "bernoulli", "nb.fading": 0.1}, "remove nb.fading"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, cure):
    with pytest.raises(UserError, match=cure):
        configured(settings, model=next(iter(settings)).split(".")[0])


@pytest.mark.parametrize("model", ["bayes", 5, ["nb"]])
def test_an_unknown_model_is_refused_with_the_known_ones(model):
    with pytest.raises(UserError, match=r"^model: should be 'auto', 'nb' or 'knn'$"):
        configured(model=model)


def test_another_models_setting_is_refused():
    with pytest.raises(UserError, match=r"^nb\.alpha has no effect on model knn; add --model nb"):
        configured({"nb.alpha": 2}, model="knn")


def test_a_weight_reaches_a_nested_field():
    engine = engine_with({"knn.k": 1, "knn.weights": {"user": {"age": 0}}}, model="knn")
    feed(engine, [{"user": {"age": 90 * n}, "x": n, "label": n} for n in (0, 1)])
    assert feed(engine, [{"user": {"age": 0}, "x": 0.6}])[0]["prediction"] == "1"
