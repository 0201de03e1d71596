"""Records in the shapes that Kafka Connect, Debezium and CloudEvents give them."""

import base64

DECIMAL = "org.apache.kafka.connect.data.Decimal"
_TYPES = {str: "string", float: "double", int: "int64", bool: "boolean"}


def unscaled(number):
    size = number.bit_length() // 8 + 1
    return base64.b64encode(number.to_bytes(size, "big", signed=True)).decode()


def schema_of(value):
    if not isinstance(value, dict):
        return {"type": _TYPES.get(type(value), "string"), "optional": True}
    fields = [schema_of(item) | {"field": name} for name, item in value.items()]
    return {"type": "struct", "fields": fields, "optional": False}


def connect(payload):
    return {"schema": schema_of(payload), "payload": payload}


def change(row, op="c", time_ms=1_714_000_000_000):
    source = {"version": "3.0.5.Final", "connector": "postgresql", "name": "shop", "ts_ms": time_ms}
    source |= {"snapshot": str(op == "r").lower(), "table": "payments", "lsn": 24023128}
    before, after = (row, None) if op == "d" else (row if op == "u" else None, row)
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": time_ms + 142}


def attributes(id_):
    return {"specversion": "1.0", "type": "com.example.paid", "source": "/shop", "id": id_}


def cloudevent(record):
    data = {name: value for name, value in record.items() if name != "id"}
    return attributes(record["id"]) | {"time": "2024-04-05T03:56:24Z", "data": data}


WRAPPERS = {
    "connect": ("connect", connect),
    "debezium": ("debezium", change),
    "debezium with a schema": ("debezium", lambda record: connect(change(record, "r"))),
    "cloudevents": ("cloudevents", cloudevent),
}
"""Each has its `records.envelope`, and the function that wraps a record."""
