"""Splits a request's body into records, which stay raw JSON until the engine's decoder."""

import codecs
import json
from itertools import count
from typing import Any

import msgspec

from streamclf.web.replies import RefusalError

_ONE = msgspec.json.Decoder(msgspec.Raw)
_MANY = msgspec.json.Decoder(list[msgspec.Raw])
_COMMAS = 500_000  # With fewer, no list is long enough to be costly to split.


def split(body: bytearray, limit: int) -> tuple[list[bytes], bool]:
    """The JSON of at most `limit` records, and whether they came as a list."""
    text = bytes(body).removeprefix(codecs.BOM_UTF8).lstrip()
    is_list = text.startswith(b"[")
    try:
        if not is_list:
            _ONE.decode(text)
            return [text], False
        if len(text) > _COMMAS and text.count(b",") > _COMMAS:
            _count_first(text, limit)
        records = _MANY.decode(text)
        _check(len(records), limit)
        return list(map(bytes, records)), True
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _split_leniently(text, is_list, limit), is_list


def _split_leniently(text: bytes, is_list: bool, limit: int) -> list[bytes]:
    """As on the topic, the NaN that Python programs write is taken."""
    try:
        records = json.loads(text) if is_list else [json.loads(text)]
        _check(len(records), limit)
        return [json.dumps(record).encode() for record in records]
    except (ValueError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise RefusalError(400, f"send one JSON object or a list of them{cause}") from None


class _Counted:
    """A type unknown to msgspec, so that it calls back for each record."""


def _count_first(text: bytes, limit: int) -> None:
    """Give up at the first record too many: millions of tiny ones would take a gigabyte."""
    seen = count(1)

    def note(*_: Any) -> _Counted:
        _check(next(seen), limit)
        return _Counted()

    msgspec.json.decode(text, type=list[_Counted], dec_hook=note)


def _check(records: int, limit: int) -> None:
    if records > limit:
        raise RefusalError(413, f"over {limit} records; split them, or raise http.max_pending")
