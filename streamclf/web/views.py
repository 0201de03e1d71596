"""These views answer every GET: probes, metrics, pages and schemas."""

from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from streamclf.runtime.service import Service, UnavailableError
from streamclf.web import pages, prometheus
from streamclf.web.monitor import Monitor
from streamclf.web.replies import SECURITY_HEADERS, RefusalError
from streamclf.web.retraction_views import RetractionViews
from streamclf.web.review_views import ReviewViews


class Views:
    """Each path in `router` has a method here."""

    def __init__(
        self, service: Service, monitor: Monitor, exporter: prometheus.PrometheusExporter
    ) -> None:
        self._service, self._monitor, self._exporter = service, monitor, exporter

    def router(self) -> ASGIApp:
        views = {
            "/": self.dashboard,
            "/dashboard.json": self.charts,
            "/stats": self.stats,
            "/metrics": self.metrics,
            "/healthz": self.alive,
            "/readyz": self.ready,
            "/docs": self.docs,
            "/docs/{name}": self.docs_asset,
            "/openapi.json": self.openapi,
            "/schemas/{name}.json": self.schema,
        }
        routes = [Route(path, view) for path, view in views.items()]
        routes += RetractionViews(self._service).routes() + ReviewViews(self._service).routes()
        return Router(routes, redirect_slashes=False, default=_not_found)

    async def alive(self, request: Request) -> Response:
        return _json({"status": self._service.status})

    async def ready(self, request: Request) -> Response:
        """Count a standby as ready, or a rolling update would wait for it for ever.

        A stalled worker is ready too: its model still answers, and the fault is seldom its own.
        """
        status = self._service.status
        ready = status == "active" or (
            status != "restoring" and "active" not in request.query_params
        )
        return _json({"status": status}, 200 if ready else 503)

    async def stats(self, request: Request) -> Response:
        try:
            return _json(await self._service.stats())
        except UnavailableError as error:
            raise RefusalError(503, str(error)) from None

    async def metrics(self, request: Request) -> Response:
        await self._monitor.refresh()
        return Response(self._exporter.render(), 200, SECURITY_HEADERS, prometheus.CONTENT_TYPE)

    async def dashboard(self, request: Request) -> Response:
        return Response(
            pages.dashboard(self._service.config.name), 200, SECURITY_HEADERS, "text/html"
        )

    async def charts(self, request: Request) -> Response:
        return _json(await self._monitor.dashboard_data())

    async def docs(self, request: Request) -> Response:
        return Response(pages.api_page(), 200, SECURITY_HEADERS, "text/html")

    async def docs_asset(self, request: Request) -> Response:
        if path := pages.SWAGGER_FILES.get(request.path_params["name"]):
            return FileResponse(path)
        raise _missing()

    async def openapi(self, request: Request) -> Response:
        from streamclf.web.openapi import document

        return _json(document(self._service.config, self._service.queues))

    async def schema(self, request: Request) -> Response:
        from streamclf.web.schemas import json_schemas

        if schema := json_schemas(self._service.config.fields).get(request.path_params["name"]):
            return _json(schema)
        raise _missing()


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, SECURITY_HEADERS, "application/json")


def _missing() -> RefusalError:
    return RefusalError(404, "there is nothing here; /docs lists the paths")


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    raise _missing()
