"""A request's body is split into records, which stay raw JSON until the engine's decoder."""

import codecs
import json
from itertools import count
from typing import Any

import msgspec

from streamclf.records.json_size import has_more_items
from streamclf.web.replies import RefusalError

_ONE = msgspec.json.Decoder(msgspec.Raw)
_MANY = msgspec.json.Decoder(list[msgspec.Raw])
_MANY_COMMAS = 500_000  # With fewer, no list is long enough to be costly to split.
_ITEMS, _BYTES_PER_ITEM = 2_000_000, 6
"""A body may hold so many items, or one for so many of its bytes. Each takes 100 bytes to read."""


def split_records(body: bytearray, limit: int) -> tuple[list[bytes], bool]:
    """Return the JSON of at most `limit` records, and whether they came as a list."""
    text = bytes(body).removeprefix(codecs.BOM_UTF8).lstrip()
    is_list = text.startswith(b"[")
    try:
        if not is_list:
            _ONE.decode(text)
            return [text], False
        if len(text) > _MANY_COMMAS and text.count(b",") > _MANY_COMMAS:
            _count_first(text, limit)
            _check_items(text)
        records = _MANY.decode(text)
        _check_count(len(records), limit)
        return list(map(bytes, records)), True
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _split_leniently(text, is_list, limit), is_list


def _split_leniently(text: bytes, is_list: bool, limit: int) -> list[bytes]:
    """Accept the NaN that Python programs write, as the topic does."""
    _check_items(text)
    try:
        records = json.loads(text) if is_list else [json.loads(text)]
        _check_count(len(records), limit)
        return [json.dumps(record).encode() for record in records]
    except (ValueError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise RefusalError(400, f"send one JSON object or a list of them{cause}") from None


class _Counted:
    """This type is unknown to msgspec, which therefore calls back for each record."""


def _count_first(text: bytes, limit: int) -> None:
    """Give up at the first record too many: millions of tiny ones would take a gigabyte."""
    seen = count(1)

    def on_record(*_: Any) -> _Counted:
        _check_count(next(seen), limit)
        return _Counted()

    msgspec.json.decode(text, type=list[_Counted], dec_hook=on_record)


def _check_items(text: bytes) -> None:
    most = max(_ITEMS, len(text) // _BYTES_PER_ITEM)
    if has_more_items(text, most):
        raise RefusalError(413, f"over {most} values, lists and objects; send fewer at a time")


def _check_count(records: int, limit: int) -> None:
    if records > limit:
        raise RefusalError(413, f"over {limit} records; split them, or raise http.max_pending")
