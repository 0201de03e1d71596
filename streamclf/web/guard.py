"""The token's holders may use the service, or else programs on this machine; other sites never."""

import base64
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from streamclf.errors import UserError
from streamclf.web.ingest import is_set
from streamclf.web.replies import Headers, RefusalError

_PROBES = ("/healthz", "/readyz")
"""These paths need no token."""
_PAGES = ("/", "/docs", "/moderate")
"""A link on another site may open these."""


class Guard:
    """The guard checks the token, and defends against cross-site requests and DNS rebinding."""

    def __init__(
        self, token: str | None, classify_token: str | None, allowed_hosts: Iterable[str]
    ) -> None:
        if classify_token and token in (None, classify_token):
            raise UserError(
                "http.classify_token limits nobody unless http.token is set, and differs"
            )
        self._classify_token = classify_token.encode() if classify_token else None
        self._token = token.encode() if token else None
        self._sites = {host.lower().encode() for host in allowed_hosts}
        self._names = {"localhost", *filter(None, map(_host_name, self._sites))}

    def check(self, path: str, query: bytes, headers: Headers) -> None:
        """Raise `RefusalError` unless the request may go on."""
        if self._is_from_another_site(path, headers):
            raise RefusalError(403, "another site's page may not use this service")
        if self._token is None:
            # A page can point its own name at 127.0.0.1, and is then of the same origin.
            name = _host_name(headers.get(b"host", b"localhost"))
            if name not in self._names and not is_loopback(name):
                raise RefusalError(403, "unknown Host; use localhost, or set http.allowed_hosts")
        elif path not in _PROBES:
            self._check_token(self._token, _offered_token(headers), path, query)

    def _check_token(self, token: bytes, offered: bytes, path: str, query: bytes) -> None:
        if self._classify_token and hmac.compare_digest(offered, self._classify_token):
            # An explanation names other events, and their labels.
            if path != "/predict" or is_set(query, "explain"):
                raise RefusalError(403, "this token is good only for /predict, without `explain`")
        elif not hmac.compare_digest(offered, token):
            raise RefusalError(
                401,
                "the token is missing or wrong; set http.token, send `Authorization: Bearer TOKEN`"
                " or, in a browser, give it as the password",
            )

    def _is_from_another_site(self, path: str, headers: Headers) -> bool:
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            followed_a_link = headers.get(b"sec-fetch-dest") == b"document" and path in _PAGES
            return not followed_a_link
        if (origin := headers.get(b"origin")) is None:
            return False
        site = origin.partition(b"://")[2].lower()
        return not site or (site != headers.get(b"host", b"").lower() and site not in self._sites)


@lru_cache(64)
def is_loopback(address: str) -> bool:
    """Say whether a text is an IP address of this machine's loopback interface."""
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def _host_name(host: bytes) -> str:
    """Strip the port from a Host header."""
    try:
        return urlsplit("//" + host.decode("ascii")).hostname or ""
    except ValueError:
        return ""


def _offered_token(headers: Headers) -> bytes:
    """Give the bearer token, or the password of Basic authentication."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            pass
    return b""
