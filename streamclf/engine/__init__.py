"""The deterministic core: it predicts, scores, then learns each event, and does no I/O."""

from streamclf.engine.engine import Engine

__all__ = ["Engine"]
