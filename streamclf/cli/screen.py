"""Headings and tables for people. Whatever the text holds, it stays text."""

from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from streamclf.errors import printable


class Screen:
    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, markup=False, emoji=False, highlight=False)

    def safe(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    def line(self, text: str = "", style: str | None = None) -> None:
        self._console.print(self.safe(text), style=style, soft_wrap=True)

    def show(self, table: Table) -> None:
        self._console.print()
        self._console.print(table)

    def table(self, *headings: str) -> Table:
        """The first column is set left, and the others right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, heading in enumerate(headings):
            table.add_column(self.safe(heading), justify="right" if at else "left", overflow="fold")
        return table
