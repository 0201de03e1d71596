"""A vector is a list of numbers that counts as one value, such as an embedding.

The encoder's kernel sees a digest in its place, as a text, and so recognises re-sends and edits.
The numbers then go behind the event's tokens: the vector's key, its length, and their bits. After
the last vector comes the event's signature.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import roles
from streamclf.features.events import Events
from streamclf.features.signatures import WORDS, signatures_of
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, int64, kernel
from streamclf.records.batch import Batch, Cells, as_bytes, field_key

Numbers = NDArray[np.float32]

SHORTEST_FOUND = 32
"""A shorter list is a vector only if it is declared, since it is more likely a row of features."""

_DENSE = 0.75
"""A list has at least this share of its places filled, unlike an object whose keys are numbers."""
_DOT, _ZERO, _NINE = b".09"
_INDEX_DIGITS = 4
_parse_list = msgspec.json.Decoder(list[float | None]).decode


class Vector(NamedTuple):
    """This is one vector of one record."""

    key: int
    """Vectors can be compared if they have one key and length. A field's key is odd."""
    numbers: Numbers
    """A missing number is NaN."""
    field: str = ""


class VectorFinder:
    """This finds the vectors in records: the `declared` ones, and if it `finds`, long lists."""

    def __init__(self, table: StructArray, declared: Collection[str], finds: bool) -> None:
        self._table, self._declared = table, declared
        self._kinds = np.zeros(len(table) + 1 if declared else 0, np.bool_)
        self._kinds[table["kind"][np.isin(table["key"], list(map(field_key, declared)))]] = True
        self._shortest = SHORTEST_FOUND if finds else limits.RECORD_FIELDS + 1
        self.narrowest = 1 if declared else self._shortest
        """A record with fewer cells has no vector."""

    def lacks_vectors(self, records: Cells) -> bool:
        """Tell quickly, of most records that have no vector, that they have none."""
        return not self._declared and not _may_have_list(records, self._shortest)

    def extract(self, batch: Batch) -> tuple[Batch, dict[int, Vector]]:
        """Give the batch with a digest for each vector, and the vectors by where that begins."""
        records, starts = batch.records, batch.records.starts
        is_narrow = starts[-1] < self.narrowest or np.diff(starts).max() < self.narrowest
        if is_narrow or self.lacks_vectors(records):
            return batch, {}
        lists = np.empty((starts[-1] // self.narrowest, 4), np.int64)
        places = np.empty(starts[-1], np.int16)
        count = _find_lists(records, self._table, self._kinds, self._shortest, lists, places)
        if not count:
            return batch, {}
        cells, kept = records.cells[: starts[-1]], np.ones(starts[-1], np.bool_)
        vectors, errors, digests, spans = {}, dict(batch.errors), bytearray(), []
        for row, first, end, name_end in lists[:count].tolist():
            name = records.text[cells[first].name : name_end].tobytes().decode(errors="replace")
            try:
                numbers = self._read(name, cells[first:end], places[first:end], records.text)
            except ValueError as error:
                if batch.feedback is None or not batch.feedback[row]:
                    errors.setdefault(row, f"{name!r} {error}")
                continue
            kept[first + 1 : end], key, begin = (
                False,
                field_key(name),
                len(records.text) + len(digests),
            )
            if not np.isnan(numbers).all():
                vectors[begin] = Vector(int(key) & 0xFFFFFFFF | 1, numbers, name)
                digests += b"#" + hashlib.blake2b(numbers.tobytes()).hexdigest().encode()
            spans.append((first, key, name_end, begin, len(records.text) + len(digests)))
        before = np.concatenate([[0], kept.cumsum()])
        cells = cells.compress(kept)
        for first, key, name_end, begin, end in spans:
            cell = cells[before[first]]
            cell.key, cell.number, cell.name_end = key, np.nan, name_end
            cell.begin, cell.end = begin, end
        text = np.concatenate([records.text, as_bytes(bytes(digests))])
        return replace(batch, records=Cells(before[starts], cells, text), errors=errors), vectors

    def _read(
        self, name: str, cells: StructArray, places: NDArray[np.int16], text: Bytes
    ) -> Numbers:
        """Read a list's cells, or the one cell in which a table has the list as JSON."""
        wrong = ValueError("is in fields.vector but is not a list of numbers")
        if places[0] >= 0:
            if len(cells) < self._shortest and name not in self._declared:
                raise wrong
            numbers = np.full(places.max() + 1, np.nan)
            numbers[places] = cells["number"]
            for at in np.flatnonzero(np.isnan(cells["number"])).tolist():
                with suppress(ValueError):  # A table's reader leaves unusual numbers as strings.
                    numbers[places[at]] = float(text[cells[at].begin : cells[at].end].tobytes())
        else:
            try:
                numbers = np.array(
                    _parse_list(text[cells[0].begin : cells[0].end].tobytes().strip() or b"[]"),
                    float,
                )
            except msgspec.DecodeError:
                raise wrong from None
            if name not in self._declared or not np.isnan(cells[0].number):
                raise wrong
        numbers[np.isinf(numbers)] = np.nan
        if len(numbers) > limits.RECORD_FIELDS:
            raise ValueError(f"has more than {limits.RECORD_FIELDS} numbers")
        if (np.abs(numbers) > limits.MAGNITUDE).any():
            raise ValueError(f"has a number beyond ±{limits.MAGNITUDE:g}")
        return numbers.astype(np.float32)


@inline
def _split_name(text: Bytes, cell: Struct) -> tuple[int, int]:
    """Give the end of a cell's list's name and its place there, or its own name's end and -1."""
    at, place, scale = int64(cell.name_end) - 1, 0, 1
    while at > cell.name and cell.name_end - at <= _INDEX_DIGITS and _ZERO <= text[at] <= _NINE:
        at, place, scale = at - 1, place + scale * (text[at] - _ZERO), scale * 10
    if scale > 1 and text[at] == _DOT:
        return at, place
    return int64(cell.name_end), -1


@kernel
def _may_have_list(records: Cells, shortest: int) -> bool:
    """Look at cells so close together that no list of the `shortest` length lies between them."""
    for at in range(shortest - 1, records.starts[-1], shortest):
        if _split_name(records.text, records.cells[at])[1] >= 0:
            return True
    return False


@inline
def _list_end(records: Cells, first: int, last: int, places: NDArray[np.int16]) -> int:
    """Give the end of the cells that are in one list with the `first`, and note their places."""
    text, head = records.text, records.cells[first]
    name_end, places[first] = _split_name(text, head)
    for at in range(first + 1, last if places[first] >= 0 else first):
        cell = records.cells[at]
        end, places[at] = _split_name(text, cell)
        if places[at] <= places[at - 1] or end - cell.name != name_end - head.name:
            return at
        for offset in range(end - cell.name):
            if text[cell.name + offset] != text[head.name + offset]:
                return at
    return last if places[first] >= 0 else first + 1


@kernel
def _find_lists(
    records: Cells,
    declared: StructArray,
    kinds: NDArray[np.bool_],
    shortest: int,
    lists: Ints,
    places: NDArray[np.int16],
) -> int:
    """Write each vector's row, first cell, end and name's end to `lists`, and return how many.

    `kinds` marks the declared kinds that are vectors. Any other list needs the `shortest` length.
    """
    cells, text, count = records.cells, records.text, 0
    for row in range(len(records.starts) - 1):
        at, last = records.starts[row], records.starts[row + 1]
        while at < last:
            cell, end = cells[at], _list_end(records, at, last, places)
            name_end = _split_name(text, cell)[0]
            role, kind = roles.resolve(declared, text, cell.name, name_end)
            # A table's columns `x.1`, `x.2` and so on have their digits, and are no list.
            is_list = places[at] == 0 or cell.begin == cell.end
            is_long = end - at >= max(shortest, _DENSE * places[end - 1])
            if (role == roles.INFERRED and is_list and is_long) or (len(kinds) and kinds[kind]):
                lists[count, 0], lists[count, 1], lists[count, 2] = row, at, end
                lists[count, 3] = name_end
                count += 1
            at = end
    return count


def attach(events: Events, vectors: Mapping[int, Sequence[Vector]]) -> Events:
    """Give the events with these rows' vectors behind their tokens, as far as those have room."""
    head, parts, signatures = events.head, [events.tokens[:0]], signatures_of(events)
    lengths, sizes = np.zeros((2, len(head)), np.int64)
    columns = (head[name].tolist() for name in ("first_token", "last_token", "spelling"))
    for row, (first, last, spelling) in enumerate(zip(*columns, strict=True)):
        packed, size = [], 0
        for key, numbers, _ in sorted(vectors.get(row, ()), key=lambda vector: vector.key):
            if size + 2 + len(numbers) <= limits.TOKENS // 2:
                packed += [np.array([key, len(numbers)], np.uint32), numbers.view(np.uint32)]
                size += 2 + len(numbers)
        if packed:
            packed, size = [*packed, signatures[row]], size + WORDS
        words = events.tokens[first : last - spelling][: limits.TOKENS - size - spelling]
        parts += [words, events.tokens[last - spelling : last], *packed]
        lengths[row], sizes[row] = len(words) + spelling + size, size
    head["last_token"], head["vectors"] = lengths.cumsum(), sizes
    head["first_token"], events.used["tokens"] = head["last_token"] - lengths, lengths.sum()
    return events._replace(tokens=np.concatenate(parts))


def unpack(packed: NDArray[np.uint32]) -> Iterator[Vector]:
    """Give the vectors that `attach` has put behind an event's tokens."""
    while len(packed) > 2 + WORDS:
        key, length = packed[:2].tolist()
        yield Vector(key, packed[2 : 2 + length].view(np.float32))
        packed = packed[2 + length :]


def signature_in(packed: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return packed[-WORDS:]
