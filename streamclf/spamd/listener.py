"""The listener takes connections within the limits on who, how many and how long."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

from streamclf.config.section import milliseconds
from streamclf.errors import UserError
from streamclf.runtime.service import Service
from streamclf.spamd.commands import respond
from streamclf.spamd.protocol import SpamdError, read_request

_log = logging.getLogger(__name__)
_DRAIN_SECONDS = 2
"""How long the requests in progress get when the service stops."""


class SpamdListener:
    def __init__(self, service: Service) -> None:
        self._service, self._settings = service, service.config.spamd
        self._timeout = milliseconds(self._settings.timeout) / 1000
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[list[asyncio.Server]]:
        """Listen on the port, the socket or both, for the length of the block."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._drain)
            servers = []
            try:
                async for server in self._servers():
                    servers.append(stack.enter_context(closing(server)))
                    _log.info("spamd listening", extra={"at": server.sockets[0].getsockname()})
            except OSError as error:
                raise UserError(
                    f"cannot listen for spamd's protocol: {error.strerror or error}; "
                    "change spamd.port or spamd.socket"
                ) from None
            yield servers

    async def _servers(self) -> AsyncIterator[asyncio.Server]:
        settings = self._settings
        if settings.port is not None:
            yield await asyncio.start_server(self._accept, settings.host, settings.port)
        if settings.socket:
            yield await asyncio.start_unix_server(self._accept, sock=_bound(settings.socket))

    async def _drain(self) -> None:
        if self._connections:
            _, slow = await asyncio.wait(self._connections, timeout=_DRAIN_SECONDS)
            for connection in slow:
                connection.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if isinstance(peer, tuple) and not self._settings.admits(peer[0]):
            refusal = SpamdError(os.EX_NOPERM, "this address is not in spamd.allow")
        elif len(self._connections) >= self._settings.max_connections:
            refusal = SpamdError(os.EX_TEMPFAIL, "too many connections (spamd.max_connections)")
        else:
            connection = asyncio.create_task(self._serve(reader, writer))
            self._connections.add(connection)
            connection.add_done_callback(self._connections.discard)
            return
        writer.write(refusal.response)
        writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):  # The client has gone, or has run out of time.
                writer.write(await self._response(reader))
                writer.write_eof()
                async with asyncio.timeout(self._timeout):
                    # Closing with input unread would reset the connection, and lose a refusal.
                    while await reader.read(1 << 16):
                        pass
                    writer.close()
                    await writer.wait_closed()
        finally:
            writer.transport.abort()

    async def _response(self, reader: asyncio.StreamReader) -> bytes:
        try:
            async with asyncio.timeout(self._timeout):
                request = await read_request(reader, self._settings.max_mb << 20)
            return await respond(self._service, request)
        except SpamdError as refusal:
            return refusal.response
        except TimeoutError:
            return SpamdError(os.EX_TEMPFAIL, "the request took too long (spamd.timeout)").response
        except ConnectionError:
            raise
        except Exception:
            _log.exception("a spamd request failed")
            return SpamdError(os.EX_SOFTWARE, "see the log of the service").response


def _bound(path: Path) -> socket.socket:
    """Bind a Unix socket, in place of one that an earlier run left. None can connect to it yet."""
    if path.is_socket():
        path.unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o660)
        return listener.dup()
