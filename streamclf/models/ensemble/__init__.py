"""The default model: nearest neighbours, naive Bayes and a small network, blended online."""

from streamclf.models.ensemble.model import Ensemble

__all__ = ["Ensemble"]
