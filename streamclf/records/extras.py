"""The message for a feature whose optional libraries are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamclf.errors import UserError


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into advice."""
    try:
        yield
    except ImportError:
        advice = f"pip install 'streamclf[{extra}]'"
        raise UserError(f"{feature} needs the extra `{extra}`; {advice}") from None
