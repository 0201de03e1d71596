"""JSON has no header, so only its end can show that it lacks the fields that were expected."""

from collections.abc import Callable

import numpy as np

from streamclf.files.cells import name_of
from streamclf.files.chunk import Chunk
from streamclf.files.names import Names, listed, missing_label
from streamclf.records.batch import field_key

_SAMPLE_CELLS = 1000


class Survey:
    def __init__(self, names: Names) -> None:
        self._names = names
        wanted = [names.fields.label, *([] if names.need_label else names.learned)]
        self._keys = np.array([field_key(name) for name in wanted], np.uint64)
        self._found = not (names.need_label or names.learned)
        self._seen: list[str] = []

    def look_in(self, chunk: Chunk, has_header: bool) -> None:
        cells = chunk.records.cells
        self._found = self._found or has_header or bool(np.isin(cells["key"], self._keys).any())
        if not (self._found or self._seen):
            sample = range(min(len(cells), _SAMPLE_CELLS))
            self._seen = list(dict.fromkeys(name_of(chunk.records, at) for at in sample))

    def conclude(self, file: str, tell: Callable[[str], None]) -> None:
        if self._found or not self._seen:
            return
        if self._names.need_label:
            raise missing_label(file, self._names.fields.label, self._seen)
        tell(f"{file} has none of the model's fields; it has {listed(self._seen)}")
