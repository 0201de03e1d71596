"""A linear model and nearest neighbours over vectors, from a sentence encoder or from the user."""

from streamclf.models.vector.model import VectorModel

__all__ = ["VectorModel"]
