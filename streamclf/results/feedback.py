"""What can become of a label that was sent as feedback."""

from typing import Literal

LEARNED, CORRECTED, REPEATED, HELD, WAITING = range(1, 6)

LabelStatus = Literal["learned", "corrected", "repeated", "held", "waiting"]
"""The same, in that order, as users read them."""
