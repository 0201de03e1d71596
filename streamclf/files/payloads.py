"""`publish` sends records as JSON, and this makes it from their cells."""

import json
from collections.abc import Container, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.config.stream import FieldsConfig
from streamclf.jit import StructArray
from streamclf.mail.headers import as_json
from streamclf.records.batch import GENERATED, Batch, Cells, field_key, name_of
from streamclf.records.ids import ids_of

_encode = msgspec.json.Encoder().encode
_LARGEST_INTEGER = 1e15
"""A whole number below this is written without a decimal point."""


def encode(
    records: Cells,
    documents: NDArray[Any] | None,
    origins: StructArray,
    skipped: Container[int],
    fields: FieldsConfig,
) -> Iterator[tuple[int, bytes, bytes]]:
    """Give each record's row, id and JSON.

    A record that was read from a JSON document keeps its shape. One without an id is given its
    position as one, and a flag that says so.
    """
    ids = [(own or "").encode() for own in ids_of(Batch(records), fields.id)]
    positions, unlabelled = origins["position"].tolist(), origins["label_delayed"].tolist()
    originals: list[Any] = [None] * len(ids) if documents is None else documents.tolist()
    objects = FlatRecords(records, fields) if None in originals else None
    stamp = _encode(fields.id).replace(b"%", b"%%") + b':"%s",' + _encode(GENERATED) + b":true}"
    for row, (key, document) in enumerate(zip(ids, originals, strict=True)):
        if row in skipped:
            continue
        if objects and not document:
            document = _encode(objects[row])
        elif unlabelled[row]:
            document = _unlabelled(document, fields.label)
        if not key:
            key = b"%d" % positions[row]
            body = document.rstrip()[:-1].rstrip()
            # Coming last, the stamp also overrides an id that is null.
            document = body + (b"" if body.endswith(b"{") else b",") + stamp % key
        yield row, key, document


def _unlabelled(document: bytes, label: str) -> bytes:
    """Remove the label from a record or, if it is not there, from what its envelope holds."""
    record = json.loads(document)
    for name in (label, f"after.{label}", f"data.{label}"):
        if _remove(record, name):
            break
    return json.dumps(record).encode()


def _remove(record: dict[str, Any], name: str) -> bool:
    """Remove a dotted name, however it is nested, and tell whether it had a value."""
    found = record.pop(name, None) is not None
    for key, value in record.items():
        if isinstance(value, dict) and name.startswith(f"{key}."):
            found |= _remove(value, name[len(key) + 1 :])
    return found


class FlatRecords:
    """This gives each record as a flat dictionary, by row."""

    def __init__(self, records: Cells, fields: FieldsConfig) -> None:
        cells, text = records.cells, records.text.tobytes()
        self._starts = records.starts.tolist()
        self._names = _names(records)
        numbers = cells["number"]
        values = numbers.astype(object)
        whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < _LARGEST_INTEGER)
        values[whole] = numbers[whole].astype(np.int64)
        mail = np.isin(cells["key"], np.array([field_key(name) for name in fields.mail], np.uint64))
        strings = np.isnan(numbers)
        for wanted, decode in ((strings & ~mail, _decode), (strings & mail, as_json)):
            spans = zip(cells["begin"][wanted].tolist(), cells["end"][wanted].tolist(), strict=True)
            values[wanted] = np.array([decode(text[begin:end]) for begin, end in spans], object)
        self._values = values.tolist()

    def __getitem__(self, row: int) -> dict[str, Any]:
        span = slice(self._starts[row], self._starts[row + 1])
        return dict(zip(self._names[span], self._values[span], strict=True))


def _names(records: Cells) -> list[str]:
    """Give the name of each cell."""
    _, first, which = np.unique(records.cells["key"], return_index=True, return_inverse=True)
    names: list[str] = np.array([name_of(records, at) for at in first], object)[which].tolist()
    return names


def _decode(value: bytes) -> str:
    return value.decode(errors="replace")
