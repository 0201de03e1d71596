"""`trim` is in `records.batch`. This alias serves `files.cells`."""

from streamclf.records.batch import trim

__all__ = ["trim"]
