"""The default model: nearest neighbours, naive Bayes and a small network, blended online."""

from streamclf.models.blend.model import Blend

__all__ = ["Blend"]
