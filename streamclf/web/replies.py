"""JSON replies go out as bare ASGI messages, at a fraction of a framework's cost."""

import msgspec
from starlette.types import Send

Headers = dict[bytes, bytes]

SECURITY_HEADERS = {
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-resource-policy": "same-origin",
}
"""These stop a browser from caching, sniffing, framing or embedding what a view returns."""
_JSON = (b"content-type", b"application/json")
_STATUS_HEADERS = {
    # A browser asks for the token itself when it is offered Basic.
    401: [(b"www-authenticate", b'Basic realm="streamclf"'), (b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    429: [(b"retry-after", b"1")],
    # On a new connection, a load balancer may pick a worker that can answer.
    503: [(b"retry-after", b"1"), (b"connection", b"close")],
}


class RefusalError(Exception):
    """The request gets an error status. The reason never quotes the request."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.body = msgspec.json.encode({"error": reason})


async def reply(send: Send, status: int, body: bytes) -> None:
    """Send a JSON body, with the headers that its status calls for."""
    headers = [_JSON, (b"content-length", b"%d" % len(body)), *_STATUS_HEADERS.get(status, ())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
