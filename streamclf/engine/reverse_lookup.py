"""A model knows only slots, columns and hashes. This gives the user's names for them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Self

import numpy as np

from streamclf.features import events, recent_ids
from streamclf.features.classes import Classes
from streamclf.features.columns import Columns
from streamclf.features.derived import catalogue
from streamclf.features.derived.deriver import Deriver
from streamclf.features.derived.wording import Wording
from streamclf.features.encoder import Encoded, Encoder
from streamclf.features.recent_ids import RecentIds
from streamclf.features.tenants import event_key
from streamclf.records.batch import field_key


class ReverseLookup:
    """This is the `models.base.NameLookup` of a learner at one moment.

    Words are not stored, so `word` knows only those of the row that it is `about`.
    `events` names only the examples of that row's tenant.
    """

    def __init__(
        self,
        encoder: Encoder,
        classes: Classes,
        columns: Columns,
        ids: RecentIds,
        deriver: Deriver,
    ) -> None:
        self._encoder, self._classes, self._ids = encoder, classes, ids
        self._columns = columns.columns[: columns.sizes[0].width]
        self._deriver = deriver
        self._subject: tuple[Encoded, int] | None = None
        self._find_id: Callable[[int], str | None] = partial(recent_ids.find, ids)

    def about(self, encoded: Encoded, row: int) -> Self:
        """Give the look-up for one row of a batch."""
        own = copy(self)
        own._subject = encoded, row
        return own

    def read_ids(self) -> None:
        """Read all the recent ids now, which makes `events` quick."""
        self._find_id = recent_ids.by_key(self._ids).get

    @property
    def classes(self) -> Sequence[str]:
        return self._classes.names

    def slot(self, label: str) -> int | None:
        slot = self._classes.find(label)
        return slot if slot >= 0 else None

    def field(self, column: int) -> str:
        key = int(self._columns[column].key)
        name = self.derived.name(key) if _is_derived(key) else self._encoder.field_name(key)
        return f"<field {key >> 2:x}>" if name is None else name

    def wording(self, column: int, value: float) -> str | None:
        key = int(self._columns[column].key)
        return self.derived.sentence(key, value) if _is_derived(key) else None

    def source(self, column: int) -> str:
        key = int(self._columns[column].key)
        return self.derived.source(key) if _is_derived(key) else self.field(column)

    def superseded(self) -> Sequence[int]:
        keys = enumerate(self._columns["key"].tolist() if self._deriver.superseded else ())
        fields = (
            (at, catalogue.field_bits(k)) for at, k in keys if _is_code(k) or not _is_derived(k)
        )
        return [column for column, field in fields if field in self._deriver.superseded]

    def codes(self) -> dict[str, str]:
        """Give the field behind each derived column that takes whole numbers as categories."""
        codes = filter(_is_code, self._columns["key"].tolist())
        return {self.derived.name(key): self.derived.source(key) for key in codes}

    def columns(self, field: str) -> Sequence[int]:
        matches = self._columns["key"] | events.TYPE_BITS == field_key(field) | events.TYPE_BITS
        found: list[int] = np.flatnonzero(matches & (self._columns["uses"] > 0)).tolist()
        return found

    def categories(self, column: int) -> Mapping[float, str]:
        key = int(self._columns[column].key)
        if _is_derived(key):
            return _CategoryNames(partial(self.derived.value, key), list)
        codes = partial(self._encoder.category_codes, key)
        return _CategoryNames(self._encoder.category_name, codes)

    def word(self, token: int) -> str | None:
        return self._token_names.get(int(token))

    def events(self, keys: Sequence[int]) -> list[str | None]:
        names = list(map(self._find_id, keys))
        if not self._encoder.tenant_field:
            return names
        tenant = int(self._subject[0].events.head[self._subject[1]].tenant) if self._subject else 0
        named = zip(names, keys, strict=True)
        return [name if name and event_key(name, tenant) == key else None for name, key in named]

    @cached_property
    def _token_names(self) -> dict[int, str]:
        return self._encoder.token_names(*self._subject) if self._subject else {}

    @cached_property
    def derived(self) -> Wording:
        """The wording of derived features, by their keys."""
        fields = {catalogue.field_bits(key): name for key, name in self._encoder.names().items()}
        classes = {catalogue.class_bits(name): name for name in self.classes}
        return Wording(fields, classes, bool(self._deriver.status.timed))


def _is_derived(key: int) -> bool:
    return bool(key & int(events.TYPE_BITS) == events.DERIVED)


def _is_code(key: int) -> bool:
    return _is_derived(key) and catalogue.Derived.of(key).statistic == catalogue.CODE


class _CategoryNames(Mapping[float, str]):
    """This names one feature's categories by code. One look-up is quick, but a listing is not."""

    def __init__(
        self, name: Callable[[float], str | None], codes: Callable[[], list[float]]
    ) -> None:
        self._name, self._codes = name, codes

    def __getitem__(self, code: float) -> str:
        name = self._name(code)
        if name is None:
            raise KeyError(code)
        return name

    def __iter__(self) -> Iterator[float]:
        return iter(self._codes())

    def __len__(self) -> int:
        return len(self._codes())
