"""GET /review, GET /events/ID, and the page that a moderator works on."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamclf.features.tenants import NO_TENANT, event_key, tenant_code
from streamclf.runtime.review.inquiries import Inquiry, Lookup, Shortlist
from streamclf.runtime.review.queue import SHARE
from streamclf.runtime.service import Service, UnavailableError
from streamclf.web import pages
from streamclf.web.replies import SECURITY_HEADERS, RefusalError

DEFAULT_LIMIT = 20


class ReviewViews:
    def __init__(self, service: Service) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        views = {"/review": self.review, "/events/{id:path}": self.event, "/moderate": self.page}
        return [Route(path, view) for path, view in views.items()]

    async def review(self, request: Request) -> Response:
        limit = request.query_params.get("limit", str(DEFAULT_LIMIT))
        if not (limit.isascii() and limit.isdigit() and len(limit) < 20):
            raise RefusalError(422, f"`limit` must be a whole number; at most {SHARE} are given")
        found = await self._ask(Shortlist(min(int(limit), SHARE), self._tenant(request)))
        return _json(b"[" + b",".join(found) + b"]")

    async def event(self, request: Request) -> Response:
        name, tenant = request.path_params["id"].strip(), self._tenant(request)
        if found := await self._ask(Lookup(event_key(name, tenant or NO_TENANT))):
            return _json(found[0])
        cure = "; ids are per tenant, so give `tenant`" if self._has_tenants and not tenant else ""
        raise RefusalError(404, f"no event with this id is remembered{cure}")

    async def page(self, request: Request) -> Response:
        engine = self._service.engine
        config = engine.config if engine else self._service.config
        setup = {
            name: getattr(config.fields, name) for name in ("id", "label", "tenant", "labeller")
        }
        setup["classes"] = config.labels.classes or (engine.learner.classes.names if engine else ())
        setup["closed"] = bool(config.labels.classes)
        return Response(pages.review_page(config.name, setup), 200, SECURITY_HEADERS, "text/html")

    @property
    def _has_tenants(self) -> bool:
        return bool((self._service.engine or self._service).config.fields.tenant)

    def _tenant(self, request: Request) -> int | None:
        # A misspelled `tenant` must not show every tenant's events.
        if request.query_params.keys() - {"limit", "tenant"}:
            raise RefusalError(422, "the only parameters are `limit` and `tenant`")
        if (name := request.query_params.get("tenant")) is None:
            return None
        if self._service.engine and not self._has_tenants:
            raise RefusalError(422, "this model has no tenants; set fields.tenant")
        return tenant_code(name)

    async def _ask(self, inquiry: Inquiry) -> list[bytes]:
        try:
            return [finding.json for finding in await self._service.inquire(inquiry)]
        except UnavailableError as error:
            raise RefusalError(503, str(error)) from None


def _json(body: bytes) -> Response:
    return Response(body, 200, SECURITY_HEADERS, "application/json")
