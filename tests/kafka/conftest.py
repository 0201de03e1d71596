import subprocess
from contextlib import closing

import pytest

from scripts import broker as brokers
from scripts.rig import Rig
from tests.kafka.support import PASSWORD, Workers
from tests.support import need

MECHANISMS = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"
LOGIN = "org.apache.kafka.common.security.{} required {};"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Self-signed, for the broker, a client it trusts, and a stranger."""
    need("openssl", "apt install openssl")
    home = tmp_path_factory.mktemp("certificates")
    for name in ("broker", "client", "stranger"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.crt "
        )
        protection = f"-passout pass:{PASSWORD}" if name == "client" else "-nodes"
        subprocess.run((command + protection).split(), cwd=home, check=True, capture_output=True)
    both = (home / "broker.key").read_text() + (home / "broker.crt").read_text()
    (home / "broker.pem").write_text(both)
    _sign_without_key_identifiers(home)
    return home


def _sign_without_key_identifiers(home):
    """Have the stranger sign the broker's key as Strimzi does, with no Authority Key Identifier."""
    (home / "bare.ext").write_text(
        "subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier=none\nsubjectKeyIdentifier=none\n"
    )
    command = "openssl x509 -in broker.crt -clrext -extfile bare.ext -days 2 -CA stranger.crt"
    done = subprocess.run(
        [*command.split(), "-CAkey", "stranger.key"], cwd=home, check=True, capture_output=True
    )
    (home / "bare.pem").write_bytes((home / "broker.key").read_bytes() + done.stdout)


@pytest.fixture(scope="session")
def listeners():
    return dict(zip(("TLS", "MTLS", "BARE", "SECURE", "CLEAR"), brokers.free_ports(5), strict=True))


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates, listeners):
    need("java", brokers.INSTALL)
    need("mvn", brokers.INSTALL)
    properties = {
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
        "TLS:SSL,MTLS:SSL,BARE:SSL,SECURE:SASL_SSL,CLEAR:SASL_PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "client.crt",
        "listener.name.bare.ssl.keystore.location": certificates / "bare.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.secure.sasl.enabled.mechanisms": MECHANISMS,
        "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
    }
    plain = LOGIN.format("plain.PlainLoginModule", f'user_ada="{PASSWORD}"')
    scram = LOGIN.format("scram.ScramLoginModule", "")
    oauth = LOGIN.format("oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="b"')
    for mechanism, login in {
        "clear.plain": plain,
        "secure.plain": plain,
        "secure.scram-sha-256": scram,
        "secure.scram-sha-512": scram,
        "secure.oauthbearer": oauth,
    }.items():
        properties[f"listener.name.{mechanism}.sasl.jaas.config"] = login
    with brokers.running(
        tmp_path_factory.mktemp("kafka"),
        jvm=brokers.SHORT_LIVED,
        listeners=listeners,
        properties=properties,
        scram=[f"SCRAM-SHA-{bits}=[name=ada,password={PASSWORD}]" for bits in (256, 512)],
    ) as (one,):
        yield one


@pytest.fixture
def rig(broker, tmp_path):
    settings = {"model": "nb", "kafka.session_timeout_ms": 2000, "kafka.startup_wait": "0s"}
    with closing(Rig(broker.address, tmp_path, settings)) as rig:
        yield rig


@pytest.fixture
def workers(rig):
    with closing(Workers(rig)) as workers:
        yield workers
