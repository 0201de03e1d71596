"""Secured listeners of the real broker."""

import asyncio
import base64
import json
import ssl
import time

import pytest
from aiokafka.conn import AIOKafkaConnection

from streamclf.kafka import watchdog
from streamclf.kafka.client.security import probe
from streamclf.kafka.topics import Topics
from streamclf.persist.snapshot import Snapshot
from tests.kafka.support import PASSWORD, configure, events, offline, predictions


def token(lifetime=600):
    """An unsigned JWT, which the broker's validator for tests accepts."""
    claims = {"sub": "ada", "iat": time.time() - 900, "exp": time.time() + lifetime}
    parts = (base64.urlsafe_b64encode(json.dumps(x).encode()) for x in ({"alg": "none"}, claims))
    return b".".join(part.rstrip(b"=") for part in parts).decode() + "."


async def async_token():
    return token()


def expired_token():
    return token(-600)


def broken_token():
    raise RuntimeError(PASSWORD)


def sasl(mechanism, **changes):
    return {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": "broker.crt",
        "sasl_mechanism": mechanism,
        "sasl_username": "ada",
        "sasl_password": PASSWORD,
    } | changes


def oauth(provider):
    return sasl("OAUTHBEARER", sasl_token_provider=f"tests.kafka.client.test_security:{provider}")


TLS = {"security_protocol": "SSL", "ssl_cafile": "broker.crt"}
MUTUAL = TLS | {"ssl_certfile": "client.crt", "ssl_keyfile": "client.key", "ssl_password": PASSWORD}
CLEAR = sasl("PLAIN", security_protocol="SASL_PLAINTEXT", ssl_cafile=None)


@pytest.fixture
def through(listeners, certificates, monkeypatch):
    monkeypatch.chdir(certificates)
    (certificates / "password").write_text(PASSWORD + "\n")
    (certificates / "token").write_text(token())

    def settings(listener, security):
        address = {"bootstrap_servers": f"127.0.0.1:{listeners[listener]}"}
        return {f"kafka.{key}": value for key, value in (security | address).items()}

    return settings


@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("TLS", TLS),
        ("MTLS", MUTUAL),
        ("CLEAR", CLEAR),
        ("SECURE", sasl("PLAIN")),
        ("SECURE", sasl("SCRAM-SHA-256")),
        ("SECURE", sasl("SCRAM-SHA-512", sasl_password=None, sasl_password_file="password")),
        ("SECURE", oauth("async_token")),
        ("SECURE", sasl("OAUTHBEARER", sasl_token_file="token")),
    ],
)
def test_it_works_and_leaks_nothing(rig, workers, through, caplog, listener, security):
    caplog.set_level("DEBUG")
    settings = through(listener, security)
    workers.run(events(0, 10), settings)
    assert predictions(rig, 10) == offline(rig, events(0, 10))
    stored = b"".join(message.value()[1:] for message in rig.messages(f"{rig.name}-snapshots"))
    config = configure(rig, settings)
    for text in (caplog.text, Snapshot.decode(stored), config, config.model_dump_json()):
        assert PASSWORD not in repr(text)


@pytest.mark.parametrize(
    ("listener", "security", "cause"),
    [
        ("SECURE", sasl("PLAIN", sasl_password=PASSWORD + "!"), "rejected the credentials"),
        ("SECURE", sasl("SCRAM-SHA-512", sasl_username="eve"), "rejected the credentials"),
        ("SECURE", sasl("PLAIN", sasl_password=None), "needs kafka.sasl_username, and a password"),
        ("SECURE", oauth("expired_token"), "rejected the credentials"),
        ("SECURE", oauth("broken_token"), "token provider raised RuntimeError"),
        ("SECURE", oauth("absent"), "cannot import kafka.sasl_token_provider"),
        ("CLEAR", CLEAR | {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256"),
        ("CLEAR", {}, "kafka.security_protocol"),
        ("TLS", {}, "kafka.security_protocol"),
        ("TLS", sasl("PLAIN"), "does not use SASL"),
        ("TLS", TLS | {"ssl_cafile": "stranger.crt"}, "certificate that is not trusted"),
        ("TLS", TLS | {"ssl_cafile": "absent.crt"}, "cannot read absent.crt"),
        ("MTLS", TLS, "client certificate"),
        ("MTLS", MUTUAL | {"ssl_password": "wrong"}, "the key's password"),
    ],
)
def test_what_is_wrong_is_named(workers, through, caplog, listener, security, cause):
    message = workers.start(through(listener, security)).fails(cause)
    assert PASSWORD not in message + caplog.text


async def test_a_certificate_with_no_key_identifier_is_trusted(rig, through, monkeypatch):
    real = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = real(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    kafka = configure(rig, through("BARE", TLS | {"ssl_cafile": "stranger.crt"})).kafka
    strict = as_in_python_3_13(cafile="stranger.crt")
    with pytest.raises(ssl.SSLCertVerificationError, match="Authority Key Identifier"):
        await asyncio.open_connection(*kafka.bootstrap_servers.split(":"), ssl=strict)
    assert await probe(kafka) is None


async def test_extensions_go_with_the_token(rig, through, monkeypatch):
    real, sent = AIOKafkaConnection.send, []

    def send(connection, request):
        sent.append(request.prepare(connection._versions).encode())
        return real(connection, request)

    monkeypatch.setattr(AIOKafkaConnection, "send", send)
    pairs = {"sasl_extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}}
    assert await probe(configure(rig, through("SECURE", oauth("token") | pairs)).kafka) is None
    assert b"\1logicalCluster=lkc-1\1identityPoolId=pool-2\1\1" in b"".join(sent)


def test_revoked_credentials_stop_the_worker(rig, workers, through, monkeypatch, tmp_path):
    (password := tmp_path / "password").write_text(PASSWORD)
    rig.create(rig.events)
    from_file = {"sasl_password": None, "sasl_password_file": password}
    worker = workers.active(through("CLEAR", CLEAR | from_file))
    password.write_text("revoked")
    monkeypatch.setattr(watchdog, "_WATCH_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "_STRIKES", 2)
    monkeypatch.setattr(Topics, "refresh", lambda *_: asyncio.sleep(60))  # It cannot reconnect.
    worker.fails("rejected the credentials")


def test_a_password_comes_from_the_environment(rig, through, tmp_path):
    (tmp_path / "events.csv").write_text("x,label\n1,a\n")
    settings = {key: value for key, value in through("CLEAR", CLEAR).items() if value}
    secret = {"STREAMCLF_KAFKA__SASL_PASSWORD": settings.pop("kafka.sasl_password")}
    rig.start("publish", tmp_path / "events.csv", settings=settings, **secret).finish()
    assert rig.bounds(rig.events) == (0, 1)
