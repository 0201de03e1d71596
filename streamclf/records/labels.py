"""When two labels are one class, and when a label is none. This module imports nothing heavy."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

# Fewer than for features: "none", "-" and "NA" are all in use as the names of classes.
_BLANK = {"", "?", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,24})(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")


def is_blank(label: str) -> bool:
    return label.lower() in _BLANK


def spell_number(number: float) -> str:
    return repr(number).removesuffix(".0")


@lru_cache(maxsize=4096)
def canonical(label: str) -> str:
    """Give one spelling for all of a class's: `1` and `1.0`, or `Spam` and `spam.`."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if label.endswith(".") and label[-2:-1].isalnum():
        label = label[:-1]
    return str(Decimal(label).normalize() + 0) if _NUMBER.fullmatch(label) else label
