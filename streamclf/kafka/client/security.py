"""How every client connects, and why one could not. No message here holds a secret."""

import asyncio
import inspect
import pkgutil
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.protocol.metadata import MetadataRequest
from pydantic import SecretStr

from streamclf.config.kafka import KafkaConfig
from streamclf.errors import UserError
from streamclf.kafka.client import workarounds

_PROBE_MS = 5000
"""How long `probe` waits for each broker."""
_CERTIFICATE_CURES = {
    9: "check this machine's clock",
    10: "renew it, or check this machine's clock",
    62: "name the broker in kafka.bootstrap_servers as its certificate does",
    64: "name the broker in kafka.bootstrap_servers as its certificate does",
}
"""By OpenSSL's code, what mends a certificate that is early, expired or for another host."""


def client_options(kafka: KafkaConfig) -> dict[str, Any]:
    """Give the keyword arguments for any of aiokafka's clients. Files are read afresh each time."""
    if not kafka.bootstrap_servers:
        raise UserError("no broker is set; add --set kafka.bootstrap_servers=HOST:PORT")
    return _credentials(kafka) | {
        "bootstrap_servers": kafka.bootstrap_servers,
        # Joining the group blocks until a dead member's session has run out.
        "request_timeout_ms": max(15_000, kafka.session_timeout_ms + 5000),
        "metadata_max_age_ms": 30_000,
    }


async def probe(kafka: KafkaConfig) -> str | None:
    """Say why no broker can be reached, or None if one can. Raise `UserError` if one refuses us.

    The client itself reports every such failure as "unable to bootstrap".
    """
    workarounds.install()
    options = _credentials(kafka) | {"request_timeout_ms": _PROBE_MS}
    cause = ""
    for host, port, _ in collect_hosts(kafka.bootstrap_servers):
        try:
            await _greet(AIOKafkaConnection(host, port, **options))
        except (OSError, errors.KafkaError) as error:
            if refusal := _refusal(kafka, error):
                raise UserError(f"the Kafka broker at {host}:{port} {refusal}") from None
            cause = _silence(kafka, error)
        else:
            return None
    return f"cannot reach Kafka at {kafka.bootstrap_servers}: {cause}"


async def _greet(connection: AIOKafkaConnection) -> None:
    try:
        await connection.connect()
        reply = await connection.send(MetadataRequest([]))
    finally:
        await asyncio.wait([connection.close()], timeout=0.2)
    if not reply.brokers:
        raise errors.MetadataEmptyBrokerList


def _refusal(kafka: KafkaConfig, error: BaseException) -> str | None:
    """Explain an error by which a broker turned us away, or give None for any other."""
    error = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
    if isinstance(error, errors.SaslAuthenticationFailed):
        mechanism = kafka.sasl_mechanism
        secret = "kafka.sasl_username and the password"
        if mechanism == "OAUTHBEARER":
            secret = "the token and kafka.sasl_extensions"
        return f"rejected the credentials: {mechanism} authentication failed; check {secret}"
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return f"does not offer {kafka.sasl_mechanism}; check kafka.sasl_mechanism"
    if isinstance(error, errors.IllegalSaslStateError):
        return "does not use SASL there; check kafka.security_protocol and the port"
    if isinstance(error, ssl.SSLCertVerificationError):
        cure = _CERTIFICATE_CURES.get(error.verify_code, "check kafka.ssl_cafile")
        return f"has a certificate that is not trusted ({error.verify_message}); {cure}"
    if isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
        return "rejected the client certificate, or needs one; check kafka.ssl_certfile"
    return None


def _silence(kafka: KafkaConfig, error: BaseException) -> str:
    """Explain an error that may pass."""
    if isinstance(error, TokenError):
        return f"the token provider raised {error.args[0]}; check kafka.sasl_token_provider"
    if isinstance(error, errors.MetadataEmptyBrokerList):
        return "the broker is still starting; raise kafka.startup_wait"
    if isinstance(error, errors.KafkaError | ConnectionResetError | ssl.SSLError):
        suspects = "kafka.security_protocol"
        if kafka.uses_tls:
            suspects += ", the client certificate"
        if kafka.uses_sasl:
            suspects += ", the credentials"
        return f"the connection was closed; check {suspects} and the port"
    cause = "no answer" if isinstance(error, TimeoutError) else "no connection"
    return f"{cause}; start the broker, or check kafka.bootstrap_servers"


def _credentials(kafka: KafkaConfig) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": kafka.security_protocol}
    if kafka.uses_tls:
        options["ssl_context"] = _tls(kafka)
    if not kafka.uses_sasl:
        return options
    options["sasl_mechanism"] = kafka.sasl_mechanism
    if kafka.sasl_mechanism == "OAUTHBEARER":
        provider = _TokenProvider(_token_source(kafka), kafka.sasl_extensions)
        return options | {"sasl_oauth_token_provider": provider}
    password = read_secret(kafka.sasl_password, kafka.sasl_password_file)
    if not (kafka.sasl_username and password):
        raise UserError(
            f"{kafka.sasl_mechanism} needs kafka.sasl_username, and a password in "
            "STREAMCLF_KAFKA__SASL_PASSWORD or kafka.sasl_password_file"
        )
    return options | {"sasl_plain_username": kafka.sasl_username, "sasl_plain_password": password}


def read_secret(value: SecretStr | None, file: Path | None) -> str:
    if file:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    return value.get_secret_value() if value else ""


def trusting(cafile: Path | None, setting: str) -> ssl.SSLContext:
    """Give a context that trusts the authorities in a file, or else the system's."""
    try:
        context = ssl.create_default_context(cafile=cafile)
    except OSError:
        raise UserError(f"cannot read {cafile}; {setting} is a PEM file") from None
    # Python 3.13 turns this on, and then refuses certificates that Java and librdkafka accept, such
    # as Strimzi's with no Authority Key Identifier. The chain and the host name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _tls(kafka: KafkaConfig) -> ssl.SSLContext:
    context = trusting(kafka.ssl_cafile, "kafka.ssl_cafile")
    if kafka.ssl_certfile:
        password = read_secret(kafka.ssl_password, kafka.ssl_password_file)
        try:
            context.load_cert_chain(kafka.ssl_certfile, kafka.ssl_keyfile, lambda: password)
        except OSError:
            raise UserError(
                "cannot load the client certificate; check kafka.ssl_certfile, kafka.ssl_keyfile "
                "(both PEM) and the key's password"
            ) from None
    return context


def _token_source(kafka: KafkaConfig) -> Callable[[], Any]:
    if kafka.sasl_token_file:
        read_secret(None, kafka.sasl_token_file)  # So that a missing file is named at once.
        return lambda: read_secret(None, kafka.sasl_token_file)
    if not kafka.sasl_token_provider:
        raise UserError("OAUTHBEARER needs kafka.sasl_token_provider or kafka.sasl_token_file")
    try:
        source: Callable[[], Any] = pkgutil.resolve_name(kafka.sasl_token_provider)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import kafka.sasl_token_provider: {error}") from None
    return source


class TokenError(errors.KafkaConnectionError):  # type: ignore[misc]
    """The token provider failed. Like a lost connection, that is waited out."""


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """It asks for a token at each new connection."""

    def __init__(self, source: Callable[[], Any], extensions: Mapping[str, str]) -> None:
        self._source, self._extensions = source, extensions

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    async def token(self) -> str:
        try:
            token = await asyncio.to_thread(self._source)
            return str(await token if inspect.isawaitable(token) else token)
        except Exception as error:  # Its message might quote a secret.
            raise TokenError(type(error).__name__) from None
