"""The default model: several online learners, whose answers a stacker combines."""

from streamclf.models.ensemble.model import Ensemble

__all__ = ["Ensemble"]
