"""A client of Confluent's schema registry API. No message here holds a secret."""

import asyncio
import base64
import http.client
import logging
import ssl
import urllib.request
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote

import msgspec

from streamclf.config.kafka import KafkaConfig
from streamclf.errors import UserError, printable
from streamclf.kafka.client.security import read_secret, trusting

log = logging.getLogger(__name__)

_Reply = TypeVar("_Reply")
_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2
_MOST_BYTES = 16 << 20
_NOT_FOUND = (40401, 40402, 40403)
"""These are the codes for a subject, a version and a schema. A bare 404 is from a wrong URL."""
_PASSING = (408, 425, 429)
"""These statuses may pass, as may those from 500 on."""


class SchemaReference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class RegisteredSchema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    """A registry leaves it out for Avro."""
    references: list[SchemaReference] | None = None


class _Registration(msgspec.Struct):
    id: int


class _Failure(msgspec.Struct):
    error_code: int = 0
    message: str = ""


class RegistryAwayError(ConnectionError):
    """No registry answers for now."""


class NotRegisteredError(LookupError):
    """The registry answered that it has no such thing."""


class RegistryClient:
    """A registry that is away is waited for, and one that refuses us raises `UserError`."""

    def __init__(self, kafka: KafkaConfig) -> None:
        self._kafka = kafka
        self._urls = kafka.schema_registry_urls
        """The first is the one to try next."""
        self._tls = _tls(kafka) if any(url.startswith("https") for url in self._urls) else None

    async def schema(self, schema_id: int, wait: bool = True) -> RegisteredSchema:
        """Fetch a schema. Without `wait`, raise `RegistryAwayError` if no registry answers."""
        return await self._request(f"/schemas/ids/{schema_id}", RegisteredSchema, wait=wait)

    async def referenced(self, reference: SchemaReference) -> RegisteredSchema:
        # A version that was soft-deleted still describes the records that were written with it.
        path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
        return await self._request(f"{path}?deleted=true", RegisteredSchema)

    async def register(self, subject: str, schema: str, wait: bool = True) -> int:
        """Give the id of an Avro schema. One that is there already takes no right to write."""
        path, body = f"/subjects/{quote(subject, safe='')}", {"schema": schema}
        try:
            return (await self._request(path, _Registration, body, wait)).id
        except NotRegisteredError:
            return (await self._request(f"{path}/versions", _Registration, body)).id

    async def _request(
        self, path: str, reply: type[_Reply], body: Any = None, wait: bool = True
    ) -> _Reply:
        pause, failures = _FIRST_PAUSE_SECONDS, 0
        while True:
            try:
                return await asyncio.to_thread(self._send, self._urls[0], path, reply, body)
            except RegistryAwayError as error:
                if (failures := failures + 1) == len(self._urls):
                    if not wait:
                        raise
                    log.warning("waiting for the schema registry at %s: %s", self._urls[0], error)
            self._urls.append(self._urls.pop(0))
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _send(self, url: str, path: str, reply: type[_Reply], body: Any) -> _Reply:
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        request = urllib.request.Request(url + path, body and msgspec.json.encode(body), headers)
        if authorization := self._authorization():
            request.add_unredirected_header("Authorization", authorization)
        try:
            status, answer = self._exchange(request)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", None)
            raise _unreachable(url, cause if isinstance(cause, OSError) else error) from None
        if status >= 300:
            raise _refusal(url, status, answer, path if body else "")
        try:
            return msgspec.json.decode(answer, type=reply)
        except msgspec.DecodeError:
            raise _not_a_registry(url) from None

    def _exchange(self, request: urllib.request.Request) -> tuple[int, bytes]:
        try:
            response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls)
        except HTTPError as error:
            response = error
        with response:
            answer = response.read(_MOST_BYTES)
            if response.length and len(answer) < _MOST_BYTES:
                raise http.client.IncompleteRead(answer)
            return response.status, answer

    def _authorization(self) -> str | None:
        """Files are read afresh each time, so that a secret can be rotated."""
        kafka = self._kafka
        if kafka.schema_registry_token_file:
            token = read_secret(None, kafka.schema_registry_token_file).strip()
            if not (token.isascii() and token.isprintable()):
                raise UserError("kafka.schema_registry_token_file should hold one line of ASCII")
            return f"Bearer {token}"
        if not kafka.schema_registry_username:
            return None
        password = read_secret(kafka.schema_registry_password, kafka.schema_registry_password_file)
        pair = f"{kafka.schema_registry_username}:{password}"
        return f"Basic {base64.b64encode(pair.encode()).decode()}"


def _tls(kafka: KafkaConfig) -> ssl.SSLContext:
    context = trusting(kafka.schema_registry_cafile, "kafka.schema_registry_cafile")
    if certificate := kafka.schema_registry_certfile:
        try:
            context.load_cert_chain(certificate, kafka.schema_registry_keyfile, lambda: "")
        except OSError:
            raise UserError(
                "cannot load the client certificate; kafka.schema_registry_certfile and "
                "kafka.schema_registry_keyfile are PEM files with no password"
            ) from None
    return context


def _unreachable(url: str, error: Exception) -> Exception:
    if isinstance(error, ssl.SSLCertVerificationError):
        return UserError(
            f"the schema registry at {url} has a certificate that is not trusted "
            f"({error.verify_message}); check kafka.schema_registry_cafile"
        )
    if isinstance(error, ssl.SSLError) and "CERTIFICATE" in str(error.reason):
        return UserError(
            f"the schema registry at {url} rejected the client certificate, or needs one; "
            "check kafka.schema_registry_certfile"
        )
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return _not_a_registry(url)
    return RegistryAwayError(printable(str(error) or type(error).__name__))


def _refusal(url: str, status: int, answer: bytes, written: str) -> Exception:
    """Explain a status that is no success. `written` is the path to which a schema was sent."""
    try:
        failure = msgspec.json.decode(answer, type=_Failure)
    except msgspec.DecodeError:
        failure = _Failure()
    if status >= 500 or status in _PASSING:
        return RegistryAwayError(f"it answers with status {status}")
    if failure.error_code in _NOT_FOUND:
        return NotRegisteredError()
    if status in (401, 403):
        return UserError(
            f"the schema registry at {url} rejected the credentials ({status}); check "
            "kafka.schema_registry_username and the password, or the token, and their rights"
        )
    if written and status in (409, 422):
        return UserError(
            f"the schema registry refused the schema of the results at {written} "
            f"({printable(failure.message[:200])}); choose another kafka.results_topic"
        )
    return _not_a_registry(url)


def _not_a_registry(url: str) -> UserError:
    return UserError(f"{url} does not answer as a schema registry; check kafka.schema_registry_url")
