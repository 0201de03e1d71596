"""CloudEvents' binding for HTTP. An event in binary mode is taken as its structured form."""

from urllib.parse import unquote

import msgspec

from streamclf.web.replies import Headers

MEDIA_TYPES = (b"application/cloudevents+json", b"application/cloudevents-batch+json")
_PREFIX = b"ce-"


def is_binary(headers: Headers) -> bool:
    return b"ce-specversion" in headers and b"cloudevents" not in headers.get(b"content-type", b"")


def structured(headers: Headers, data: bytes) -> bytes:
    """Put the attributes that are in the headers around the JSON of the data."""
    attributes = {
        name.removeprefix(_PREFIX).decode("latin-1"): unquote(value)
        for name, value in headers.items()
        if name.startswith(_PREFIX)
    }
    return msgspec.json.encode(attributes | {"data": msgspec.Raw(data)})
