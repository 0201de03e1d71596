"""Forwards to `features.recent_ids`."""

from streamclf.features.recent_ids import RecentIds, find

__all__ = ["RecentIds", "find"]
