"""The models as River classifiers."""

from streamclf.estimators.models import Blend, NaiveBayes, WindowKNN, load

__all__ = ["Blend", "NaiveBayes", "WindowKNN", "load"]
