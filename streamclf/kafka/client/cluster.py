"""Questions to the cluster about topics and offsets. Each waits out an outage."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, suppress
from functools import wraps
from itertools import combinations
from typing import Any, NamedTuple, ParamSpec, TypeVar

from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup, CoordinationType
from aiokafka.protocol.admin import (
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from streamclf.config.kafka import KafkaConfig
from streamclf.config.section import milliseconds
from streamclf.errors import UserError
from streamclf.kafka.client import workarounds
from streamclf.kafka.client.cancellation import gracefully
from streamclf.kafka.client.failures import OutageError, cause_of, raise_for_code, refusal_of
from streamclf.kafka.client.fingerprints import Fingerprint
from streamclf.kafka.client.leader_epochs import LogPosition
from streamclf.kafka.client.protocol import OffsetForLeaderEpochRequest, TopicsRequest
from streamclf.kafka.client.record_batches import batch_limit, unpack
from streamclf.kafka.client.security import client_options, probe

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.2
"""The pause before asking again."""
_TIMEOUT_MS = 10_000
"""How long the broker may take to create or trim a topic, or to read from tiered storage."""
_TOPIC_RESOURCE = 2
"""The protocol's code for a topic, as opposed to a broker."""
_EARLIEST, _LATEST = -2, -1
"""The protocol's timestamps for the two ends of a log."""
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class TopicInfo(NamedTuple):
    id: str
    """A topic that is deleted and created again gets another id. It is empty before Kafka 2.8."""
    partitions: int
    copies: int
    """The replication factor of its first partition."""

    def differs_from(self, topic_id: str) -> bool:
        """Tell whether that is known to be the id of another topic. Zeros are no id either."""
        return bool(self.id.strip("0") and topic_id.strip("0")) and self.id != topic_id


class CommittedOffset(NamedTuple):
    """A consumer group's offset, with the text that was committed beside it."""

    offset: int
    metadata: str


