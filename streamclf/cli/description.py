"""This module prints a model's description for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

from streamclf.cli.printer import TablePrinter

_Node = Mapping[str, Any]
_MOST_CLASSES = 6  # side by side
_MOST_ROWS = 60
_MOST_CATEGORIES = 8


def print_description(model: _Node, title: str, file: TextIO) -> None:
    """Print what `Engine.describe` gives, as tables."""
    printer = TablePrinter(file)

    def show(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        table = printer.table(*headings)
        for row in rows[:_MOST_ROWS]:
            table.add_row(*map(printer.escape, row))
        if len(rows) > _MOST_ROWS:
            table.add_row(f"and {len(rows) - _MOST_ROWS:,} more rows, in --json", style="dim")
        if rows:
            printer.show(table)

    printer.line(f"{title}: model {model['model']}, {model['examples']:,} examples", "bold")
    ranked = sorted(model["classes"].items(), key=lambda item: -item[1]["examples"])
    show(
        ["class", "examples", "prior"],
        [[name, f"{row['examples']:,}", f"{row['prior']:.4f}"] for name, row in ranked],
    )
    fields, members = model["fields"], model.get("members", {})
    show(["field", "kind", "weight"], [_kind(name, field) for name, field in fields.items()])
    classes = [name for name, _ in ranked[:_MOST_CLASSES]]
    show(["mean (s.d.)", *classes], list(_moments(fields, classes)))
    show(["P(category | class)", *classes], list(_categories(fields, classes)))
    show(["member", "accuracy", "weight"], [_member(name, row) for name, row in members.items()])


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}" if 1e-3 < abs(value) < 1e7 else f"{value:.4g}"


def _kind(name: str, field: _Node) -> list[str]:
    return [
        name,
        field["kind"],
        "set aside" if "ignored" in field else _number(field.get("weight")),
    ]


def _member(name: str, member: _Node) -> list[str]:
    accuracy = "-" if member["accuracy"] is None else f"{member['accuracy']:.2%}"
    return [name, accuracy, _number(member["weight"])]


def _per_class(field: _Node, classes: Sequence[str]) -> list[_Node]:
    return [field.get("classes", {}).get(name, {}) for name in classes]


def _moments(fields: _Node, classes: Sequence[str]) -> Iterator[list[str]]:
    """Yield a row for each numeric field, with its mean and deviation in each class."""
    for name, field in fields.items():
        parts = _per_class(field, classes)
        if any("mean" in part for part in parts):
            yield [name, *(f"{_number(p.get('mean'))} ({_number(p.get('std'))})" for p in parts)]


def _categories(fields: _Node, classes: Sequence[str]) -> Iterator[list[str]]:
    """Yield a row for each of a field's categories that are likeliest in some class."""
    for name, field in fields.items():
        tables = [part.get("probabilities", {}) for part in _per_class(field, classes)]
        peaks = {key: max(table.get(key, 0) for table in tables) for key in set().union(*tables)}
        for key in sorted(peaks, key=lambda key: (-peaks[key], key))[:_MOST_CATEGORIES]:
            yield [f"{name} = {key}", *(_number(table.get(key)) for table in tables)]
