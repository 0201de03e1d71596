"""Records that come by HTTP, on their way to the input topics."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

import msgspec
import numpy as np
from aiokafka import TopicPartition, errors

from streamclf.config.stream import FieldsConfig
from streamclf.kafka.batches import HEADROOM, partitions, strings
from streamclf.kafka.cluster import DENIED, denied
from streamclf.kafka.inputs import id_prefix
from streamclf.kafka.layout import Layout
from streamclf.kafka.writer import Parcel, Writer, writer
from streamclf.runtime.service import Answer, Rejected, UnavailableError

_SECONDS = 20
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


class _Record(NamedTuple):
    id: str
    """Empty if it has none."""
    value: bytes


class Intake:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._writer: Writer | None = None
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._turn = 0

    async def submit(
        self, payloads: Sequence[bytes], feedback: bool, fields: FieldsConfig
    ) -> list[Answer]:
        topic = self._layout.inputs[-1 if feedback else 0]
        room = self._layout.limits[topic] - HEADROOM
        read = [_read(payload, feedback, fields, room) for payload in payloads]
        records = [record for record in read if isinstance(record, _Record)]
        ids = iter(await self._produce(topic, records) if records else ())
        return [record if isinstance(record, Rejected) else next(ids) for record in read]

    async def aclose(self) -> None:
        self._writer = None
        await self._stack.pop_all().aclose()

    async def _produce(self, topic: str, records: list[_Record]) -> list[str]:
        count, limit = self._layout.topics[topic].partitions, self._layout.limits[topic]
        keys, parcel = strings([record.id.encode() for record in records]), Parcel()
        self._turn += 1
        chosen = np.where(np.diff(keys.offsets) > 0, partitions(keys, count), self._turn % count)
        parcel.place(topic, chosen, limit, keys, strings([record.value for record in records]))
        offsets = {
            partition: (offset for batch in batches for offset in batch)
            for partition, batches in (await self._send(parcel)).items()
        }
        places = (TopicPartition(topic, index) for index in chosen.tolist())
        generated = [f"{id_prefix(place)}{next(offsets[place])}" for place in places]
        return [record.id or name for record, name in zip(records, generated, strict=True)]

    async def _send(self, parcel: Parcel) -> dict[TopicPartition, list[range]]:
        used = None
        try:
            async with asyncio.timeout(_SECONDS):
                async with self._opening:
                    if self._writer is None:
                        opening = writer(self._layout.kafka, self._layout.inputs)
                        self._writer = await self._stack.enter_async_context(opening)
                    used = self._writer
                return await used.send(parcel)
        except (errors.KafkaError, TimeoutError) as error:
            if used is self._writer:
                await self.aclose()
            why = (
                denied(error) if isinstance(error, DENIED) else "Kafka did not confirm the records"
            )
            raise UnavailableError(str(why)) from None


def _read(payload: bytes, feedback: bool, fields: FieldsConfig, room: int) -> _Record | Rejected:
    try:
        record = _OBJECT.decode(payload)
        raw_id, label = _field(record, fields.id), _field(record, fields.label)
        name = _spelling(raw_id)
    except (ValueError, RecursionError):
        return Rejected("not a JSON object")
    if feedback:
        if not (name and _spelling(label)):
            return Rejected(f"feedback needs the fields {fields.id} and {fields.label}")
        # An id and a label alone are feedback on any topic.
        payload = msgspec.json.encode({fields.id: raw_id, fields.label: label})
    if len(name.encode()) + len(payload) > room:
        return Rejected(f"longer than the {room} bytes that the topic takes")
    return _Record(name, payload)


def _field(record: dict[str, msgspec.Raw], name: str) -> msgspec.Raw | None:
    """The value with a dotted name, whether it is nested or not."""
    for key, value in record.items():
        if key == name:
            return value
        nested = name.startswith(f"{key}.") and bytes(value).startswith(b"{")
        if nested and (found := _field(_OBJECT.decode(value), name[len(key) + 1 :])) is not None:
            return found
    return None


def _spelling(value: msgspec.Raw | None) -> str:
    text = b"null" if value is None else bytes(value)
    if text.startswith(b'"'):
        return msgspec.json.decode(text, type=str).strip()
    return "" if text.startswith((b"null", b"{", b"[")) else text.decode()
