"""POST /undo and POST /erase."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamclf.config.stream import FieldsConfig
from streamclf.engine.retraction import requests
from streamclf.engine.retraction.requests import BeyondReachError, Erase, Undo, Value
from streamclf.errors import UserError
from streamclf.runtime import commands
from streamclf.runtime.service import Service, UnavailableError, UnfinishedError
from streamclf.web.replies import SECURITY_HEADERS, RefusalError

_BODY_BYTES = 1 << 20
_Body = TypeVar("_Body", bound=msgspec.Struct)


# A misspelled key must not widen a request, or turn a dry run into a real one.
class UndoBody(msgspec.Struct, forbid_unknown_fields=True):
    """The labels that meet every criterion. A time is ISO 8601, Unix time, or an age such as 2h."""

    by: Value | None = None
    since: Value | None = None
    until: Value | None = None
    ids: list[Value] | None = None
    tenant: Value | None = None
    dry_run: bool = False


class EraseBody(msgspec.Struct, forbid_unknown_fields=True):
    """The events that have one of the `ids`, and those that have every value in `where`."""

    where: dict[str, Value] | None = None
    ids: list[Value] | None = None
    tenant: Value | None = None
    dry_run: bool = False


class RetractionViews:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        views = {"/undo": self.undo, "/erase": self.erase}
        return [Route(path, view, methods=["POST", "GET"]) for path, view in views.items()]

    async def undo(self, request: Request) -> Response:
        body = await _read(request, UndoBody)
        criteria = body.by, body.since, body.until, body.ids or (), body.tenant
        return await self._answer(lambda fields: Undo.of(fields, *criteria), body.dry_run)

    async def erase(self, request: Request) -> Response:
        body = await _read(request, EraseBody)
        criteria = body.where or {}, body.ids or (), body.tenant
        return await self._answer(lambda fields: Erase.of(fields, *criteria), body.dry_run)

    async def _answer(
        self, make: Callable[[FieldsConfig], requests.Request], dry_run: bool
    ) -> Response:
        try:
            config = (await self._service.answering()).config
            request = await asyncio.to_thread(make, config.fields)
            if not dry_run:
                await asyncio.to_thread(commands.warm_up, config.model)
            record = await self._service.retract(request, dry_run)
        except UserError as error:
            status = 409 if isinstance(error, BeyondReachError) else 422
            raise RefusalError(status, str(error)) from None
        except UnavailableError as error:
            raise RefusalError(503, str(error)) from None
        except UnfinishedError as error:
            raise RefusalError(504, str(error)) from None
        return Response(msgspec.json.encode(record), 200, SECURITY_HEADERS, "application/json")


async def _read(request: Request, shape: type[_Body]) -> _Body:
    if request.method != "POST":
        raise RefusalError(405, "send the request with POST")
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _BODY_BYTES:
            raise RefusalError(413, "over 1 MB; name fewer events at a time")
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        keys = ", ".join(shape.__struct_fields__)
        raise RefusalError(422, f"send an object with only {keys}; /docs has their types") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RefusalError(400, "send one JSON object") from None
