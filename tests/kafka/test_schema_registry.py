"""Framed records from Confluent's own serialisers, through a real broker and a real registry."""

import base64
import json
import ssl
import uuid
from contextlib import closing
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory

from scripts import broker as brokers
from scripts import registry as registries
from scripts.rig import until
from streamclf.errors import UserError
from streamclf.kafka.registry_client import NotRegisteredError, RegistryClient
from streamclf.kafka.schema_resolver import SchemaResolver
from streamclf.records.binary import protobuf_schema
from streamclf.records.framing import prefix
from tests.kafka.registry_gate import Gate
from tests.kafka.support import PASSWORD, events, metrics, offline, predictions
from tests.records.binary.support import avro_schemas, record, value_of
from tests.support import configured, need

EVENT = record(id="string", x="double", y="float", label=["null", "string"])
USER_PROTO = 'syntax = "proto3"; package shop; message User { string country = 1; }'
EVENT_PROTO = """syntax = "proto3"; import "shop/user.proto"; message Other {}
    message Event { string id = 1; double x = 2; float y = 3; string label = 4;
                    shop.User user = 5; }"""


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    need("java", brokers.INSTALL)
    need("mvn", brokers.INSTALL)
    with registries.running(tmp_path_factory.mktemp("registry")) as (url, _):
        yield url


@pytest.fixture
def client(registry):
    with SchemaRegistryClient({"url": registry}) as client:
        yield client


@pytest.fixture
def gate(registry):
    with closing(Gate(registry)) as gate:
        yield gate


def context(topic=None):
    return SerializationContext(topic or uuid.uuid4().hex, MessageField.VALUE)


BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def as_avro(client, schema, records, topic=None):
    schema = schema if isinstance(schema, Schema) else json.dumps(schema)
    serialise, where = AvroSerializer(client, schema, conf=BY_TOPIC), context(topic)
    return [serialise(each, where) for each in records]


def as_protobuf(client, records):
    pool = descriptor_pool.DescriptorPool()
    sources = {"shop/user.proto": USER_PROTO, protobuf_schema._ROOT: EVENT_PROTO}
    for file in protobuf_schema._compile(sources).file:
        pool.Add(file)
    event = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    serialise, where = ProtobufSerializer(event, client, BY_TOPIC), context()
    return [serialise(json_format.ParseDict(each, event()), where) for each in records]


def with_users(records):
    return [each | {"user": {"country": each["label"] * 2}} for each in records]


def resolver(url, **settings):
    named = {f"kafka.schema_registry_{key}": value for key, value in settings.items()}
    return SchemaResolver(
        RegistryClient(configured({"kafka.schema_registry_url": url} | named).kafka)
    )


def test_every_format_gives_the_predictions_of_its_json_twin(rig, workers, registry, client):
    """One topic has Avro that evolves and has references, Protobuf, JSON Schema and JSON."""
    user = json.dumps(record("User", country="string") | {"namespace": "shop"})
    client.register_schema(rig.name, Schema(user, "AVRO"))
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    evolved = record(id="string", x="double", y="float", label=["null", "string"])
    evolved["fields"] += [
        {"name": "user", "type": ["null", "shop.User"], "default": None},
        {"name": "price", "type": ["null", price], "default": None},
    ]
    evolved = Schema(json.dumps(evolved), "AVRO", [SchemaReference("shop.User", rig.name, 1)])
    old, new = events(0, 30), [each | {"price": 12.5} for each in with_users(events(30, 60))]
    protos, checked, plain = with_users(events(60, 90)), events(90, 120), events(120, 150)
    any_object = '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Event"}'
    json_schema, where = JSONSerializer(any_object, client, conf=BY_TOPIC), context()
    payloads = [
        *as_avro(client, EVENT, old, rig.events),
        *as_avro(client, evolved, [e | {"price": Decimal("12.50")} for e in new], rig.events),
        *as_protobuf(client, protos),
        *(json_schema(each, where) for each in checked),
        *plain,
    ]
    rig.create(rig.events)
    rig.produce(rig.events, [prefix(999_999) + b"\2a", *payloads, prefix(0), prefix(2**32 - 1)])
    workers.active({"kafka.schema_registry_url": registry})
    assert predictions(rig, 150) == offline(rig, old + new + protos + checked + plain)
    metrics(rig, rejected=3)
    letters = rig.read(f"{rig.name}-dead-letters")
    assert all("is not in the registry" in letter["reason"] for letter in letters)
    assert letters[0]["reason"].startswith("schema 999999")


