"""The records of the results topic as registered Avro. This needs the extra `avro`."""

import io
from typing import Any

import msgspec
import numpy as np

from streamclf.kafka.registry_client import RegistryAwayError, RegistryClient
from streamclf.records.batch import as_bytes
from streamclf.records.binary.avro_schema import avro_layout
from streamclf.records.extras import needing_extra
from streamclf.records.framing import Schemas, prefix
from streamclf.results import Strings

with needing_extra("avro", "Avro"):
    import fastavro


def _optional(name: str, doc: str, kind: Any = "string") -> dict[str, Any]:
    return {"name": name, "type": ["null", kind], "default": None, "doc": doc}


_SCHEMA = {
    "type": "record",
    "name": "Result",
    "namespace": "streamclf",
    "fields": [
        {"name": "type", "type": "string", "doc": "Most records are of the type prediction."},
        _optional("id", "The event that a prediction is for."),
        _optional("prediction", "The likeliest class, once two have been learned."),
        {"name": "proba", "type": {"type": "map", "values": "double"}, "default": {}},
        _optional("verdict", "A class or unsure, when one class is verdicts.positive."),
        _optional("details", "A JSON object with the record's other keys, if it has any."),
    ],
}
_TEXT = msgspec.json.encode(_SCHEMA).decode()
_PARSED = fastavro.parse_schema(_SCHEMA)
_PREDICTION_FIELDS = ("type", "id", "prediction", "proba", "verdict")


async def register_results(client: RegistryClient, topic: str, journaled: Schemas) -> Schemas:
    """Give the results' id and layout. One in `journaled` will do while the registry is away."""
    layout = avro_layout(_TEXT).encode()
    known = [schema_id for schema_id, other in journaled.items() if other == layout]
    try:
        return {await client.register(f"{topic}-value", _TEXT, wait=not known): layout}
    except RegistryAwayError:
        return {known[-1]: layout}


def as_avro(schema_id: int, lines: Strings) -> Strings:
    """Convert records from JSON to the schema that the registry knows by that id."""
    out, offsets, framing = io.BytesIO(), [0], prefix(schema_id)
    for rest in map(msgspec.json.decode, lines.tolist()):
        own = _PREDICTION_FIELDS if rest["type"] == "prediction" else ("type",)
        record = {key: rest.pop(key) for key in own if key in rest}
        record["details"] = msgspec.json.encode(rest).decode() if rest else None
        out.write(framing)
        fastavro.schemaless_writer(out, _PARSED, record)
        offsets.append(out.tell())
    return Strings(as_bytes(out.getvalue()), np.array(offsets))
