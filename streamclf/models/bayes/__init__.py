"""Naive Bayes over numbers, categories and text."""

from streamclf.models.bayes.model import NaiveBayes

__all__ = ["NaiveBayes"]
