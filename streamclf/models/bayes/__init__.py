"""Naive Bayes over numbers, categories and text."""

from streamclf.models.bayes.model import BayesModel

__all__ = ["BayesModel"]
