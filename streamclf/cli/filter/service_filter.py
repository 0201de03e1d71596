"""This is `streamclf filter URL`. Every delivery runs it, so it loads neither NumPy nor numba."""

import json
from typing import Any

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.mail.headers import as_json, identity
from streamclf.mail.spam_labels import check_label
from streamclf.web.client import Client

_PATIENCE_SECONDS = 10
"""A delivery waits no longer than this for a service that is busy or restoring."""


class ServiceFilter:
    """This filter sends the mail to a running service."""

    def __init__(self, url: str, config: Config) -> None:
        token = config.http.secret() or config.http.classify_secret()
        self._client = Client(url, token, patience=_PATIENCE_SECONDS)
        self._config = config

    def classify(self, message: bytes, explain: bool) -> tuple[dict[str, Any], Config]:
        with self._client:
            path = "/predict?explain=true" if explain else "/predict"
            return self._send(path, message, {}), self._config

    def learn(self, message: bytes, label: str) -> None:
        with self._client:
            classes = list(self._client.request("/stats").get("classes") or ())
            check_label(label, classes, self._config.verdicts.positive)
            self._send("/events", message, {self._config.fields.label: label})

    def _send(self, path: str, message: bytes, more: dict[str, str]) -> dict[str, Any]:
        fields = self._config.fields
        event = {fields.id: identity(message), (*fields.mail, "mail")[0]: as_json(message)} | more
        [answer] = self._client.send(path, [json.dumps(event, ensure_ascii=False).encode()])
        if answer["type"] == "rejected":
            raise UserError(f"{self._client.url} refused the mail: {answer['reason']}")
        return answer
