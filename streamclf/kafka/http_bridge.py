"""Records that come by HTTP, on their way to the input topics."""

import asyncio
import secrets
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.features.reshaper import Reshaper
from streamclf.features.tenants import qualified_id, tenant_code
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.headers import encode_headers, header_values
from streamclf.kafka.client.producer import ProduceBatch
from streamclf.kafka.client.record_batches import HEADROOM, blanks, partitions, strings
from streamclf.kafka.metadata import AWAITED, RELAYED
from streamclf.kafka.on_demand import SEND_SECONDS, OnDemandProducer
from streamclf.kafka.partition_group import id_prefix
from streamclf.kafka.reply_listener import ReplyListener
from streamclf.kafka.topics import Topics
from streamclf.records.envelopes.opened import NO_RECORD
from streamclf.records.ids import ids_of
from streamclf.runtime.service import Answer, PendingAnswer, Rejected, UnavailableError
from streamclf.runtime.traces import HeaderPairs, trace_of

_KEY_BYTES = 12
"""The random bytes in the key of a record that has no id. Each takes two characters."""
_INLINE_BYTES = 8192
"""Keying no more than this takes less time than handing it to a thread and back."""


class KeyedRecord(NamedTuple):
    id: str
    """It is spelled as the engine will spell it, and is empty if the record has none."""
    value: bytes
    headers: bytes = b""


class _Queued(NamedTuple):
    id: str
    name: str
    """Its topic, partition and offset, which are also its id if it has no other."""


class HttpBridge:
    """It keys each record by its id, so that an event and its re-sends reach one shard."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._producer = OnDemandProducer(topics.kafka, topics.inputs)
        self.listener = ReplyListener(topics)
        self._requests = 0
        """Records without an id go round the partitions by this count."""

    async def submit(
        self, payloads: Sequence[bytes], feedback: bool, reshaper: Reshaper
    ) -> list[Answer]:
        """Produce JSON records, and answer each with its id or with the reason for refusing it."""
        mark = RELAYED if reshaper.metadata else ()
        queued = await self._queue(payloads, feedback, reshaper, mark)
        return [record if isinstance(record, Rejected) else record.id for record in queued]

    async def submit_awaited(
        self, payloads: Sequence[bytes], feedback: bool, reshaper: Reshaper
    ) -> list[PendingAnswer]:
        """Produce JSON records, and give the answers that their shards will commit."""
        try:
            async with self.listener.sending(SEND_SECONDS) as expect:
                queued = await self._queue(payloads, feedback, reshaper, AWAITED)
                field = reshaper.fields.tenant
                tenants = ids_of(reshaper.from_json(payloads).batch, field) if field else None
                return [
                    record
                    if isinstance(record, Rejected)
                    else expect(record.name, qualified_id(record.id, tenant_code(tenant)))
                    for record, tenant in zip(queued, tenants or repeat(None), strict=False)
                ]
        except TimeoutError:
            raise UnavailableError("Kafka does not answer; nothing was sent") from None

    async def aclose(self) -> None:
        self.listener.close()
        await self._producer.aclose()

    async def _queue(
        self, payloads: Sequence[bytes], feedback: bool, reshaper: Reshaper, mark: HeaderPairs
    ) -> list[_Queued | Rejected]:
        topic = self._topics.kafka.topic_for(feedback)
        room = self._topics.limits[topic] - HEADROOM
        if sum(map(len, payloads)) <= _INLINE_BYTES:
            keyed = keyed_records(payloads, feedback, reshaper, room, mark)
        else:
            keyed = await asyncio.to_thread(keyed_records, payloads, feedback, reshaper, room, mark)
        records = [record for record in keyed if isinstance(record, KeyedRecord)]
        queued = iter(await self._produce(topic, records) if records else ())
        return [record if isinstance(record, Rejected) else next(queued) for record in keyed]

    async def _produce(self, topic: str, records: list[KeyedRecord]) -> list[_Queued]:
        count, limit = self._topics.info[topic].partitions, self._topics.limits[topic]
        # A compacted topic refuses a record with no key, and keeps one record for each key.
        keys = strings(
            [(record.id or secrets.token_hex(_KEY_BYTES)).encode() for record in records]
        )
        batch, has_id = ProduceBatch(), [bool(record.id) for record in records]
        self._requests += 1
        chosen = np.where(has_id, partitions(keys, count), self._requests % count)
        values = strings([record.value for record in records])
        headers = strings([record.headers for record in records])
        batch.add_to(topic, chosen, limit, keys, values, headers)
        offsets = {
            partition: (offset for span in spans for offset in span)
            for partition, spans in (await self._producer.send(batch)).items()
        }
        places = (TopicPartition(topic, index) for index in chosen.tolist())
        names = [f"{id_prefix(place)}{next(offsets[place])}" for place in places]
        return [_Queued(r.id or name, name) for r, name in zip(records, names, strict=True)]


def keyed_records(
    payloads: Sequence[bytes], feedback: bool, reshaper: Reshaper, room: int, mark: HeaderPairs = ()
) -> list[KeyedRecord | Rejected]:
    """Give what to produce for each payload, in at most `room` bytes, or why it is refused."""
    batch, fields = reshaper.from_json(payloads, feedback).batch, reshaper.fields
    ids = ids_of(batch, fields.id)
    labels = ids_of(batch, fields.label) if feedback else []
    about = filter(None, [fields.labeller, fields.weight, fields.tenant]) if feedback else ()
    others = {field: ids_of(batch, field) for field in about}

    def keyed(row: int, value: bytes) -> KeyedRecord | Rejected:
        skipped = batch.errors.get(row) == NO_RECORD
        if row in batch.errors and not skipped:
            return Rejected(batch.errors[row])
        name, pairs = ids[row] or "", mark + trace_of(value)
        headers = encode_headers(pairs) if pairs else b""
        if feedback and not skipped:
            if not (name and labels[row]):
                return Rejected(f"feedback needs the fields {fields.id} and {fields.label}")
            # An id and a label alone are feedback on any topic.
            kept = {field: values[row] for field, values in others.items() if values[row]}
            value = msgspec.json.encode(kept | {fields.id: name, fields.label: labels[row]})
        if (len(name.encode()) or 2 * _KEY_BYTES) + len(value) + len(headers) > room:
            return Rejected(f"longer than the {room} bytes that the topic takes")
        return KeyedRecord(name, value, headers)

    return [keyed(row, payload) for row, payload in enumerate(payloads)]


def warm_up() -> None:
    """Compile or load the kernels, so that the first request does not wait for them."""
    keyed_records([b"{}"], False, Reshaper(Config()), 0)
    header_values(blanks(1), "")
