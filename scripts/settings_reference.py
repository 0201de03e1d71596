#!/usr/bin/env python3
"""Write the table of settings in docs/configuration.md, from the models in streamclf/config."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from streamclf.config import Config

PAGE = Path(__file__).resolve().parents[1] / "docs" / "configuration.md"
MARK = "<!-- The rest is written by scripts/settings_reference.py. -->\n"


def _docstrings(section: type[BaseModel]) -> dict[str, str]:
    """Read the string under each field. Pydantic could, but at every start of the program."""
    [definition] = ast.parse(inspect.getsource(section)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if value in (None, (), {}):
        return ""
    if get_origin(field.annotation) is Literal:
        others = [choice for choice in get_args(field.annotation) if choice != value]
        return f"`{value}` ({', '.join(others)})"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _rows(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    meanings = _docstrings(section)
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _rows(type(field.default), f"{prefix}{name}.")
        else:
            yield f"| `{prefix}{name}` | {_default(field)} | {meanings[name]} |\n"


def page() -> str:
    written, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    head = "| Key | Default (other choices) | Meaning |\n|---|---|---|\n"
    return f"{written}{MARK}\n{head}{''.join(_rows(Config))}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
