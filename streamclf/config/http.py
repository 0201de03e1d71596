"""These are the settings of the HTTP server, its logs, and the service that has no broker."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, SecretStr, model_validator

from streamclf.config.section import Section, StringList
from streamclf.errors import UserError


class HttpConfig(Section):
    """The `http.*` settings give the address, who may use it, and the limits on requests."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on, and where `publish` sends with no broker."""
    port: int = Field(8000, ge=0, le=65_535)
    """0 takes a free port, as does a Kafka worker that finds the default busy."""
    token: SecretStr | None = Field(None, exclude=True)
    """Give it as `STREAMCLF_HTTP__TOKEN`, since others can read a command line."""
    token_file: Path | None = None
    """A file that holds the token."""
    classify_token: SecretStr | None = Field(None, exclude=True)
    """A second token, good only for predictions: it cannot teach, undo, erase or read events."""
    allowed_hosts: StringList = ()
    """Further names under which the service is reached."""
    max_body_mb: int = Field(16, ge=1, le=256)
    """The largest request."""
    max_pending: PositiveInt = 100_000
    """The most records that may wait for an answer."""

    @property
    def url(self) -> str:
        """Give the address at which a client on this machine finds the service."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    def secret(self) -> str | None:
        """Give the token, from the setting or from its file."""
        if self.token_file:
            text = self.token_file.read_text(encoding="utf-8-sig", errors="replace")
            return _checked("token", SecretStr(text))
        return _checked("token", self.token)

    def classify_secret(self) -> str | None:
        return _checked("classify_token", self.classify_token)

    @model_validator(mode="after")
    def _one_token(self) -> Self:
        if self.token is not None and self.token_file:
            raise ValueError("http.token and http.token_file are both set; keep one")
        return self


def _checked(setting: str, secret: SecretStr | None) -> str | None:
    token = None if secret is None else secret.get_secret_value().strip()
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UserError(
            f"http.{setting} is empty, or is not printable ASCII without spaces; "
            "`openssl rand -hex 32` makes a good one"
        )
    return token


class StateConfig(Section):
    """The `state.*` settings say where a service with no broker keeps its journal."""

    dir: Path | None = None
    """Where a service with no broker keeps its state; by default `<name>-state`."""
    journal_mb: PositiveInt = 64
    """So much journal leads to a snapshot."""


class LogConfig(Section):
    """These are the `log.*` settings. The `auto` format is text on a terminal, and else JSON."""

    format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal, and else JSON."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe lines that are written."""
