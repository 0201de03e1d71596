"""Events a second of one worker on a backlog of the same events as JSON, Avro and Protobuf."""

import argparse
import io
import json
from collections.abc import Iterator

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from scripts import registry
from scripts.benchmarks.common import against, per_second, print_table
from scripts.benchmarks.kafka_common import drain, fill, one_broker, records, rig_with, serving
from streamclf.records.framing import prefix

WARM_UP = 20_000
"""These go first and are not timed, so that the schema is fetched and the kernels are loaded."""
TARGET = 0.5


def _kinds(event: dict) -> dict[str, str]:
    return {name: "string" if isinstance(value, str) else "double" for name, value in event.items()}


def as_avro(client: SchemaRegistryClient, lines: list[bytes]) -> Iterator[bytes]:
    fields = [{"name": name, "type": kind} for name, kind in _kinds(json.loads(lines[0])).items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    framing = prefix(client.register_schema("avro", Schema(json.dumps(schema), "AVRO")))
    parsed = fastavro.parse_schema(schema)
    for line in lines:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, json.loads(line))
        yield framing + out.getvalue()


def as_protobuf(client: SchemaRegistryClient, lines: list[bytes]) -> Iterator[bytes]:
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message, source = file.message_type.add(name="Event"), ""
    for number, (name, kind) in enumerate(_kinds(json.loads(lines[0])).items(), 1):
        message.field.add(name=name, number=number, type=f"TYPE_{kind.upper()}")
        source += f"{kind} {name} = {number};\n"
    schema = Schema(f'syntax = "proto3";\nmessage Event {{\n{source}}}', "PROTOBUF")
    framing = prefix(client.register_schema("protobuf", schema)) + b"\0"
    declared = descriptor_pool.DescriptorPool().Add(file).message_types_by_name
    event = message_factory.GetMessageClass(declared["Event"])
    return (framing + event(**json.loads(line)).SerializeToString() for line in lines)


def rates(
    servers: str, url: str, args: argparse.Namespace, keys: list[bytes], values: list[bytes]
) -> tuple[float, float]:
    """Give the events for each second, and for each second of the worker's CPU time."""
    with rig_with(servers, args, model="nb", kafka__schema_registry_url=url) as rig:
        rig.create(rig.events)
        (worker,) = serving(rig)
        fill(rig, keys[:WARM_UP], values[:WARM_UP])
        drain(rig, WARM_UP)
        before = worker.cpu_seconds()
        fill(rig, keys[WARM_UP:], values[WARM_UP:])
        seconds, cpu_seconds = drain(rig, len(keys)), worker.cpu_seconds() - before
        worker.stop()
        assert rig.bounds(rig.results)[1] >= len(keys)
    return (len(keys) - WARM_UP) / seconds, (len(keys) - WARM_UP) / cpu_seconds


def rows(servers: str, url: str, args: argparse.Namespace) -> Iterator[list[str]]:
    keys, lines = records(WARM_UP + (200_000 if args.quick else 1_000_000))
    rates(servers, url, args, keys, lines)  # Warms the broker's compiler, for all alike.
    plain = rates(servers, url, args, keys, lines)
    yield ["JSON", *map(per_second, plain), ""]
    with SchemaRegistryClient({"url": url}) as client:
        for name, serialise in (("Avro", as_avro), ("Protobuf", as_protobuf)):
            found = rates(servers, url, args, keys, list(serialise(client, lines)))
            yield [name, *map(per_second, found), against(found[0] / plain[0], TARGET)]


def run(args: argparse.Namespace) -> None:
    with one_broker(args) as servers, registry.running(args.scratch) as (url, _):
        print_table(["`nb`", "events/s", "per CPU second", "to JSON"], rows(servers, url, args))
