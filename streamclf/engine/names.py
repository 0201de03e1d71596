"""The user's words for a model's numbers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from streamclf.engine import recent_ids
from streamclf.engine.recent_ids import RecentIds
from streamclf.features import events, glossary, text
from streamclf.features.classes import Classes
from streamclf.features.columns import Columns
from streamclf.features.encoder import Encoded, Encoder
from streamclf.records.batch import field_key


class Names:
    """`models.base.Names` at one moment; `word` knows the words of one row of `encoded`."""

    def __init__(
        self,
        encoder: Encoder,
        classes: Classes,
        columns: Columns,
        ids: RecentIds,
        subject: tuple[Encoded, int] | None = None,
    ) -> None:
        self._encoder, self._classes, self._ids, self._subject = encoder, classes, ids, subject
        self._columns = columns.columns[: columns.sizes[0].width]

    @property
    def classes(self) -> Sequence[str]:
        return self._classes.names

    def slot(self, label: str) -> int | None:
        slot = self._classes.find(label)
        return slot if slot >= 0 else None

    def field(self, column: int) -> str:
        key = int(self._columns[column].key)
        # A column's key has lost the last two bits of its field's.
        for low in range(4):
            name = glossary.lookup(self._encoder.words.fields, key >> 2 << 2 | low)
            if name is not None:
                return name
        return f"<field {key >> 2:x}>"

    def columns(self, field: str) -> Sequence[int]:
        matches = self._columns["key"] | events.SORT == field_key(field) | events.SORT
        found: list[int] = np.flatnonzero(matches & (self._columns["uses"] > 0)).tolist()
        return found

    def categories(self, column: int) -> Mapping[float, str]:
        return _Categories(self._encoder.words.categories, self._columns[column].key)

    def word(self, token: int) -> str | None:
        return self._words.get(int(token))

    def event(self, key: int) -> str | None:
        return recent_ids.find(self._ids, key)

    @cached_property
    def _words(self) -> dict[int, str]:
        if self._subject is None:
            return {}
        encoded, row = self._subject
        if encoded.records is None or encoded.spans is None:
            return {}
        begin, end = np.searchsorted(encoded.spans["row"], [row, row + 1])
        return text.spell(encoded.records.text, encoded.spans[begin:end], self._encoder.rich_tokens)


class _Categories(Mapping[float, str]):
    """Looking up one category is quick; listing them scans the glossary."""

    def __init__(self, categories: glossary.Glossary, field: np.uint64) -> None:
        self._glossary, self._field = categories, field

    def __getitem__(self, code: float) -> str:
        name = glossary.lookup(self._glossary, int(code))
        if name is None:
            raise KeyError(code)
        return name

    def __iter__(self) -> Iterator[float]:
        terms = self._glossary.terms
        return map(float, terms["key"][terms["field"] == self._field])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._glossary.terms["field"] == self._field))
