"""The three classifiers, and opening a saved one."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.estimators.river_interface import PYTHON, Classifier
from streamclf.persist.snapshot import Snapshot

Fields = Sequence[str] | None


def _keys(section: str, parameters: str) -> dict[str, str]:
    return {name: f"{section}.{name}" for name in parameters.split()}


_FIELDS = _keys("fields", "numeric categorical text mail ignore keys tenant")


class Blend(Classifier):
    """The default model: nearest neighbours, naive Bayes and others, weighted as they do well.

    `encoder` is `text.encoder` and `tenant` is `fields.tenant`. Each other parameter lists fields,
    and the kind of any field that they leave out is inferred from its values.

    >>> model = Blend()
    >>> for size in range(40):
    ...     model.learn_one({"size": size % 20}, "large" if size % 20 > 9 else "small")
    >>> model.predict_one({"size": 17})
    'large'
    """

    _MODEL = "auto"
    _KEYS = _FIELDS | _keys("fields", "vector") | _keys("text", "encoder")

    def __init__(
        self,
        *,
        numeric: Fields = None,
        categorical: Fields = None,
        text: Fields = None,
        mail: Fields = None,
        vector: Fields = None,
        ignore: Fields = None,
        keys: Fields = None,
        tenant: str | None = None,
        encoder: str | None = None,
    ) -> None:
        self._start(locals())


class NaiveBayes(Classifier):
    """Naive Bayes over numbers, categories and text. The parameters are the `nb.*` settings.

    >>> model = NaiveBayes()
    >>> model.learn_one({"text": "claim your free prize now"}, "spam")
    >>> model.learn_one({"text": "see you at lunch tomorrow"}, "ham")
    >>> model.predict_one({"text": "a free prize"})
    'spam'
    """

    _MODEL = "nb"
    _IF_SPARSE: ClassVar = {"alpha": 0.1}  # A larger one swamps the counts of a large vocabulary.
    _KEYS = _keys("nb", "alpha priors uniform_priors fading") | {"text_model": "nb.text"} | _FIELDS

    def __init__(
        self,
        alpha: float | None = None,
        *,
        text_model: str = "multinomial",
        priors: Mapping[Any, float] | None = None,
        uniform_priors: bool = False,
        fading: float = 0.0,
        numeric: Fields = None,
        categorical: Fields = None,
        text: Fields = None,
        mail: Fields = None,
        ignore: Fields = None,
        keys: Fields = None,
        tenant: str | None = None,
    ) -> None:
        self._start(locals())


class WindowKNN(Classifier):
    """The nearest neighbours among the latest examples. The parameters are the `knn.*` settings.

    >>> model = WindowKNN(k=1, window=100)
    >>> model.learn_one({"height": 158, "weight": 58}, "M")
    >>> model.learn_one({"height": 170, "weight": 68}, "L")
    >>> model.predict_proba_one({"height": 161, "weight": 61})
    {'M': 1.0, 'L': 0.0}
    """

    _MODEL = "knn"
    _IF_SPARSE: ClassVar = {"weigh_words": True}
    _KEYS = _keys("knn", "k window metric p vote scale weights text_weight weigh_words") | _FIELDS

    def __init__(
        self,
        k: int = 5,
        window: int = 1000,
        *,
        metric: str = "euclidean",
        p: float = 2.0,
        vote: str = "majority",
        scale: str = "standard",
        weights: Mapping[str, float] | None = None,
        text_weight: float = 1.0,
        weigh_words: bool | None = None,
        numeric: Fields = None,
        categorical: Fields = None,
        text: Fields = None,
        mail: Fields = None,
        ignore: Fields = None,
        keys: Fields = None,
        tenant: str | None = None,
    ) -> None:
        self._start(locals())


def load(path: Path | str) -> Classifier:
    """Open a model file that `save`, `train`, `replay --save` or `export` wrote."""
    snapshot = Snapshot.load(path)
    engine = Engine.restore(snapshot, Config(), adopt=True)
    kind = next(c for c in (Blend, NaiveBayes, WindowKNN) if engine.config.model == c._MODEL)
    model = kind.__new__(kind)
    for name, key in kind._KEYS.items():
        value = attrgetter(key)(engine.config)
        setattr(model, name, _as_parameter(name, value))
    model._adopt(engine, snapshot.extra.get(PYTHON, {}), snapshot)
    return model


def _as_parameter(name: str, value: Any) -> Any:
    """Give a setting as its parameter. An empty list is the default, except for `keys`."""
    if not isinstance(value, tuple):
        return value
    return list(value) if value or name == "keys" else None
