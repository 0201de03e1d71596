"""Workers that meet what another revision wrote. `tests/upgrade` has the first release's topics."""

import pytest

from scripts.rig import until
from streamclf.persist import container
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.versions import FORMAT, REVISION
from tests.kafka.support import events, offline, predictions


def append(rig, topic, message):
    rig.produce(f"{rig.name}-{topic}", [b"." + message])


def append_entry(rig, revision):
    """Add an entry of one event, as if an owner of that revision had committed it."""
    *_, last = rig.messages(f"{rig.name}-journal")
    sequence = JournalEntry.decode(last.value()[1:]).sequence + 1
    append(rig, "journal", JournalEntry.of(sequence, [b'{"x": 1}'], revision=revision).encode())


def seen(worker):
    return worker.do(worker.service.stats())["events"]


def test_after_an_earlier_revision_all_go_on_from_the_new_owners_snapshot(rig, workers, caplog):
    caplog.set_level("INFO", "streamclf")
    rig.create(rig.events)
    owner = workers.active()
    standbys = [workers.start().becomes("standby") for _ in range(2)]
    append_entry(rig, REVISION - 1)
    until(lambda: [seen(standby) for standby in standbys] == [1, 1])
    outdated = [standby.service.engine for standby in standbys]
    caplog.clear()
    owner.stop()
    until(lambda: all(s.service.engine not in (None, *outdated) for s in standbys))
    rig.produce(rig.events, events(0, 100))
    assert predictions(rig, 100) == offline(rig, [{"x": 1}, *events(0, 100)])[1:]
    until(lambda: [seen(standby) for standby in standbys] == [101, 101])
    assert caplog.messages.index("snapshot saved") < caplog.messages.index("shard active")


def test_a_later_journal_stops_a_standby_and_an_owner(rig, workers):
    rig.create(rig.events)
    owner = workers.active()
    standby = workers.start().becomes("standby")
    append_entry(rig, REVISION + 1)
    message = rf"^the journal has revision {REVISION + 1}.*; upgrade streamclf$"
    standby.fails(message)
    owner.stop()
    workers.start().fails(message)


@pytest.mark.parametrize("what", ["format", "revision"])
def test_a_later_snapshot_stops_a_standby_and_an_owner(rig, workers, what):
    rig.create(rig.events)
    owner = workers.active()
    (stored,) = rig.messages(f"{rig.name}-snapshots")
    snapshot = Snapshot.decode(stored.value()[1:])
    snapshot.revision += 1
    later_format = container.pack(FORMAT + 1, [], {})
    append(rig, "snapshots", later_format if what == "format" else snapshot.encode())
    message = rf"^the service's snapshot has {what} .*; upgrade streamclf$"
    workers.start().fails(message)
    owner.stop()
    workers.start().fails(message)
