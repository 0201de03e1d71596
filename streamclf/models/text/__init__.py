"""The default model for text and mail."""

from streamclf.models.text.model import TextModel

__all__ = ["TextModel"]