def test_an_absent_registry_is_waited_for_and_recovery_needs_none(rig, workers, client, gate):
    rig.settings |= {"kafka.schema_registry_url": gate.url, "kafka.snapshot_every": "1s"}
    records, gate.failure = events(0, 60), 503
    rig.create(rig.events)
    rig.produce(rig.events, as_avro(client, EVENT, records[:20], rig.events))
    first = workers.active()
    until(lambda: len(gate.requests) > 2)
    assert rig.committed() == 0
    gate.failure = None
    predictions(rig, 20)

    gate.failure, gate.requests = "hang up", []
    second = workers.start().becomes("standby")
    until(lambda: second.service.engine and second.do(second.service.stats())["events"] == 20)
    assert gate.requests == []
    first.stop()
    rig.produce(rig.events, as_avro(client, EVENT, records[20:40], rig.events))
    predictions(rig, 40)
    second.stop()
    rig.produce(rig.events, as_avro(client, EVENT, records[40:], rig.events))
    workers.active()
    assert predictions(rig, 60) == offline(rig, records)
    assert rig.read(f"{rig.name}-dead-letters") == []


def test_results_are_registered_avro_on_request(rig, workers, client, gate):
    rig.settings |= {"kafka.schema_registry_url": gate.url, "kafka.results_format": "avro"}
    deserialise, records = AvroDeserializer(client, conf=BY_TOPIC), events(0, 40)

    def results(kind):
        found = (deserialise(m.value(), context(rig.results)) for m in rig.messages(rig.results))
        return [each for each in found if each["type"] == kind]

    rig.create(rig.events)
    rig.produce(rig.events, records[:20])
    worker = workers.active()
    assert json.loads(until(lambda: results("metrics"))[-1]["details"])["events"] == 20
    worker.stop()
    gate.failure = 503
    rig.produce(rig.events, records[20:])
    workers.active()
    found = until(lambda: len(found := results("prediction")) == 40 and found)
    found = [json.loads(each.pop("details") or "{}") | each for each in found]
    assert found == [{"verdict": None} | each for each in offline(rig, records)]
    assert client.get_latest_version(f"{rig.results}-value").version == 1


def test_refused_credentials_stop_the_worker_and_lose_nothing(rig, workers, client, gate):
    gate.authorization = "Basic other"
    rig.create(rig.events)
    rig.produce(rig.events, as_avro(client, EVENT, events(0, 1)))
    settings = {"url": gate.url, "username": "ada", "password": PASSWORD}
    worker = workers.start({f"kafka.schema_registry_{k}": v for k, v in settings.items()})
    assert PASSWORD not in worker.fails("rejected the credentials")
    assert rig.committed() == 0


async def test_protobuf_source_and_its_references_are_compiled(registry, client):
    """Java's serialiser registers source, where Python's registers a descriptor."""
    subject = uuid.uuid4().hex
    client.register_schema(subject, Schema(USER_PROTO, "PROTOBUF"))
    references = [SchemaReference("shop/user.proto", subject, 1)]
    schema_id = client.register_schema(f"{subject}-2", Schema(EVENT_PROTO, "PROTOBUF", references))
    schemas = await resolver(registry).resolve([schema_id], {})
    found = value_of(prefix(schema_id) + b"\2\2\x2a\4\x0a\2DE", schemas)
    assert found == {"x": 0, "y": 0, "user": {"country": "DE"}}


