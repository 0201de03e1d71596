"""Whatever would lose or skew the model stops the service, with the cause and the way on."""

from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from scripts.broker import free_ports
from streamclf.errors import UserError
from tests.kafka.support import events, metrics, offline, predictions

ACCEPT = {"kafka.accept_offsets": True}


def truncate(rig, topic, before=-1):
    (deletion,) = rig.admin.delete_records([TopicPartition(topic, 0, before)]).values()
    deletion.result()


def test_an_unreachable_broker(workers):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    workers.start({"kafka.bootstrap_servers": address}).fails(f"cannot reach Kafka at {address}")


def test_a_missing_input_topic_is_named_and_not_created(rig, workers):
    workers.start().fails(f"topic {rig.events} does not exist.*kafka.events_topic")
    assert not rig.exists(rig.events)
    assert not rig.exists(rig.results)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kafka.results_topic": "same", "kafka.events_topic": "same"}, "two jobs"),
        ({"kafka.bootstrap_servers": "http://127.0.0.1:9092"}, "HOST:PORT"),
        ({"kafka.sasl_username": "ada"}, "sasl_username has no effect"),
        ({"kafka.sasl_extensions.logicalCluster": "lkc-1"}, "set sasl_mechanism to OAUTHBEARER"),
        ({"kafka.sasl_extensions.pool": "a\1auth=b"}, "sasl_extensions.pool"),
        ({"kafka.ssl_cafile": "ca.pem"}, "ssl_cafile has no effect"),
    ],
)
def test_contradictory_settings(workers, settings, message):
    with pytest.raises(UserError, match=message):
        workers.start(settings)


def test_a_topic_that_cannot_be_created(rig, workers):
    rig.create(rig.events)
    workers.start({"kafka.replication_factor": 3}).fails("cannot create topic.*replication factor")


def test_a_journal_that_would_expire(rig, workers):
    rig.create(rig.events)
    rig.create(f"{rig.name}-journal")
    workers.start().fails("retention.ms=604800000.*set it to -1")


def test_changed_settings(rig, workers):
    workers.run(events(0, 10))
    workers.start({"model": "knn"}).fails("model")
    workers.start({"fields.numeric": ["x"]}).fails(r"fields\.numeric")
    workers.start({"kafka.shards": 2}).fails("kafka.shards is 2.*streamclf export")


def test_a_second_service_that_forgot_to_take_its_own_name(rig, workers):
    workers.run(events(0, 10))
    rig.create(rig.labels)
    rig.produce(rig.labels, events(10, 20))
    other, message = {"kafka.events_topic": rig.labels}, f"reads {rig.events}, not.*own `name`"
    first = workers.active()
    workers.start(other).fails(message)
    first.stop()
    workers.start(other).fails(message)
    workers.active(other | ACCEPT)
    assert predictions(rig, 20) == offline(rig, events(0, 20))


def test_expired_input(rig, workers):
    workers.run(events(0, 10))
    rig.produce(rig.events, events(10, 30))
    truncate(rig, rig.events, 20)
    workers.start().fails("offsets 10 to 19 were deleted unread.*kafka.accept_offsets=true")
    workers.active(ACCEPT).stop()
    workers.active()
    assert predictions(rig, 20) == offline(rig, events(0, 10) + events(20, 30))


def test_offsets_reset_by_an_operator(rig, workers):
    workers.run(events(0, 10))
    with closing(rig.consumer(**{"group.id": rig.name})) as operator:
        operator.commit(offsets=[TopicPartition(rig.events, 0, 4)], asynchronous=False)
    workers.start().fails("reset from 10 to 4.*kafka.accept_offsets=true")
    workers.active(ACCEPT)
    metrics(rig, events=10, duplicates=6)


def test_a_recreated_input_topic_even_a_longer_one(rig, workers):
    workers.run(events(0, 10))
    running = workers.active()
    rig.delete(rig.events)
    rig.create(rig.events)
    rig.produce(rig.events, events(10, 40))
    running.fails("re-created.*kafka.accept_offsets=true")
    workers.start().fails("re-created.*kafka.accept_offsets=true")
    workers.active(ACCEPT)
    assert predictions(rig, 40) == offline(rig, events(0, 40))


DAMAGE = {
    "journal has lost entries": lambda rig: truncate(rig, f"{rig.name}-journal"),
    "journal is damaged": lambda rig: rig.produce(f"{rig.name}-journal", [b"junk"]),
    "journal has a gap": lambda rig: rig.produce(
        f"{rig.name}-journal", [next(rig.messages(f"{rig.name}-journal")).value()]
    ),
    "was re-created": lambda rig: rig.delete(f"{rig.name}-journal"),
    "lost the journal's snapshot": lambda rig: truncate(rig, f"{rig.name}-snapshots"),
    "snapshots is unreadable": lambda rig: rig.produce(f"{rig.name}-snapshots", [b"junk"]),
    "has run before": lambda rig: [rig.delete(f"{rig.name}-{t}") for t in ("journal", "snapshots")],
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damaged_state_never_gives_a_fresh_model(rig, workers, cause):
    workers.run(events(0, 10))
    DAMAGE[cause](rig)
    workers.start().fails(f"{cause}.*cannot be restored.*--load")
    assert len(predictions(rig, 10)) == 10
