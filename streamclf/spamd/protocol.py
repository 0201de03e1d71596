"""Requests and responses of the spamd protocol, version 1.5. A connection carries one of each."""

import asyncio
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

_REQUEST_LINE = re.compile(rb"([A-Z_]+) SPAMC/1\.(\d)\r?\n")
_MOST_HEADERS = 32
_CODE_NAMES = {
    os.EX_OK: "EX_OK",
    os.EX_DATAERR: "EX_DATAERR",
    os.EX_UNAVAILABLE: "EX_UNAVAILABLE",
    os.EX_SOFTWARE: "EX_SOFTWARE",
    os.EX_TEMPFAIL: "EX_TEMPFAIL",
    os.EX_PROTOCOL: "EX_PROTOCOL",
    os.EX_NOPERM: "EX_NOPERM",
}
PONG = b"SPAMD/1.5 0 PONG\r\n"


class SpamdError(Exception):
    """A request is refused, with a code from sysexits.h. The reason never quotes the client."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.response = f"SPAMD/1.0 {code} {_CODE_NAMES[code]} {reason}\r\n".encode()


@dataclass(frozen=True)
class SpamdRequest:
    command: str
    minor_version: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    message: bytes

    def response(self, headers: Mapping[str, str], body: bytes | None = None) -> bytes:
        """Encode the answer. Exim speaks version 1.2, and cannot read a length before the score."""
        has_length = body is not None and (self.minor_version > 2 or self.command == "PROCESS")
        length = {"Content-length": len(body or b"")} if has_length else {}
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**length, **headers}.items())
        return f"SPAMD/1.1 0 EX_OK\r\n{lines}\r\n".encode() + (body or b"")


async def read_request(reader: asyncio.StreamReader, max_bytes: int) -> SpamdRequest:
    """Read a request, or raise `SpamdError`."""
    try:
        line = _REQUEST_LINE.fullmatch(await reader.readline())
        if not line:
            raise SpamdError(os.EX_PROTOCOL, "this port speaks SpamAssassin's protocol")
        command, headers = line[1].decode(), await _read_headers(reader)
        message = (
            b"" if command in ("PING", "SKIP") else await _read_body(reader, headers, max_bytes)
        )
    except (ValueError, EOFError, zlib.error):
        raise SpamdError(os.EX_PROTOCOL, "the request is malformed or cut short") from None
    return SpamdRequest(command, int(line[2]), headers, message)


async def _read_headers(reader: asyncio.StreamReader) -> dict[str, str]:
    headers: dict[str, str] = {}
    for _ in range(_MOST_HEADERS):
        line = (await reader.readline()).decode(errors="replace").strip()
        if not line:
            return headers
        name, value = line.split(":", 1)
        headers[name.strip().lower()] = value.strip()
    raise SpamdError(os.EX_PROTOCOL, "too many headers")


async def _read_body(
    reader: asyncio.StreamReader, headers: Mapping[str, str], max_bytes: int
) -> bytes:
    """Read as much as was announced, or else up to the end of the stream."""
    if "content-length" in headers:
        body = await reader.readexactly(_within(max_bytes, int(headers["content-length"])))
    else:
        try:
            body = await reader.readexactly(max_bytes + 1)
        except asyncio.IncompleteReadError as ended:
            body = ended.partial
    if "compress" in headers and len(body) <= max_bytes:
        inflater = zlib.decompressobj()
        body = await asyncio.to_thread(inflater.decompress, body, max_bytes + 1)
        if len(body) <= max_bytes and not inflater.eof:
            raise EOFError
    _within(max_bytes, len(body))
    return body


def _within(max_bytes: int, size: int) -> int:
    if size > max_bytes:
        raise SpamdError(os.EX_DATAERR, f"the message is over {max_bytes >> 20} MB (spamd.max_mb)")
    return size