async def test_tls_and_credentials(registry, client, certificates, tmp_path):
    (payload,) = as_avro(client, "string", ["e1"])
    schema_id, cafile = int.from_bytes(payload[:5]), certificates / "broker.crt"
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "stranger.crt")
    tls.load_cert_chain(certificates / "broker.pem")
    (secret := tmp_path / "secret").write_text(f"{PASSWORD}\n")

    async def read(**settings):
        return value_of(payload, await resolver(gate.url, **settings).resolve([schema_id], {}))

    with closing(Gate(registry, tls)) as gate:
        with pytest.raises(UserError, match=r"not trusted.*schema_registry_cafile"):
            await read()
        gate.authorization = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
        assert await read(cafile=cafile, username="ada", password=PASSWORD) == "e1"
        assert await read(cafile=cafile, username="ada", password_file=secret) == "e1"
        gate.authorization, tls.verify_mode = f"Bearer {PASSWORD}", ssl.CERT_REQUIRED
        own = {"certfile": certificates / "stranger.crt", "keyfile": certificates / "stranger.key"}
        assert await read(cafile=cafile, token_file=secret, **own) == "e1"


async def test_the_next_url_is_tried_and_a_schema_is_fetched_once(registry, client, gate):
    schema_id = client.register_schema(uuid.uuid4().hex, Schema('"long"', "AVRO"))
    with closing(Gate(registry)) as away:
        away.failure, asking = 502, resolver(f"{away.url},{gate.url}")
        for _ in range(2):
            assert value_of(prefix(schema_id) + b"\2", await asking.resolve([schema_id], {})) == 1
    assert (len(away.requests), len(gate.requests)) == (1, 1)


async def test_a_schema_that_the_registry_has_lost_is_taken_from_the_journal(registry):
    journaled = avro_schemas("long", 999_999)
    assert await resolver(registry).resolve([999_999], journaled) == journaled


async def test_a_wrong_url_is_not_taken_for_an_unknown_schema(registry):
    with pytest.raises(NotRegisteredError):
        await resolver(registry).client.schema(999_999)
    with pytest.raises(UserError, match=r"check kafka\.schema_registry_url"):
        await resolver(f"{registry}/wrong").client.schema(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schema_registry_url": "registry:8081"}, "should be like https://"),
        ({"schema_registry_url": f"https://ada:{PASSWORD}@registry"}, "cannot hold credentials"),
        ({"schema_registry_url": "http://registry", "schema_registry_cafile": "a"}, "use https"),
        ({"results_format": "avro"}, "needs schema_registry_url"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(UserError, match=message) as caught:
        configured({f"kafka.{key}": value for key, value in settings.items()})
    assert PASSWORD not in str(caught.value)


def test_debeziums_avro_changes_are_opened_and_named_by_their_avro_keys(
    rig, workers, registry, client
):
    row = ["null", record(x="double", y="double", label="string") | {"name": "Row"}]
    envelope = record(before=row, after=["null", "Row"], op="string")
    value_of_change = AvroSerializer(client, json.dumps(envelope), conf=BY_TOPIC)
    key_of_row = AvroSerializer(client, json.dumps(record(pk="string")), conf=BY_TOPIC)
    rig.create(rig.events)
    changes = [(event, {"before": None, "after": event, "op": "c"}) for event in events(0, 6)]
    changes.insert(5, (changes[0][0], {"before": changes[0][0], "after": None, "op": "d"}))
    for event, change in changes:
        key = key_of_row({"pk": event["id"]}, SerializationContext(rig.events, MessageField.KEY))
        rig.produce(rig.events, [value_of_change(change, context(rig.events))], key=key)
    settings = {"records.envelope": "debezium", "fields.id": "@key"}
    workers.active(settings | {"kafka.schema_registry_url": registry})
    assert predictions(rig, 6) == offline(rig, events(0, 6))
    assert metrics(rig, events=6)["rejected"] == 0
