"""Exact nearest neighbours among the latest examples.

A search is filter-and-refine. It approximates the distance to every example, in 16 or 32 bits and
a block of examples at a time, or to the boxes of k-d trees. An approximation only rules out:
whatever could be among the nearest is measured again, exactly.
"""

from streamclf.models.knn.model import Knn

__all__ = ["Knn"]
