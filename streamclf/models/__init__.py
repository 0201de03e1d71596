"""The classifiers, each beside its kernels."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamclf.config import Config
    from streamclf.models.base import Model


def build(config: "Config") -> "Model":
    """The model that the settings name. Only that one is imported."""
    if config.model == "nb":
        from streamclf.models.bayes import NaiveBayes

        return NaiveBayes(config)
    if config.model == "knn":
        from streamclf.models.knn import Knn

        return Knn(config)
    from streamclf.models.blend import Blend

    return Blend(config)
