"""A CloudEvent has its attributes beside its `data` in structured mode, and otherwise in headers.

See the specification's JSON event format, and its bindings for Kafka and HTTP.
"""

import base64
import re

import numpy as np

from streamclf.records.batch import Cells, side_by_side, values_of
from streamclf.records.envelopes.opened import Opened
from streamclf.records.named_cells import cells_in, lifted, named, rows_with, select_cells

_ATTRIBUTE = re.compile(r"[a-z0-9]+")


def header_of(attribute: str) -> str | None:
    """Name the Kafka header that holds an attribute in binary mode, if that can be one's name."""
    return f"@header.ce_{attribute}" if _ATTRIBUTE.fullmatch(attribute) else None


def open_events(records: Cells) -> Opened:
    """Give the data of the events in structured mode. Data that is no object is a field `data`."""
    events = rows_with(records, named(records, ["specversion"]))
    outer = select_cells(records, cells_in(records, events))
    inner, errors, encoded = lifted(records, "data", events), {}, {}
    strings = {row: str(value).encode() for row, value in values_of(outer, "data")}
    documents = {row: string for row, string in strings.items() if string.startswith(b"{")}
    if plain := list(strings.keys() - documents.keys()):
        rows = np.isin(np.arange(len(events)), plain)
        texts = select_cells(outer, named(outer, ["data"]) & cells_in(outer, rows))
        inner = side_by_side(inner, texts)
    for row, value in values_of(outer, "data_base64"):
        try:
            encoded[row] = base64.b64decode(str(value), validate=True)
        except ValueError:
            errors[row] = "'data_base64' is not Base64"
    opened = Opened(inner, outer, errors).with_documents("data", documents)
    return opened.with_documents("data_base64", encoded)
