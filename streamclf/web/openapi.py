"""This module builds the OpenAPI document of a service, as it is configured."""

from typing import Any

import msgspec
from pydantic.json_schema import models_json_schema

from streamclf.config import Config
from streamclf.engine.retraction.requests import Record
from streamclf.web import schemas
from streamclf.web.retraction_views import EraseBody, UndoBody
from streamclf.web.review_views import DEFAULT_LIMIT

_Node = dict[str, Any]
_REFERENCE = "#/components/schemas/{model}"
_ERRORS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "It came from another site's page, by an unknown host name, or with the classify token.",
    413: "The body is too large, or its answers would be.",
    415: "The body is not declared as JSON.",
    422: "The one record sent is bad.",
    429: "Too many records are waiting. Try again.",
    503: "The service is restoring, has no model, or cannot store the records. Try again.",
}


def document(config: Config, queues: bool) -> _Node:
    """Describe the API. A service that `queues` answers with receipts, unless asked to wait."""
    records = schemas.models(config.fields)
    _, definitions = models_json_schema(
        [(model, "validation") for model in [*records.values(), *schemas.ANSWERS]],
        ref_template=_REFERENCE,
    )
    _, structs = msgspec.json.schema_components(
        [UndoBody, EraseBody, Record], ref_template=_REFERENCE.format(model="{name}")
    )
    about = "JSON Schemas: " + ", ".join(f"[{name}](schemas/{name}.json)" for name in records)
    return {
        "openapi": "3.1.0",
        "info": {"title": config.name, "version": "1", "description": about},
        "servers": [{"url": "."}],
        "security": [{"token": []}, {}],
        "paths": _posts(config, queues) | _reviews() | _retractions() | _gets(),
        "components": {
            "schemas": definitions["$defs"] | structs,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _posts(config: Config, queues: bool) -> _Node:
    def stored(*answers: str) -> _Node:
        answered = {"200": _response("What was recorded.", _one_or_many(*answers, "Rejection"))}
        if not queues:
            return answered
        return answered | {
            "202": _response("Without `wait`: the records are on the topic.", _ref("Receipt")),
            "504": _response("The records are on the topic, but no answer came.", _ref("Error")),
        }

    features = {"amount": 12.5, "country": "DE", "text": "claim your prize"}
    feedback = {config.fields.id: "e17", config.fields.label: "spam"}
    predicted = {"200": _response("An answer a record.", _one_or_many("Prediction", "Rejection"))}
    explain = {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}}
    wait = {"parameters": [explain | {"name": "wait"}]} if queues else {}
    events = _post(
        "Predict events, and learn those that have a label",
        "Event",
        feedback | features,
        stored("Prediction", "Taken", "Skipped"),
    )
    labels = _post("Give earlier events their labels", "Feedback", feedback, stored("Taken"))
    predict = _post("Predict events and change nothing", "Event", features, predicted)
    return {
        "/events": {"post": events | wait},
        "/labels": {"post": labels | wait},
        "/predict": {"post": predict | {"parameters": [explain]}},
    }


def _post(summary: str, record: str, example: _Node, success: _Node) -> _Node:
    content = {"application/json": {"schema": _one_or_many(record), "example": example}}
    return {
        "tags": ["Records"],
        "summary": summary,
        "requestBody": {"required": True, "content": content},
        "responses": success | _errors(*_ERRORS),
    }


def _reviews() -> _Node:
    def get(summary: str, first: _Node, responses: _Node) -> _Node:
        tenant = {"name": "tenant", "in": "query", "schema": {"type": "string"}}
        responses |= {"422": _response("A parameter is wrong.", _ref("Error"))}
        about = {"tags": ["Reviewing"], "summary": summary, "parameters": [first, tenant]}
        return {"get": about | {"responses": responses | _errors(401, 403, 503)}}

    number = {"type": "integer", "minimum": 0, "default": DEFAULT_LIMIT}
    limit = {"name": "limit", "in": "query", "schema": number}
    name = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    listed = {"200": _response("Best first.", {"type": "array", "items": _ref("ToReview")})}
    found = {
        "200": _response("The event is remembered.", _ref("Remembered")),
        "404": _response("It never came, or has been forgotten.", _ref("Error")),
    }
    return {
        "/review": get("The unlabelled events most worth a person's time", limit, listed),
        "/events/{id}": get("An event's prediction and label, with reasons", name, found),
    }


def _retractions() -> _Node:
    def post(summary: str, body: str, example: _Node, more: _Node) -> _Node:
        content = {"application/json": {"schema": _ref(body), "example": example}}
        responses = {
            "200": _response("It is done, or with `dry_run` counted.", _ref("Record")),
            "422": _response("The request cannot be understood.", _ref("Error")),
            "504": _response("It is stored and will be carried out later.", _ref("Error")),
        }
        return {
            "tags": ["Taking back"],
            "summary": summary,
            "requestBody": {"required": True, "content": content},
            "responses": responses | more | _errors(400, 401, 403, 503),
        }

    too_far = {"409": _response("The example log does not reach that far.", _ref("Error"))}
    undo = post("Take labels back", "UndoBody", {"since": "2h", "dry_run": True}, too_far)
    erase = post("Forget events", "EraseBody", {"where": {"author": 42}, "dry_run": True}, {})
    return {"/undo": {"post": undo}, "/erase": {"post": erase}}


def _gets() -> _Node:
    def get(summary: str, responses: _Node, **more: Any) -> _Node:
        return {"get": {"tags": ["Watching"], "summary": summary, "responses": responses, **more}}

    stats = {"200": _response("The scores so far.", _ref("Metrics"))} | _errors(401, 403, 503)
    text = {"200": {"description": "The text format.", "content": {"text/plain": {}}}}
    alive = {"200": _response("The process answers.", _ref("Health"))}
    ready = {
        "200": _response("Active, stalled, or a standby.", _ref("Health")),
        "503": _response("Restoring; with `?active`, anything but active.", _ref("Health")),
    }
    return {
        "/stats": get("The metrics record", stats),
        "/metrics": get("Metrics for Prometheus", text | _errors(401, 403)),
        "/healthz": get("Liveness", alive, security=[]),
        "/readyz": get("Readiness", ready, security=[]),
    }


def _errors(*statuses: int) -> _Node:
    return {str(status): _response(_ERRORS[status], _ref("Error")) for status in statuses}


def _response(description: str, schema: _Node) -> _Node:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _ref(model: str) -> _Node:
    return {"$ref": _REFERENCE.format(model=model)}


def _one_or_many(*models: str) -> _Node:
    kinds = [_ref(model) for model in models]
    return {"anyOf": [*kinds, {"type": "array", "items": {"anyOf": kinds}}]}
