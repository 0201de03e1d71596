"""The headers of distributed tracing, which pass from an event to its prediction on Kafka."""

from collections.abc import Mapping, Sequence

TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage"),
    *("b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags"),
)
"""These are the headers of W3C Trace Context and Baggage, and of Zipkin's B3."""
_NAMES = tuple(name.encode() for name in TRACE_HEADERS)
_LONGEST_VALUE = 512
"""Each record of a request gets a copy. W3C asks that so much of `tracestate` be passed on."""

HeaderPairs = tuple[tuple[str, bytes], ...]


class TracedPayload(bytes):
    """A record that came by HTTP, with the trace headers of its request."""

    trace: HeaderPairs


def traced(payloads: list[bytes], headers: Mapping[bytes, bytes]) -> Sequence[bytes]:
    """Give a request's records its trace, if it has one. The headers' names are in lower case."""
    if headers.keys().isdisjoint(_NAMES):
        return payloads
    found = ((name.decode(), headers.get(name, b"")) for name in _NAMES)
    trace = tuple((name, value) for name, value in found if 0 < len(value) <= _LONGEST_VALUE)
    copies = list(map(TracedPayload, payloads))
    for copy in copies:
        copy.trace = trace
    return copies


def trace_of(payload: bytes) -> HeaderPairs:
    return payload.trace if isinstance(payload, TracedPayload) else ()
