"""The dashboard's charts for a finished run, as one self-contained file."""

from collections.abc import Sequence
from typing import Any

import msgspec

from streamclf.metrics.learning_curve import History
from streamclf.web.pages import charts_page


def render(records: Sequence[dict[str, Any]], title: str, history: History | None = None) -> str:
    """A page for metrics records in order. `history` holds what came before them."""
    history = History(history.points if history else ())
    for record in records:
        history.add(record)
    view = {"metrics": records[-1] if records else None, "history": history.points}
    return charts_page(title, "report.js", msgspec.json.encode(view).decode())
