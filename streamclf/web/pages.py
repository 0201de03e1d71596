"""These are the HTML pages. The policy of each lets only its own scripts run."""

import base64
import hashlib
import html
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import msgspec

_STATIC = Path(__file__).with_name("static")
SWAGGER_FILES = {
    name: _STATIC / "swagger-ui" / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")
}
"""The API page loads these from /docs/NAME."""


@cache
def dashboard(name: str) -> str:
    """Give the live dashboard, which polls /dashboard.json."""
    return _charts_page(name, ["live.js", "trial.js"])


@cache
def api_page() -> str:
    """Give Swagger UI, pointed at /openapi.json."""
    script = _read("api.js")
    return Template(_read("api.html")).substitute(policy=_policy([script], "'self'"), script=script)


def review_page(name: str, setup: dict[str, Any]) -> str:
    """Give the page on which a moderator labels events. `setup` names the fields and classes."""
    data, styles = msgspec.json.encode(setup).decode(), ["style.css", "review.css"]
    return _page("review.html", name, ["elements.js", "review.js"], styles, data)


def report_page(charts: dict[str, Any], title: str) -> str:
    """Draw `Engine.charts` in one file."""
    return _charts_page(title, ["report.js"], msgspec.json.encode(charts).decode())


def _charts_page(title: str, own_scripts: Sequence[str], data: str = "null") -> str:
    """Give the charts as one document, driven by its own scripts. `data` is JSON for them."""
    names = ["uplot/uPlot.iife.min.js", "elements.js", "plots.js", "decisions.js", "panels.js"]
    styles = ["uplot/uPlot.min.css", "style.css"]
    return _page("page.html", title, [*names, *own_scripts], styles, data)


def _page(name: str, title: str, sources: list[str], styles: list[str], data: str) -> str:
    scripts = list(map(_read, sources))
    return Template(_read(name)).substitute(
        title=html.escape(title),
        policy=_policy(scripts),
        style="".join(map(_read, styles)),
        data=data.replace("<", "\\u003c"),  # So that no string can end the script element.
        scripts="\n".join(f"<script>{text}</script>" for text in scripts),
    )


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _policy(scripts: Sequence[str], files: str = "") -> str:
    """Write a Content Security Policy that allows these inline scripts, and `files` as sources."""
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()) for text in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed} {files}; style-src 'unsafe-inline' {files}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
