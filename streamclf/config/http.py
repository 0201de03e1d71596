"""The settings of the HTTP server and of the service that has no broker."""

from pathlib import Path

from streamclf.config.section import Section


class HttpConfig(Section):
    host: str = "127.0.0.1"
    port: int = 8000


class StateConfig(Section):
    dir: Path | None = None
