"""Texts become tokens in two steps: `folding` normalises characters, and `scanner` hashes words."""

# What follows serves only tests/models/text and scripts/benchmarks/kernels.py.
from pkgutil import resolve_name
from typing import Any

import numpy as np

from streamclf.features.text import scanner, tokeniser

SPAN = np.dtype([("key", "u8"), ("begin", "i4"), ("end", "i4"), ("row", "i4"), ("mail", "?")])


def _split(text: Any, flagged: Any) -> tuple[Any, Any]:
    spans = np.zeros(len(flagged), scanner.TEXT_SPAN)
    spans[["key", "begin", "end", "row", "kind"]] = flagged
    if not flagged["mail"].any():
        return text, spans
    return tokeniser.split_spans(text, spans, {1: resolve_name("streamclf.mail.parsing:read_all")})


def tokenise(text: Any, spans: Any, rows: int, rich: bool) -> Any:
    return tokeniser.tokenise(*_split(text, spans), rows, rich)


def spell(text: Any, spans: Any, rich: bool) -> dict[int, str]:
    return tokeniser.token_names(*_split(text, spans), rich)
