"""Everything that reaches into aiokafka 0.15's private parts, each piece with its reason.

The defects of its fetching (offsets misread as absent, empty markers, records lost on an exception,
header keys that are not UTF-8) are avoided instead: `fetcher` and `record_batches` replace it.
So are those of its producer, which `producer` and `transactions` replace.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import Any

import aiokafka.client
import aiokafka.conn
from aiokafka import AIOKafkaConsumer, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.errors import KafkaError
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.metadata import MetadataRequest

from streamclf.kafka.client.protocol import InvalidRecordError, UnsupportedCompressionTypeError

_REBOOTSTRAP_SECONDS = 0.2
"""A producer that knows no leader asks for metadata again at once, and must not flood a broker."""
_their_bootstrap = AIOKafkaClient.bootstrap
_their_metadata_update = AIOKafkaClient._metadata_update
_their_connected = AIOKafkaConnection.connected
_their_oauth_step = OAuthAuthenticator.step


def install() -> None:
    """Correct the client's behaviour for the whole process."""
    # Asking about a mistyped or deleted topic would create it.
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    # It logs passwords and records at DEBUG, and every retry of an outage at ERROR.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # It reads every newer code as UnknownError, which is retried.
    for kind in (InvalidRecordError, UnsupportedCompressionTypeError):
        errors.kafka_errors[kind.errno] = kind
    # It stops and restarts reading a socket every 128 kB, though it has asked for all that comes.
    aiokafka.conn.READER_LIMIT = 1 << 30
    AIOKafkaClient.bootstrap = _bootstrap
    AIOKafkaClient._metadata_update = _metadata_update
    AIOKafkaConnection.connected = _connected
    OAuthAuthenticator.step = _oauth_step


async def _bootstrap(client: AIOKafkaClient) -> None:
    """Fail if a starting broker names no brokers. The client would go on, to a failed assertion."""
    await _their_bootstrap(client)
    if kept := client._conns.pop(("bootstrap", ConnectionGroup.DEFAULT), None):
        kept.close()
        raise errors.MetadataEmptyBrokerList


async def _metadata_update(client: AIOKafkaClient, *args: Any) -> bool:
    """Go back to the bootstrap servers when no known broker answers, as in KIP-899."""
    with suppress(KafkaError):
        if await _their_metadata_update(client, *args):
            return True
        await asyncio.sleep(_REBOOTSTRAP_SECONDS)
        await client.bootstrap()
        return bool(await _their_metadata_update(client, *args))
    return False


def _connected(connection: AIOKafkaConnection) -> bool:
    """Count a connection as lost as soon as it is reset, and not a few turns of the loop later.

    To write to it meanwhile is a RuntimeError under uvloop. A process that thaws is likely to,
    since its resets and its overdue timers all come in one turn.
    """
    return bool(_their_connected(connection) and not connection._writer.is_closing())


async def _oauth_step(authenticator: OAuthAuthenticator, challenge: bytes | None) -> Any:
    """Fail on a challenge, by which RFC 7628 refuses a token. The client takes it for success."""
    if challenge:
        raise errors.SaslAuthenticationFailed
    return await _their_oauth_step(authenticator, challenge)


def connection_to(client: AIOKafkaClient, node: int) -> object:
    """Give the connection that fetches go over. The client replaces a lost one without a word."""
    return client._conns.get((node, ConnectionGroup.DEFAULT))


async def leave(consumer: AIOKafkaConsumer, seconds: float) -> None:
    """Leave the group if the broker answers within `seconds`, and close in any case."""
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping], timeout=seconds)
    await _cancel_tasks_of(consumer, consumer._coordinator, consumer._fetcher)
    await asyncio.gather(stopping, return_exceptions=True)
    await consumer._client.close()


async def _cancel_tasks_of(*owners: object) -> None:
    """Cancel their tasks. The client keeps no list of them, and some outlive one cancellation."""

    def owned(task: "asyncio.Task[Any]") -> bool:
        frame = getattr(task.get_coro(), "cr_frame", None)
        owner = frame.f_locals.get("self") if frame else None
        return owner is not None and any(owner is other for other in owners)

    while tasks := list(filter(owned, asyncio.all_tasks())):
        for task in tasks:
            task.cancel()
        done, _ = await asyncio.wait(tasks, timeout=0.05)
        await asyncio.gather(*done, return_exceptions=True)


async def is_current_member(consumer: AIOKafkaConsumer) -> bool:
    """Ask the coordinator now. A thawed process trusts its old assignment until its next beat."""
    group, subscription = consumer._coordinator, consumer._subscription
    with suppress(KafkaError):
        if not subscription.reassignment_in_progress:
            beat = HeartbeatRequest(group.group_id, group.generation, group.member_id)
            reply = await group._send_req(beat)
            return reply.error_code == 0 and not subscription.reassignment_in_progress
    return False
