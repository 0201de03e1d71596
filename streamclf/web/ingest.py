"""This module takes a POST to /events, /labels or /predict from its body to its answer."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import cast
from urllib.parse import parse_qsl

import msgspec
from starlette.types import Receive, Scope

from streamclf.runtime.service import Answer, PendingAnswer, Rejected, Service, UnavailableError
from streamclf.runtime.traces import traced
from streamclf.web import cloudevents_binding
from streamclf.web.batcher import RequestBatcher
from streamclf.web.bodies import split_records
from streamclf.web.replies import Headers, RefusalError

PATHS = ("/events", "/labels", "/predict")
_BODY_SECONDS = 60
"""A body must arrive within this time."""
_WAIT_SECONDS = 30
"""A request waits this long for the answers to queued records, which outlasts a takeover."""
_HELD_BODIES = 8  # The requests in progress may hold this many of the largest body.
_HELD_ANSWERS = 8  # Their answers may take as much as this many of it.
# What `curl -d` sends is allowed: a form's encoding of its fields is never a JSON object.
_FORM = b"application/x-www-form-urlencoded"
_TYPES = (b"application/json", _FORM, b"", *cloudevents_binding.MEDIA_TYPES)


class IngestHandler:
    """The handler reads bodies within the limits, and gives their records to the service."""

    def __init__(self, service: Service) -> None:
        self._service, self._queues = service, service.queues
        self._limits = service.config.http
        self._max_bytes = self._limits.max_body_mb << 20
        self._held_bytes = self._answer_bytes = 0
        self.pending = 0
        """This many records have arrived and are not yet answered."""
        awaited = service.submit_awaited
        # By path, and by whether to wait or to explain.
        self._batchers = {
            ("/events", False): RequestBatcher(lambda records, _: service.submit(records, False)),
            ("/labels", False): RequestBatcher(lambda records, _: service.submit(records, True)),
            ("/events", True): RequestBatcher(lambda records, _: awaited(records, False)),
            ("/labels", True): RequestBatcher(lambda records, _: awaited(records, True)),
            ("/predict", False): RequestBatcher(partial(service.predict, explain=False)),
            ("/predict", True): RequestBatcher(partial(service.predict, explain=True)),
        }

    async def answer(self, scope: Scope, headers: Headers, receive: Receive) -> tuple[int, bytes]:
        """Return the status and the body of the reply, or raise `RefusalError`."""
        path = scope["path"]
        option = is_set(scope["query_string"], "explain" if path == "/predict" else "wait")
        batcher = self._batchers[path, option]
        _check_content_type(headers)
        self._check_size(int(headers.get(b"content-length", 0)))
        body, queued = bytearray(), self._queues and path != "/predict" and not option
        try:
            if await self._read_some(receive, body):
                await self._read_rest(receive, body)
            payloads, is_list = split_records(body, self._limits.max_pending)
            if cloudevents_binding.is_binary(headers) and self._opens_cloudevents() and not is_list:
                payloads = [cloudevents_binding.structured(headers, payloads[0])]
            size = 0
            if not queued and path != "/labels":
                size = await self._service.prediction_bytes(payloads, learn=path == "/events")
            sent = traced(payloads, headers) if self._queues and path == "/events" else payloads
            answers = await self._submit(batcher, sent, size) if payloads else []
        finally:
            self._held_bytes -= len(body)
        if not is_list and isinstance(answers[0], Rejected):
            raise RefusalError(422, answers[0].reason)
        if queued:
            return 202, _receipt(answers)
        records = [answer if type(answer) is bytes else _rejection(answer) for answer in answers]
        return 200, _as_list(records) if is_list else records[0]

    def _opens_cloudevents(self) -> bool:
        engine = self._service.engine
        return (engine.config if engine else self._service.config).records.envelope == "cloudevents"

    async def _read_some(self, receive: Receive, body: bytearray) -> bool:
        """Extend `body`, and say whether more is to come."""
        message = await receive()
        if message["type"] != "http.request":
            raise RefusalError(400, "the request was cut short")
        body += message["body"]
        self._held_bytes += len(message["body"])
        self._check_size(len(body))
        if self._held_bytes > _HELD_BODIES * self._max_bytes:
            raise RefusalError(429, "too many large requests at once; try again")
        return bool(message.get("more_body"))

    async def _read_rest(self, receive: Receive, body: bytearray) -> None:
        """Read on under a timeout, which a body that comes in one piece need not pay for."""
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while await self._read_some(receive, body):
                    pass
        except TimeoutError:
            raise RefusalError(408, f"the body took more than {_BODY_SECONDS} s") from None

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            limit = self._limits.max_body_mb
            raise RefusalError(413, f"over {limit} MB; split the body, or raise http.max_body_mb")

    async def _submit(
        self, batcher: RequestBatcher, payloads: Sequence[bytes], answer_bytes: int
    ) -> list[Answer]:
        count, room = len(payloads), _HELD_ANSWERS * self._max_bytes
        if answer_bytes > room:
            raise RefusalError(
                413,
                f"with so many classes the answers would take over {room >> 20} MB; send "
                f"{count * room // answer_bytes} records at most, or raise http.max_body_mb",
            )
        too_many = self.pending + count > self._limits.max_pending
        if too_many or self._answer_bytes + answer_bytes > room:
            raise RefusalError(429, "too many records are waiting; try again")
        self.pending += count
        self._answer_bytes += answer_bytes
        try:
            answers = await batcher.submit(payloads)
            return await _arrived(answers) if self._queues else cast(list[Answer], answers)
        except UnavailableError as error:
            raise RefusalError(503, str(error)) from None
        finally:
            self.pending -= count
            self._answer_bytes -= answer_bytes


async def _arrived(answers: Sequence[PendingAnswer]) -> list[Answer]:
    """Wait for the answers that are still to come."""
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            return [await a if isinstance(a, asyncio.Future) else a for a in answers]
    except TimeoutError:
        raise RefusalError(
            504,
            f"the records are on the topic, but no answer came in {_WAIT_SECONDS} s; "
            "send them again with their ids",
        ) from None
    finally:
        for answer in answers:
            if isinstance(answer, asyncio.Future):
                answer.cancel()


@lru_cache(16)
def is_set(query: bytes, option: str) -> bool:
    if not query:
        return False
    options = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    return options.get(option, "false").lower() not in ("false", "0", "no")


def _check_content_type(headers: Headers) -> None:
    kind = headers.get(b"content-type", b"")
    if kind not in _TYPES and kind.partition(b";")[0].strip().lower() not in _TYPES:
        raise RefusalError(415, "send JSON, with `Content-Type: application/json`")
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise RefusalError(415, "send the body uncompressed")


def _rejection(answer: Answer) -> bytes:
    assert isinstance(answer, Rejected)
    return msgspec.json.encode({"type": "rejected", "reason": answer.reason})


def _as_list(records: list[bytes]) -> bytes:
    """Join JSON values into a list, copying them only once."""
    if not records:
        return b"[]"
    records[0] = b"[" + records[0]
    records[-1] += b"]"
    return b",".join(records)


def _receipt(answers: list[Answer]) -> bytes:
    """Encode the answer of a service that has only queued the records."""
    ids = [answer if isinstance(answer, str) else None for answer in answers]
    rejected = [
        {"index": index, "reason": answer.reason}
        for index, answer in enumerate(answers)
        if isinstance(answer, Rejected)
    ]
    return msgspec.json.encode({"ids": ids, "rejected": rejected})
