"""This module runs a service and its HTTP server until a signal stops them."""

import asyncio
import errno
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.runtime.service import Service
from streamclf.web.app import App
from streamclf.web.guard import is_loopback

_BACKLOG = 2048
"""This many connections may wait to be accepted."""
_HEAD_BYTES = 1 << 20
"""A connection is closed once a request's headers pass this size."""
_log = logging.getLogger(__name__)
_Listener = AbstractAsyncContextManager[object]


class _BoundedHeadProtocol(HttpToolsProtocol):
    """This limits the headers, which httptools would gather without end before a token is seen."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        in_head = not self.cycle or self.cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if in_head else 0
        if self._head_bytes > _HEAD_BYTES:
            self.transport.close()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `_serve`, which has the service to stop too."""
        yield

    def on_signal(self, number: signal.Signals) -> None:
        """Begin to shut down. A second Ctrl-C ends the process at once, which loses nothing."""
        _log.info("stopping on %s", number.name)
        self.should_exit = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def serve(service: Service, beside: _Listener | None = None) -> None:
    """Run until a signal comes, or until the service fails. `beside` opens another listener."""
    app = App(service)
    with listen(service.config) as listener:
        uvloop.run(_serve(service, app, listener, beside or nullcontext()))


def listen(config: Config) -> socket.socket:
    """Bind the configured address. One that other machines can reach needs a token."""
    http = config.http
    try:
        found = socket.getaddrinfo(http.host, http.port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4, if it has both.
        if not is_loopback(str(address[0])) and http.secret() is None:
            raise UserError(
                f"http.host {http.host} is open to other machines and needs a token; "
                "set http.token_file or STREAMCLF_HTTP__TOKEN"
            )
        # Workers on Kafka are often started side by side, with the same settings.
        may_move = bool(config.kafka.bootstrap_servers) and "port" not in http.model_fields_set
        try:
            return socket.create_server(address, family=family, backlog=_BACKLOG)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not may_move:
                raise
        _log.warning("port %d is busy, so this worker takes a free one", http.port)
        return socket.create_server((address[0], 0), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"cannot listen on {http.host} port {http.port}: {cause}; change http.port or http.host"
        ) from None


async def _serve(service: Service, app: App, listener: socket.socket, beside: _Listener) -> None:
    """Run both, and answer the requests in progress before the service is told to stop."""
    # On Kafka a standby is waiting to take over, so a slow client gets less time.
    server, stop = _Server(_uvicorn_config(app, 2 if service.queues else 10)), asyncio.Event()
    # The kernel sends SIGHUP to a frozen process whose shell exits. Under nohup it stays ignored.
    hang_up = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, server.on_signal, number)
    port = listener.getsockname()[1]
    url = service.config.http.model_copy(update={"port": port}).url
    _log.info("listening", extra={"url": url})
    others = AsyncExitStack()
    await others.enter_async_context(beside)

    serving = asyncio.create_task(server.serve([listener]))
    working = asyncio.create_task(service.run(stop))
    watching = asyncio.create_task(app.monitor.run())
    await asyncio.wait([serving, working, watching], return_when=asyncio.FIRST_COMPLETED)
    server.should_exit = True
    watching.cancel()
    try:
        async with others:
            await serving
    finally:
        stop.set()
        await working
    if watching.done() and not watching.cancelled():
        watching.result()
    _log.info("stopped")


def _uvicorn_config(app: App, drain_seconds: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=_BoundedHeadProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,  # Longer than the usual load balancer keeps a connection idle.
        timeout_graceful_shutdown=drain_seconds,
    )
