"""What the engine gives back, and its serialisation as JSON."""

from streamclf.results.outcome import Outcome, Strings

__all__ = ["Outcome", "Strings"]
