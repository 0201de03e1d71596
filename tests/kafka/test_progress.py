import msgspec
import pytest

from streamclf.kafka.client.leader_epochs import EpochEntry
from streamclf.kafka.progress import Progress, ProgressDelta, ShardUpdate, update_time_ms
from streamclf.kafka.topics import DamagedStateError
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import State
from streamclf.persist.versions import NewerReleaseError

UPDATE = ShardUpdate(1, 9, {0: 4}, [b"examples"], b"\xffscores", True, 77)


class UpdateOfFormat1(msgspec.Struct, omit_defaults=True):
    """This is what the first release sends, and how it decodes what it receives."""

    shard: int
    sequence: int
    taken: dict[int, int]
    lessons: list[bytes] = []
    tally: bytes | None = None
    metrics_due: bool = False
    backlog_ms: int | None = None


def test_progress_survives_the_journal_and_a_snapshot():
    delta = ProgressDelta({"events": {2: 50}}, {"events": "id"}, [UPDATE], 10)
    delta.epochs = {"events": {2: EpochEntry(3, 40)}}
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(delta.to_extra()))
    assert ProgressDelta.from_extra(stored) == delta
    progress = Progress("journal")
    progress.advance(delta)
    snapshot = Snapshot.decode(Snapshot({}, State(), progress.to_extra()).encode())
    assert Progress.of(snapshot) == progress


def test_only_format_1_takes_an_updates_time_from_its_timestamp():
    assert update_time_ms(msgspec.msgpack.encode(UpdateOfFormat1(1, 9, {})), 500) == 500
    assert update_time_ms(ShardUpdate(1, 9, {}, time_ms=0).encode(), 500) == 0


def test_an_update_is_read_in_either_format():
    sent = UpdateOfFormat1(1, 9, {0: 4}, [b"examples"], b"\xffscores", True, 77)
    assert ShardUpdate.decode(msgspec.msgpack.encode(sent)) == UPDATE
    assert ShardUpdate.decode(UPDATE.encode()) == UPDATE


@pytest.mark.parametrize("update", [UPDATE, ShardUpdate(1, 1, {})])
def test_the_first_release_finds_examples_of_a_format_that_it_refuses_in_every_update(update):
    (examples,) = msgspec.msgpack.decode(update.encode(), type=UpdateOfFormat1).lessons
    assert examples
    assert not examples.startswith(b"\1\0")


@pytest.mark.parametrize("key", ["format", "revision"])
def test_a_later_update_asks_for_an_upgrade_whatever_its_fields_hold(key):
    fields = msgspec.msgpack.decode(UPDATE.encode()) | {key: 99, "shard": "one"}
    with pytest.raises(NewerReleaseError, match=f"{key} 99.*upgrade"):
        ShardUpdate.decode(msgspec.msgpack.encode(fields))


@pytest.mark.parametrize("value", [7, {}, {"format": "two"}, {"shard": "one"}])
def test_a_foreign_record_is_damage(value):
    with pytest.raises(DamagedStateError, match="no shard wrote"):
        ShardUpdate.decode(msgspec.msgpack.encode(value))
