"""The settings of the Kafka service."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    SecretStr,
    model_validator,
)

from streamclf.config.section import Duration, Section


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def _topic_names(value: str) -> str:
    names = [name.strip() for name in value.split(",")]
    if not all(re.fullmatch(_TOPIC, name) for name in names):
        raise ValueError("should be topic names, of letters, digits, dots, hyphens and underscores")
    return ",".join(dict.fromkeys(names))


_TOPIC = r"[A-Za-z0-9._-]{1,249}"
_ADDRESS = r"\s*([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?\s*"
_URL = r"https?://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?(/[!$-;=A-~]*)?"
Servers = Annotated[str, BeforeValidator(_joined)]
TopicName = Annotated[str, Field(pattern=f"^{_TOPIC}$")]
TopicNames = Annotated[str, BeforeValidator(_joined), AfterValidator(_topic_names)]
ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]
Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class KafkaConfig(Section):
    """These are the `kafka.*` settings."""

    bootstrap_servers: Servers | None = None
    """`HOST:PORT`, or several. Without it the service needs no broker."""
    shards: int = Field(1, ge=1, le=256)
    """How many workers can share the input; fixed for the life of a `name`."""
    events_topic: TopicNames = "events"
    """The topic of the events, or a list; `publish` and the HTTP API write to the first."""
    labels_topic: TopicNames | None = None
    """A topic that holds only feedback, or a list."""
    results_topic: TopicName = "results"
    """The topic of predictions."""
    metrics_topic: TopicName | None = None
    """A topic for the metrics records, in place of the results topic."""
    dead_letter_topic: TopicName | None = None
    """By default, `<name>-dead-letters`."""
    replication_factor: int | None = Field(None, ge=1, le=32)
    """Of the topics that the service creates; by default the broker's."""
    startup_wait: Duration = "10s"
    """How long to wait for the broker and the input topics at the start."""
    session_timeout_ms: int = Field(10_000, ge=1000, le=1_800_000)
    """A worker that is silent for so long loses its shards."""
    warm_shards: NonNegativeInt = 4
    """How many shards a worker that owns none keeps up to date."""
    snapshot_mb: PositiveFloat = 16
    """A smaller journal is not worth a snapshot."""
    snapshot_every: Duration = "1h"
    """The longest that the journal goes without one."""
    accept_offsets: bool = False
    """Go on although input was lost, reset or replaced; set it for one start."""

    security_protocol: Annotated[Protocol, BeforeValidator(_upper)] = "PLAINTEXT"
    """As in other Kafka clients."""
    ssl_cafile: Path | None = None
    """The authorities to trust, in place of the system's."""
    ssl_certfile: Path | None = None
    """A client certificate."""
    ssl_keyfile: Path | None = None
    """Its key."""
    ssl_password: SecretStr | None = Field(None, exclude=True)
    """That key's password."""
    ssl_password_file: Path | None = None
    """A file that holds it."""
    sasl_mechanism: Annotated[Mechanism, BeforeValidator(_upper)] = "PLAIN"
    """As in other Kafka clients."""
    sasl_username: str | None = None
    """For PLAIN and SCRAM."""
    sasl_password: SecretStr | None = Field(None, exclude=True)
    """Give it in the environment."""
    sasl_password_file: Path | None = None
    """A file that holds it."""
    sasl_token_file: Path | None = None
    """A file that holds an OAuth token, read at each connection."""
    sasl_token_provider: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """`module:function`, plain or async, that gives one."""
    sasl_extensions: dict[ExtensionName, ExtensionValue] = Field({})
    """Pairs that go with an OAuth token, such as Confluent Cloud's `logicalCluster`."""

    schema_registry_url: Servers | None = None
    """The schema registry for Avro, Protobuf and JSON Schema; or several URLs, with commas."""
    schema_registry_username: str | None = None
    """The user, or the API key, for the registry's basic authentication."""
    schema_registry_password: SecretStr | None = Field(None, exclude=True)
    """That user's password, or the API secret."""
    schema_registry_password_file: Path | None = None
    """A file that holds that password."""
    schema_registry_token_file: Path | None = None
    """A file that holds a bearer token for the registry, and is read for each request."""
    schema_registry_cafile: Path | None = None
    """The authorities that may sign the registry's certificate, in place of the system's."""
    schema_registry_certfile: Path | None = None
    """A client certificate for the registry."""
    schema_registry_keyfile: Path | None = None
    """That certificate's key, if it is in a file of its own."""
    results_format: Literal["json", "avro"] = "json"
    """With `avro`, results are registered under the subject `<results_topic>-value`."""

    @property
    def events_topics(self) -> list[str]:
        return self.events_topic.split(",")

    @property
    def labels_topics(self) -> list[str]:
        return self.labels_topic.split(",") if self.labels_topic else []

    def topic_for(self, feedback: bool) -> str:
        """Give the topic to which we send an event, or feedback."""
        return (self.labels_topics if feedback and self.labels_topic else self.events_topics)[0]

    @property
    def schema_registry_urls(self) -> list[str]:
        urls = self.schema_registry_url.split(",") if self.schema_registry_url else []
        return [url.strip().rstrip("/") for url in urls]

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @model_validator(mode="after")
    def _servers_are_addresses(self) -> Self:
        for server in self.bootstrap_servers.split(",") if self.bootstrap_servers else ():
            match = re.fullmatch(_ADDRESS, server)
            if not match or int((match[2] or ":0")[1:]) > 65535:
                raise ValueError("bootstrap_servers should be HOST:PORT, or several with commas")
        return self

    @model_validator(mode="after")
    def _registry_settings_agree(self) -> Self:
        urls = self.schema_registry_urls
        if any("@" in url for url in urls):  # Messages and `config` show the URL.
            raise ValueError(
                "schema_registry_url cannot hold credentials; "
                "set schema_registry_username and schema_registry_password"
            )
        if not all(re.fullmatch(_URL, url) for url in urls):
            raise ValueError("schema_registry_url should be like https://HOST:PORT")
        if self.results_format == "avro" and not urls:
            raise ValueError("results_format avro needs schema_registry_url")
        secure = bool(urls) and all(url.startswith("https") for url in urls)
        for keys, met, cure in (
            (("username", "token_file"), urls, "set schema_registry_url"),
            (("password", "password_file"), self.schema_registry_username, "set its username"),
            (("cafile", "certfile", "keyfile"), secure, "use https in schema_registry_url"),
        ):
            for key in keys:
                if getattr(self, f"schema_registry_{key}") and not met:
                    raise ValueError(f"schema_registry_{key} has no effect; {cure}")
        return self

    @model_validator(mode="after")
    def _extensions_go_with_a_token(self) -> Self:
        if self.sasl_extensions and self.sasl_mechanism != "OAUTHBEARER":
            raise ValueError("sasl_extensions has no effect; set sasl_mechanism to OAUTHBEARER")
        if "auth" in self.sasl_extensions:
            raise ValueError("sasl_extensions cannot hold `auth`, which is the token's own name")
        return self

    @model_validator(mode="after")
    def _security_is_switched_on(self) -> Self:
        """Refuse idle credentials, since a forgotten protocol sends everything in the clear."""
        for prefix, used, protocols in (
            ("ssl_", self.uses_tls, "SSL or SASL_SSL"),
            ("sasl_", self.uses_sasl, "SASL_SSL or SASL_PLAINTEXT"),
        ):
            for key in sorted(self.model_fields_set):
                changed = getattr(self, key) != KafkaConfig.model_fields[key].default
                if key.startswith(prefix) and changed and not used:
                    raise ValueError(f"{key} has no effect; set security_protocol to {protocols}")
        return self
