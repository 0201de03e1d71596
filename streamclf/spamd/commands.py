"""What each command of the protocol asks of the service."""

import os
from collections.abc import Callable
from typing import Any

import msgspec

from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Undo
from streamclf.errors import UserError
from streamclf.mail.headers import as_json, as_sent, identity
from streamclf.mail.spam_labels import ham_names
from streamclf.runtime.mail_events import mail_content
from streamclf.runtime.service import Answer, Rejected, Service, UnavailableError
from streamclf.spamd.markup import GTUBE, Markup, header_section
from streamclf.spamd.protocol import PONG, SpamdError, SpamdRequest

_BRIEF_BYTES = 32 << 10
"""A mail of this size takes a millisecond or two, which is not worth a thread."""
_BODIES: dict[str, Callable[[Markup, bytes], bytes | None]] = {
    "CHECK": lambda markup, message: None,
    "SYMBOLS": lambda markup, message: markup.rule.encode(),
    "REPORT": lambda markup, message: markup.report,
    "REPORT_IFSPAM": lambda markup, message: markup.report if markup.is_spam else b"",
    "PROCESS": lambda markup, message: markup.applied_to(message),
    "HEADERS": lambda markup, message: header_section(markup.applied_to(message)),
}
"""The commands that classify, and the body that each answers with."""


async def respond(service: Service, request: SpamdRequest) -> bytes:
    """Give the response to a request, or raise `SpamdError`."""
    try:
        if request.command in _BODIES:
            markup = await _classify(service, request)
            body = _BODIES[request.command](markup, request.message)
            return request.response({"Spam": markup.summary}, body)
        if request.command == "TELL":
            return request.response(await _tell(service, request))
        if request.command == "PING":
            await service.answering()
            return PONG
    except UnavailableError as error:
        raise SpamdError(os.EX_TEMPFAIL, str(error)) from None
    except UserError as error:
        raise SpamdError(os.EX_UNAVAILABLE, ascii(str(error))[1:-1]) from None
    if request.command == "SKIP":
        return b""
    raise SpamdError(os.EX_PROTOCOL, "unknown command")


async def _classify(service: Service, request: SpamdRequest) -> Markup:
    if GTUBE in request.message:
        return Markup.of_test_mail()
    engine = await service.answering()

    def predict() -> dict[str, Any]:
        try:
            return engine.predict_one(_event(engine, request))
        except ValueError as error:
            raise SpamdError(os.EX_DATAERR, str(error)) from None

    prediction = await service.ask(len(request.message) <= _BRIEF_BYTES, predict)
    return Markup.of(prediction, engine.config.verdicts)


async def _tell(service: Service, request: SpamdRequest) -> dict[str, str]:
    """Learn or forget a mail, and say so if that changed anything. Nothing is told to others."""
    if "local" in request.headers.get("set", "").lower():
        return {"DidSet": "local"} if await _learn(service, request) else {}
    if "local" in request.headers.get("remove", "").lower():
        return {"DidRemove": "local"} if await _forget(service, request) else {}
    return {}


async def _learn(service: Service, request: SpamdRequest) -> bool:
    message_class = request.headers.get("message-class", "").lower()
    if message_class not in ("spam", "ham"):
        raise SpamdError(os.EX_PROTOCOL, "Message-class should be spam or ham")
    engine = await service.answering()
    event, fields = await service.call(_event, engine, request), engine.config.fields
    label = await service.call(_label, engine, message_class == "spam")
    feedback = {fields.id: event[fields.id], fields.label: label}
    feedback |= _user_in(request, fields.labeller) | _user_in(request, fields.tenant)
    # The event is a re-send if the mail is known, and its label then a repeat or a correction.
    answers = await service.submit(list(map(msgspec.json.encode, [event, feedback])), False)
    return [*map(_accepted, answers)][-1].get("status") != "repeated"


async def _forget(service: Service, request: SpamdRequest) -> bool:
    fields = (await service.answering()).config.fields
    tenant = request.headers.get("user", "").strip() if fields.tenant else None
    undo = Undo.of(fields, ids=[identity(as_sent(request.message))], tenant=tenant)
    return (await service.retract(undo, dry_run=False))["labels"] > 0


def _event(engine: Engine, request: SpamdRequest) -> dict[str, Any]:
    message = as_sent(request.message)
    field, content = mail_content(engine, message)
    event = {engine.config.fields.id: identity(message), field: as_json(content)}
    return event | _user_in(request, engine.config.fields.tenant)


def _user_in(request: SpamdRequest, field: str | None) -> dict[str, Any]:
    return {field: request.headers.get("user")} if field else {}


def _label(engine: Engine, is_spam: bool) -> str:
    """Give the model's own name for spam, or for the rest."""
    positive = engine.config.verdicts.positive
    others = ham_names(engine.classes, positive)
    return positive if is_spam else others[0] if len(others) == 1 else "ham"


def _accepted(answer: Answer) -> dict[str, Any]:
    """Decode an answer. A record that was only queued has none."""
    if isinstance(answer, Rejected):
        raise SpamdError(os.EX_DATAERR, answer.reason)
    return msgspec.json.decode(answer) if isinstance(answer, bytes) else {}
