"""These are the settings of the listener for SpamAssassin's protocol."""

from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from streamclf.config.section import Duration, Section, StringList


class SpamdConfig(Section):
    """These are the `spamd.*` settings."""

    port: int | None = Field(None, ge=0, le=65_535)
    """Listen for SpamAssassin's protocol on this port; `spamd` itself has 783."""
    host: str = "127.0.0.1"
    """The IP address to listen on. Any but loopback needs `spamd.allow`."""
    allow: StringList = ()
    """The addresses and networks that may connect, besides loopback."""
    socket: Path | None = None
    """Listen on this Unix socket, which its owner and group may use."""
    max_mb: int = Field(32, ge=1, le=256)
    """A larger message is refused, compressed or not."""
    max_connections: PositiveInt = 64
    """A further connection is told to try again."""
    timeout: Duration = "30s"
    """How long a client may take to send its request, and again to read the answer."""

    @property
    def enabled(self) -> bool:
        return self.port is not None or self.socket is not None

    def admits(self, client: str) -> bool:
        """Say whether a client's IP address may connect."""
        address = ip_address(client)
        return address.is_loopback or any(address in ip_network(n, False) for n in self.allow)

    @field_validator("allow")
    @classmethod
    def _networks(cls, allow: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(ip_network(network, strict=False)) for network in allow)

    @model_validator(mode="after")
    def _closed_unless_listed(self) -> Self:
        if not ip_address(self.host).is_loopback and not self.allow:
            raise ValueError(
                "spamd.host is open to other machines, and the protocol has no passwords; "
                "list who may connect in spamd.allow"
            )
        return self
