"""The requests and error codes of Kafka's protocol that aiokafka lacks."""

import struct
from io import BytesIO
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import BrokerResponseError
from aiokafka.protocol import types
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.produce import ProduceRequestStruct
from aiokafka.protocol.types import Array, Boolean, CompactArray, Int16, Int32, Int64, Schema


class UnsupportedCompressionTypeError(BrokerResponseError):  # type: ignore[misc]
    errno = 76


class InvalidRecordError(BrokerResponseError):  # type: ignore[misc]
    errno = 87


class _Uuid:
    @staticmethod
    def encode(value: str) -> bytes:
        return bytes.fromhex(value).rjust(16, b"\0")

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()

    repr = staticmethod(repr)


def _list_of(**fields: Any) -> Any:
    return CompactArray(*fields.items(), tagged_fields=())


_TEXT, _NODES = types.CompactString("utf-8"), CompactArray(Int32)


class _TopicsResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", _list_of(node=Int32, host=_TEXT, port=Int32, rack=_TEXT)),
        ("cluster", _TEXT),
        ("controller", Int32),
        (
            "topics",
            _list_of(
                error=Int16, name=_TEXT, id=_Uuid, internal=Boolean,
                partitions=_list_of(error=Int16, index=Int32, leader=Int32, epoch=Int32,
                                    replicas=_NODES, in_sync=_NODES, offline=_NODES),
                allowed=Int32,
            ),
        ),
        ("allowed", Int32),
        tagged_fields=(),
    )  # fmt: skip


class _TopicsRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _TopicsResponse
    SCHEMA = Schema(
        ("topics", _list_of(id=_Uuid, name=_TEXT)),
        ("create", Boolean),
        ("cluster_rights", Boolean),
        ("topic_rights", Boolean),
        tagged_fields=(),
    )


class TopicsRequest(Request[_TopicsRequest]):  # type: ignore[misc]
    """It asks for metadata in version 10. The client stops at 5, which has no topic ids."""

    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: type[_TopicsRequest]) -> _TopicsRequest:
        return version([("", name) for name in self._names], False, False, False)


def _by_topic(**fields: Any) -> Any:
    return Array(("name", types.String("utf-8")), ("partitions", Array(*fields.items())))


class _EpochEndResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 3
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("topics", _by_topic(error=Int16, index=Int32, epoch=Int32, end=Int64)),
    )


class _EpochEndRequest(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 3, _EpochEndResponse
    SCHEMA = Schema(
        ("replica", Int32),
        ("topics", _by_topic(index=Int32, current_epoch=Int32, epoch=Int32)),
    )


class OffsetForLeaderEpochRequest(Request[_EpochEndRequest]):  # type: ignore[misc]
    """It asks where a leader epoch, or else the last one before it, ends in a partition's log."""

    API_KEY = 23

    def __init__(self, partition: TopicPartition, epoch: int) -> None:
        self._topics = [(partition.topic, [(partition.partition, -1, epoch)])]

    def build(self, version: type[_EpochEndRequest]) -> _EpochEndRequest:
        return version(-1, self._topics)


_NAME = types.String("utf-8")
_ALL_REPLICAS, _REPLICATION_MS = -1, 15_000


class RecordsRequest(Request[ProduceRequestStruct]):  # type: ignore[misc]
    """It is a Produce request that copies its batches once. The client's copies them six times."""

    API_KEY = 0

    def __init__(
        self, transactional_id: str | None, topics: list[tuple[str, list[tuple[int, memoryview]]]]
    ) -> None:
        head = struct.pack(">hii", _ALL_REPLICAS, _REPLICATION_MS, len(topics))
        self._parts = [_NAME.encode(transactional_id), head]
        for name, batches in topics:
            self._parts += _NAME.encode(name), Int32.encode(len(batches))
            for index, data in batches:
                self._parts += struct.pack(">ii", index, len(data)), data

    def build(self, version: Any) -> Any:
        """Versions 3 to 8 are alike, and any broker with transactions has one of them."""
        request = version()
        request.encode = lambda: b"".join(self._parts)
        return request
