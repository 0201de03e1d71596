"""A model knows only slots, columns and hashes. This gives the user's names for them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from streamclf.features import events, recent_ids
from streamclf.features.classes import Classes
from streamclf.features.columns import Columns
from streamclf.features.encoder import Encoded, Encoder
from streamclf.features.recent_ids import RecentIds
from streamclf.records.batch import field_key


class ReverseLookup:
    """This is the `models.base.NameLookup` of a learner at one moment.

    Words are not stored, so `word` knows only those of `subject`: a batch, and one row of it.
    """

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
        name = self._encoder.field_name(key)
        return f"<field {key >> 2:x}>" if name is None else name

    def columns(self, field: str) -> Sequence[int]:
        matches = self._columns["key"] | events.TYPE_BITS == field_key(field) | events.TYPE_BITS
        found: list[int] = np.flatnonzero(matches & (self._columns["uses"] > 0)).tolist()
        return found

    def categories(self, column: int) -> Mapping[float, str]:
        return _CategoryNames(self._encoder, int(self._columns[column].key))

    def word(self, token: int) -> str | None:
        return self._token_names.get(int(token))

    def event(self, key: int) -> str | None:
        return recent_ids.find(self._ids, key)

    @cached_property
    def _token_names(self) -> dict[int, str]:
        return self._encoder.token_names(*self._subject) if self._subject else {}


class _CategoryNames(Mapping[float, str]):
    """This names one feature's categories by code. One look-up is quick, but a listing is not."""

    def __init__(self, encoder: Encoder, feature_key: int) -> None:
        self._encoder, self._feature_key = encoder, feature_key

    def __getitem__(self, code: float) -> str:
        name = self._encoder.category_name(code)
        if name is None:
            raise KeyError(code)
        return name

    def __iter__(self) -> Iterator[float]:
        return iter(self._encoder.category_codes(self._feature_key))

    def __len__(self) -> int:
        return len(self._encoder.category_codes(self._feature_key))
