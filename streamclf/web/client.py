"""This is a client for the HTTP API. It needs only the standard library, so it starts at once."""

import http.client
import json
import time
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

from streamclf.errors import UserError, printable

_BUSY = (429, 503)
"""With these statuses the service has not taken the records, so they can be sent again."""
_TOO_LARGE = 413
_ANSWER_SECONDS = 120
"""A service that is silent for this long has failed."""
_IDLE_SECONDS = 2  # Less than any server keeps a connection open for.


class _TooLargeError(UserError):
    pass


class Client:
    """A client holds one connection to a service. Every failure is a `UserError`.

    A service that is busy or restoring is asked again for `patience` seconds, and one that is not
    listening yet for `start_up` seconds. A request that may have been taken is never repeated.
    """

    def __init__(
        self, url: str, token: str | None = None, patience: float = 300, start_up: float = 0
    ) -> None:
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        try:
            parts = urlsplit(url)
            address = parts.netloc.rpartition("@")[2]
            self._connection = kinds[parts.scheme](address, timeout=_ANSWER_SECONDS)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise UserError("that is not a service's URL; write http://HOST:PORT") from None
        self._prefix = parts.path.rstrip("/")
        self.url = f"{parts.scheme}://{address}{self._prefix}"
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._patience, self._start_up = patience, start_up
        self._last_used = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def send(self, path: str, payloads: Sequence[bytes]) -> list[dict[str, Any]]:
        """Post JSON records in order, in as many requests as the service's limits demand.

        Gives an answer for each, of type "prediction", "feedback", "rejected" (with a `reason`)
        or, from a service on Kafka, "queued".
        """
        try:
            answer = self.request(path, b"[" + b",".join(payloads) + b"]")
        except _TooLargeError as error:
            if half := len(payloads) // 2:
                return self.send(path, payloads[:half]) + self.send(path, payloads[half:])
            return [{"type": "rejected", "reason": str(error)}]
        if isinstance(answer, list):
            return answer
        answers = [{"type": "queued", "id": name} for name in answer["ids"]]
        for refusal in answer["rejected"]:
            answers[refusal["index"]] = {"type": "rejected", "reason": refusal["reason"]}
        return answers

    def request(self, path: str, body: bytes | None = None) -> Any:
        """POST `body`, or GET if there is none, and return the decoded answer."""
        deadline, pause = time.monotonic() + self._patience, 0.05
        while True:
            status, answer = self._exchange(path, body)
            if status < 300:
                return answer
            if status not in _BUSY or time.monotonic() + pause > deadline:
                reason = answer.get("error") if isinstance(answer, dict) else None
                kind = _TooLargeError if status == _TOO_LARGE else UserError
                raise kind(f"{self.url} answered {status}: {printable(str(reason))}")
            time.sleep(pause)
            pause = min(2 * pause, 1)

    def _exchange(self, path: str, body: bytes | None) -> tuple[int, Any]:
        """Make one request, and return its status and its decoded body."""
        self._connect()
        try:
            method = "GET" if body is None else "POST"
            self._connection.request(method, self._prefix + path, body, self._headers)
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            cause = type(error).__name__
            raise UserError(f"{self.url} did not answer ({cause}); see its log") from None
        self._last_used = time.monotonic()
        try:
            return response.status, json.loads(content)
        except ValueError:
            if response.status >= 300:  # A proxy's error page.
                return response.status, {"error": response.reason}
            raise UserError(f"{self.url} is not a streamclf service; check the address") from None

    def _connect(self) -> None:
        """Connect, unless the connection is open and was used a moment ago."""
        if time.monotonic() - self._last_used > _IDLE_SECONDS:
            self._connection.close()
        deadline = time.monotonic() + self._start_up
        while self._connection.sock is None:
            try:
                self._connection.connect()
            except OSError as error:
                self._connection.close()
                if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                    raise UserError(
                        f"cannot reach {self.url} ({error.strerror or error}); "
                        "start `streamclf serve`, or check the address"
                    ) from None
                time.sleep(0.1)
