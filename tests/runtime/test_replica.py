import json

import pytest

from streamclf.config.saved import saved
from streamclf.errors import UserError
from streamclf.persist.journal import JournalEntry
from streamclf.persist.versions import REVISION, NewerReleaseError
from streamclf.runtime.checkpoint_policy import CheckpointPolicy
from streamclf.runtime.replica import Replica, StaleReplicaError
from tests.support import configured

CONFIG = configured(model="nb")


def entry(**fields):
    return JournalEntry.of(1, [json.dumps({"x": 1, "label": "a"}).encode()], **fields)


def test_an_outdated_replica_goes_on_only_from_a_checkpoint():
    owner, standby = Replica.start(CONFIG), Replica.start(CONFIG)
    for replica in (owner, standby):
        assert not replica.outdated
        replica.apply(entry(revision=REVISION - 1))
        assert replica.outdated
    snapshot, covered = owner.snapshot({})
    owner.checkpointed(covered)
    owner.apply(entry())
    with pytest.raises(StaleReplicaError):
        standby.apply(entry())
    standby = Replica.restore(snapshot, CONFIG, seeded=False)
    standby.apply(entry())
    assert standby.engine.metrics() == owner.engine.metrics()


@pytest.mark.parametrize(("first", "expected"), [(True, "a"), (False, None)])
def test_an_entry_says_whether_its_records_gain_from_its_replicated_examples(first, expected):
    config = configured({"kafka.shards": 2, "kafka.bootstrap_servers": "unused:1"}, model="nb")
    taught = JournalEntry.of(1, [b'{"x": 1, "label": "a"}', b'{"x": 9, "label": "b"}'] * 3)
    examples = [outcome.replication for outcome in Replica.start(config).outcomes(taught)]
    taking = JournalEntry.of(1, [b'{"x": 1}'], replication=examples, replicates_first=first)
    outcomes = Replica.start(config).outcomes(taking)
    assert [r["prediction"] for outcome in outcomes for r in outcome.records()] == [expected]


def test_the_revision_of_a_snapshot_counts():
    snapshot, _ = Replica.start(CONFIG).snapshot({})
    snapshot.revision = REVISION + 1
    with pytest.raises(NewerReleaseError, match="upgrade streamclf"):
        Replica.restore(snapshot, CONFIG, seeded=False)
    snapshot.revision = REVISION - 1
    assert Replica.restore(snapshot, CONFIG, seeded=False).outdated


def test_an_unknown_codec_asks_for_an_upgrade():
    with pytest.raises(UserError, match=r"'runes'.*upgrade"):
        Replica.start(CONFIG).apply(entry(codec="runes"))


def test_new_settings_begin_at_the_entry_that_has_them():
    snapshot, _ = Replica.start(CONFIG).snapshot({})
    config = configured({"labels.patience": "5m"}, model="nb")
    replica = Replica.restore(snapshot, config, seeded=False)
    assert saved(replica.engine.config) == saved(CONFIG)
    replica.apply(entry(settings=replica.configured_settings()))
    assert saved(replica.engine.config) == saved(config)
    assert not replica.reconfigure(replica.configured_settings())


def test_the_backlog_is_what_came_after_the_last_snapshot_was_taken():
    replica = Replica.start(CONFIG)
    cost = entry().nbytes + replica.policy.entry_bytes
    replica.apply(entry())
    _, covered = replica.snapshot({})
    replica.apply(entry())
    replica.checkpointed(covered)
    replica.cap_backlog(10 * cost)
    assert replica.backlog_bytes == cost
    replica.cap_backlog(0)
    assert replica.backlog_bytes == 0


@pytest.mark.parametrize(
    ("backlog_mb", "state_mb", "seconds", "idle", "due"),
    [
        (15, 1, 0, True, False),
        (17, 1, 0, False, True),
        (300, 100, 0, False, False),
        (30, 100, 0, True, True),
        (0.001, 100, 3601, False, True),
        (0, 100, 3601, True, False),
    ],
)
def test_when_a_kafka_checkpoint_is_due(backlog_mb, state_mb, seconds, idle, due):
    policy = CheckpointPolicy.of(configured({"kafka.bootstrap_servers": "127.0.0.1:9092"}))
    assert policy.is_due(backlog_mb * 1e6, state_mb * 1e6, seconds, idle) == due
