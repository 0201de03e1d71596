"""Records as the formats' own libraries write them, and batches in a form that can be compared."""

import io
import json
import math
from functools import cache

import fastavro
import numpy as np
from google.protobuf import descriptor_pool, message_factory

from streamclf.records import framing
from streamclf.records.batch import name_of
from streamclf.records.binary import protobuf_schema
from streamclf.records.binary.avro_schema import avro_layout
from streamclf.records.decode import from_json
from streamclf.records.framing import from_framed, prefix


def record(name="Event", /, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def avro(schema, value, schema_id=1):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return prefix(schema_id) + out.getvalue()


def avro_schemas(schema, schema_id=1):
    return {schema_id: avro_layout(json.dumps(schema)).encode()}


@cache
def message_classes(source):
    """Give a function from a message's full name to its class."""
    pool = descriptor_pool.DescriptorPool()
    for file in protobuf_schema._compile({protobuf_schema._ROOT: source}).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def decoded(payloads, schemas, skipped=()):
    return from_framed(b"".join(payloads), np.cumsum([0, *map(len, payloads)]), schemas, skipped)


def twins(records):
    return rows_of(from_json([json.dumps(each).encode() for each in records]))


def rows_of(batch):
    """Give each record's names and values in order, or else its error."""
    starts, cells, text = batch.records

    def value(cell):
        return text[cell.begin : cell.end].tobytes() if math.isnan(cell.number) else cell.number

    return [
        batch.errors.get(row)
        or [(name_of(batch.records, at), value(cells[at])) for at in range(*starts[row : row + 2])]
        for row in range(len(batch))
    ]


def damaged(payloads, rng, count):
    """Give copies of payloads that are cut short or have a few bytes changed, past the prefix."""
    for _ in range(count):
        data = bytearray(payloads[rng.integers(len(payloads))])
        for at in rng.integers(5, len(data), rng.integers(1, 4)):
            data[at] = rng.choice([0, 1, 2, 0x7F, 0x80, 0xFF, rng.integers(256)])
        yield bytes(data[: rng.integers(5, len(data))] if rng.random() < 0.3 else data)


def value_of(payload, schemas):
    (value,) = framing.values_of([payload], schemas)
    if isinstance(value, ValueError):
        raise value
    return value