def _retried(
    ask: Callable[_Arguments, Awaitable[_Result]],
) -> Callable[_Arguments, Awaitable[_Result]]:
    """Make a request again until the answer is not a retriable error."""

    @wraps(ask)
    async def repeat(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        while True:
            try:
                return await ask(*args, **kwargs)
            except errors.KafkaError as error:
                # aiokafka knows none of the newer codes, which are about changing leaders.
                if not (error.retriable or isinstance(error, errors.UnknownError)):
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    return repeat


def _subsets(settings: Mapping[str, str]) -> Iterator[tuple[tuple[str, str], ...]]:
    """Give every choice of the settings, the largest first."""
    for count in range(len(settings), -1, -1):
        yield from combinations(settings.items(), count)


class Cluster:
    """It is the admin client, and lends its connections to fetchers."""

    def __init__(self, client: AIOKafkaClient) -> None:
        self.client = client

    @_retried
    async def describe(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Describe those of the topics that exist."""
        try:
            reply = await self._ask(TopicsRequest(list(names)))
            topics = [(code, name, id_, parts) for code, name, id_, _, parts, _ in reply.topics]
        except errors.IncompatibleBrokerVersion:
            reply = await self._ask(MetadataRequest(list(names), allow_auto_topic_creation=False))
            topics = [(code, name, "", parts) for code, name, _, parts in reply.topics]
        if not reply.brokers:  # A broker that is starting knows no topics either.
            raise errors.MetadataEmptyBrokerList
        found = {}
        for code, name, topic_id, partitions in topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                raise_for_code(code, name)
                replicas = partitions[0][-3] if partitions else ()  # In versions 5 and 10 alike.
                found[name] = TopicInfo(topic_id, len(partitions), len(replicas))
        return found

    @_retried
    async def create(
        self,
        name: str,
        partitions: int,
        copies: int | None,
        required: Mapping[str, str] = {},
        preferred: Mapping[str, str] = {},
    ) -> TopicInfo:
        """Create a topic unless it exists, and wait until it shows.

        It gets as many of the `preferred` settings as the cluster allows.
        """
        if found := await self.describe([name]):
            return found[name]
        for chosen in _subsets(preferred):
            topic: Any = (name, partitions, copies or -1, [], [*required.items(), *chosen])
            reply = await self._ask(CreateTopicsRequest([topic], _TIMEOUT_MS, False))
            _, code, reason = reply.topic_errors[0]
            if code in (0, errors.TopicAlreadyExistsError.errno):
                break
            if errors.for_code(code).retriable:
                raise_for_code(code, name)
        else:
            raise UserError(f"cannot create topic {name}: {reason}; create it yourself")
        while not (found := await self.describe([name])):
            await asyncio.sleep(0.02)
        return found[name]

    @_retried
    async def settings(self, name: str) -> dict[str, str]:
        reply = await self._ask(DescribeConfigsRequest([(_TOPIC_RESOURCE, name, None)], False))
        code, *_, entries = reply.resources[0]
        raise_for_code(code, name)
        return {key: value for key, value, *_ in entries}

    async def batch_limit(self, name: str) -> int:
        """Give the size of the largest record batch that a topic takes."""
        return batch_limit(await self.settings(name))

    async def start(self, partition: TopicPartition) -> int:
        return await self._offset(partition, _EARLIEST, committed=False)

    async def end(self, partition: TopicPartition, committed: bool = False) -> int:
        """Give the log's end or, if `committed`, the start of its first open transaction."""
        return await self._offset(partition, _LATEST, committed)

    async def ends(
        self, partitions: Sequence[TopicPartition], committed: bool = False
    ) -> dict[TopicPartition, int]:
        """Give `end` for many partitions at once, and leave out those whose leader is away."""
        asked: dict[int, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for partition in partitions:
            await self.client.add_topic(partition.topic)
            leader = self.client.cluster.leader_for_partition(partition)
            asked[leader][partition.topic].append((partition.partition, _LATEST))
        found: dict[TopicPartition, int] = {}

        async def ask(leader: int) -> None:
            with suppress(errors.KafkaError):
                request = OffsetRequest(-1, committed, list(asked[leader].items()))
                for name, answers in (await self._ask(request, leader)).topics:
                    found.update(
                        (TopicPartition(name, n), at) for n, bad, _, at in answers if not bad
                    )

        await asyncio.gather(*map(ask, asked.keys() - {None, -1}))
        if len(found) < len(partitions):
            await self.client.force_metadata_update()
        return found

    @_retried
    async def divergence(self, partition: TopicPartition, position: LogPosition) -> int | None:
        """Give the offset at which the log was truncated, if it was, before that position."""
        if position.epoch.epoch < 0:
            return None
        request = OffsetForLeaderEpochRequest(partition, position.epoch.epoch)
        try:
            *_, epoch, end = await self._ask_leader(partition, request, code_at=0)
        except errors.IncompatibleBrokerVersion:  # The service has no such request.
            return None
        return position.epoch.divergence(position.offset, epoch, end)

    @_retried
    async def has_replaced(self, partition: TopicPartition, read: Fingerprint) -> bool:
        """Tell whether something else is now where a record was, other than by its deletion."""
        wanted = [(partition.topic, [(partition.partition, read.offset, 1)])]
        try:  # The first batch comes whole, however few bytes are asked for.
            request = FetchRequest(_TIMEOUT_MS, 1, 1, False, wanted)
            data = (await self._ask_leader(partition, request, code_at=1))[-1]
        except errors.OffsetOutOfRangeError:
            return False
        records = unpack(data or b"", read.offset, (), 0).records
        if len(records) and records.positions[0] == read.offset:
            return records.fingerprint(0) != read
        policy = (await self.settings(partition.topic)).get("cleanup.policy", "")
        return bool(data) and "compact" not in policy

    @_retried
    async def committed(self, group: str) -> dict[TopicPartition, CommittedOffset]:
        node = await self.client.coordinator_lookup(CoordinationType.GROUP, group)
        reply = await self._ask(OffsetFetchRequest(group, None), node)
        raise_for_code(reply.error_code, group)  # aiokafka reads this as "no offsets".
        found = {}
        for name, partitions in reply.topics:
            for index, offset, metadata, code in partitions:
                raise_for_code(code, name)
                if offset >= 0 or metadata:
                    found[TopicPartition(name, index)] = CommittedOffset(offset, metadata or "")
        return found

    @_retried
    async def trim(self, partition: TopicPartition, before: int) -> None:
        request = DeleteRecordsRequest(
            [(partition.topic, [(partition.partition, before)])], _TIMEOUT_MS
        )
        await self._ask_leader(partition, request, code_at=2)

    @_retried
    async def _offset(self, partition: TopicPartition, which: int, committed: bool) -> int:
        request = OffsetRequest(-1, committed, [(partition.topic, [(partition.partition, which)])])
        return int((await self._ask_leader(partition, request, code_at=1))[3])

    async def _ask_leader(self, partition: TopicPartition, request: Any, code_at: int) -> Any:
        await self.client.add_topic(partition.topic)
        try:
            leader = self.client.cluster.leader_for_partition(partition)
            if leader in (None, -1):
                raise errors.LeaderNotAvailableError(partition)
            answer = (await self._ask(request, leader)).topics[0][1][0]
            raise_for_code(answer[code_at], partition.topic)
        except errors.KafkaError:
            await self.client.force_metadata_update()
            raise
        return answer

    async def _ask(self, request: Any, node: int | None = None) -> Any:
        node = self.client.get_random_node() if node is None else node
        try:
            # The default connection may be held up by a fetch that is waiting for records.
            return await self.client.send(node, request, group=ConnectionGroup.COORDINATION)
        except NotImplementedError as error:  # The two have no version of the request in common.
            raise errors.IncompatibleBrokerVersion(type(request).__name__) from error


@asynccontextmanager
async def connect(kafka: KafkaConfig) -> AsyncIterator[Cluster]:
    workarounds.install()
    client = AIOKafkaClient(client_id="streamclf", **client_options(kafka))
    try:
        await gracefully(client.bootstrap())
        yield Cluster(client)
    finally:
        await gracefully(client.close())


async def wait_at_start(kafka: KafkaConfig, obstacle: Callable[[], Awaitable[str | None]]) -> None:
    """Wait `kafka.startup_wait` for an obstacle to go away, and then report it."""
    deadline = time.monotonic() + milliseconds(kafka.startup_wait) / 1000
    logged = False
    while cause := await obstacle():
        if time.monotonic() >= deadline:
            raise UserError(cause)
        if not logged:
            log.warning("waiting: %s", cause)
            logged = True
        await asyncio.sleep(RETRY_SECONDS)


@asynccontextmanager
async def connect_at_start(kafka: KafkaConfig) -> AsyncIterator[Cluster]:
    """Connect at the start of a command, where whatever goes wrong is a `UserError`."""
    client_options(kafka)  # A bad setting is reported at once, without the wait.
    await wait_at_start(kafka, lambda: probe(kafka))
    try:
        async with connect(kafka) as cluster:
            nodes = [broker.nodeId for broker in cluster.client.cluster.brokers()]
            if nodes and not any([await cluster.client.ready(node) for node in nodes]):
                await cluster.client.bootstrap()  # Fails instead, if the broker has just stopped.
                broker = cluster.client.cluster.broker_metadata(nodes[0])
                raise UserError(
                    f"Kafka names its broker {broker.host}:{broker.port}, which cannot be reached "
                    "from here; correct the broker's advertised.listeners"
                )
            yield cluster
    except (errors.KafkaError, ConnectionError) as error:
        outage = OutageError(f"Kafka failed with {cause_of(error)}; check the broker's log")
        raise refusal_of(error) or outage from None
