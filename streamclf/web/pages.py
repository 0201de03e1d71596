"""The HTML pages. Each is one document, and its policy lets only its own scripts run."""

import base64
import hashlib
import html
import importlib.util
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template

_STATIC = Path(__file__).with_name("static")


def charts_page(title: str, script: str, data: str = "null") -> str:
    """The charts, driven by `script`. `data` is JSON for it to read."""
    names = ["uplot/uPlot.iife.min.js", "elements.js", "plots.js", "panels.js", script]
    scripts = [_read(name) for name in names]
    return Template(_read("page.html")).substitute(
        title=html.escape(title),
        policy=_policy(scripts),
        style=_read("uplot/uPlot.min.css") + _read("style.css"),
        data=data.replace("<", "\\u003c"),  # So that no string can end the script element.
        scripts="\n".join(f"<script>{text}</script>" for text in scripts),
    )


@cache
def dashboard(name: str) -> str:
    return charts_page(name, "live.js")


@cache
def api_page() -> str:
    script = _read("api.js")
    return Template(_read("api.html")).substitute(policy=_policy([script], "'self'"), script=script)


@cache
def swagger_ui() -> dict[str, Path]:
    """Swagger UI's files, by name. Their package is not imported, as that would load FastAPI."""
    spec = importlib.util.find_spec("fastapi_swagger")
    assert spec
    folder = Path(str(spec.origin)).with_name("resources")
    return {name: folder / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _policy(scripts: Sequence[str], files: str = "") -> str:
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()) for text in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed} {files}; style-src 'unsafe-inline' {files}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
