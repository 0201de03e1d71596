from streamclf.kafka.client import TopicPartition
from streamclf.kafka.stall import STALL_SECONDS, PartitionOffsets, StallDetector

FIRST, SECOND = TopicPartition("events", 0), TopicPartition("events", 1)


def watch(detector, offsets_at, seconds=range(0, 4 * STALL_SECONDS, 2)):
    """Give the last verdict on one shard. `offsets_at` gives its partitions' at each time."""
    for now in seconds:
        offsets = [found and PartitionOffsets(*found) for found in offsets_at(now)]
        stall = detector.update({0: dict(zip((FIRST, SECOND), offsets, strict=False))}, now)
    return stall


def test_idle_or_slow_input_is_no_stall():
    assert not watch(StallDetector(), lambda now: [(5, 5, 5)])
    assert not watch(StallDetector(), lambda now: [(now // 10, 900, 900)])


def test_a_partition_may_wait_while_another_is_read():
    assert not watch(StallDetector(), lambda now: [(now, 900, 900), (0, 900, 900)])


def test_waiting_input_with_no_commit_is_a_stall_until_the_next_commit():
    stall = watch(detector := StallDetector(), lambda now: [(5, 8 + now, 8 + now)])
    assert stall.seconds > 3 * STALL_SECONDS
    assert "shard 0 commits none" in stall.cause
    assert not watch(detector, lambda now: [(6, 99, 99)], [100])
    assert detector.lag == 0


def test_an_open_transaction_is_a_stall_though_another_partition_moves():
    stall = watch(detector := StallDetector(), lambda now: [(now, 900, 900), (7, 7, 10)])
    assert "transaction is open in events[1] at offset 7" in stall.cause
    assert detector.lag == 3


def test_a_stream_of_short_transactions_is_no_stall():
    assert not watch(StallDetector(), lambda now: [(now // 6, now // 6, 1 + now)])


def test_a_partition_with_no_leader_is_a_stall():
    assert "events[1] has no leader" in watch(StallDetector(), lambda now: [(5, 5, 5), None]).cause


def test_a_silent_cluster_is_a_stall_whatever_its_latest_excuse():
    detector = StallDetector()
    assert not detector.unanswered("no answer", 0)
    assert detector.unanswered("no connection", STALL_SECONDS) == (STALL_SECONDS, "no connection")
    assert not watch(detector, lambda now: [(5, 5, 5)], [20])
