"""Records that are in an envelope which the settings do not name are told by their fields."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import StructArray
from streamclf.records.batch import field_key

_SIGNS = {
    "debezium": [
        ("op", "source.connector"),
        ("op", "source.ts_ms"),
        ("op", "source.table"),
        ("op", "after.id"),
        ("payload.op", "payload.source.connector"),
        ("payload.op", "payload.source.ts_ms"),
        ("payload.op", "payload.source.table"),
        ("payload.op", "payload.after.id"),
        ("payload.op", "payload.ts_ms"),
    ],
    "connect": [("schema.type", "schema.fields.0.field"), ("schema.type", "schema.optional")],
    "cloudevents": [("specversion", "source"), ("specversion", "type")],
}
"""Each envelope has pairs of fields that give it away. Debezium's may be inside Connect's."""
_TITLES = {"debezium": "Debezium", "connect": "Kafka Connect", "cloudevents": "CloudEvents"}
_STRAY_SHARE = 0.1


def usual_fields(terms: StructArray) -> NDArray[np.uint64]:
    """Give the keys of the fields in the encoder's dictionary that are more than strays."""
    keys: NDArray[np.uint64] = terms["key"][terms["uses"] > terms["uses"].max() * _STRAY_SHARE]
    return keys


def envelope_warnings(keys: NDArray[np.uint64], configured: str | None) -> list[str]:
    """Name the envelope that records with the fields of these keys seem to be in."""
    present = set(keys.tolist())
    for envelope, pairs in _sign_keys().items():
        if any(map(present.issuperset, pairs)):
            is_opened = configured == envelope or (configured, envelope) == ("debezium", "connect")
            return [] if is_opened else [advice(envelope)]
    return []


@cache
def _sign_keys() -> dict[str, list[list[int]]]:
    return {
        envelope: [[int(field_key(name)) for name in pair] for pair in pairs]
        for envelope, pairs in _SIGNS.items()
    }


def advice(envelope: str) -> str:
    return f"the records are in {_TITLES[envelope]} envelopes; set records.envelope to {envelope}"
