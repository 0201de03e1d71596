"""This is the ASGI application."""

import logging
import time

from starlette.types import Receive, Scope, Send

from streamclf.runtime.service import Service
from streamclf.web import ingest
from streamclf.web.guard import Guard
from streamclf.web.monitor import Monitor
from streamclf.web.prometheus import PrometheusExporter
from streamclf.web.replies import RefusalError, reply
from streamclf.web.views import Views

_log = logging.getLogger(__name__)


class App:
    """The app checks access, then sends records to the `IngestHandler` and all else to Starlette.

    Records bypass the framework, whose request and response objects would slow them down.
    """

    def __init__(self, service: Service) -> None:
        settings = service.config.http
        hosts = [settings.host, *settings.allowed_hosts]
        self._guard = Guard(settings.secret(), settings.classify_secret(), hosts)
        self._ingest = ingest.IngestHandler(service)
        self.monitor = Monitor(service, self._ingest)
        self._exporter = PrometheusExporter(service, self.monitor)
        self._views = Views(service, self.monitor, self._exporter).router()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, headers = time.perf_counter(), scope["path"], dict(scope["headers"])
        try:
            self._guard.check(path, scope["query_string"], headers)
            if path not in ingest.PATHS:
                return await self._views(scope, receive, send)
            if scope["method"] != "POST":
                raise RefusalError(405, "send records with POST")
            status, body = await self._ingest.answer(scope, headers, receive)
        except RefusalError as refusal:
            status, body = refusal.status, refusal.body
        except Exception:
            _log.exception("a request failed")
            status, body = 500, b'{"error":"an internal error; see the log of the service"}'
        await reply(send, status, body)
        if path in ingest.PATHS:
            self._exporter.timer(path, status).observe(time.perf_counter() - started)
