"""Exact nearest neighbours among the latest examples.

A search measures every example roughly, in 16 or 32 bits and 32 at a time. The rough figure
only rules out: whatever could be among the nearest is measured again, exactly.
"""

from streamclf.models.knn.model import Knn

__all__ = ["Knn"]
