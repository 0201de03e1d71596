"""Headings and tables are printed so that whatever a label holds, it stays plain text."""

from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from streamclf.errors import printable


class TablePrinter:
    """The printer writes lines and tables with Rich, whose markup is switched off."""

    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, markup=False, emoji=False, highlight=False)

    def escape(self, text: str) -> str:
        """Escape control characters, and any that the output's encoding lacks."""
        encoding = self._console.encoding
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)

    def line(self, text: str = "", style: str | None = None) -> None:
        """Print one line, escaped."""
        self._console.print(self.escape(text), style=style, soft_wrap=True)

    def show(self, table: Table) -> None:
        """Print a table under a blank line. Its cells must be escaped already."""
        self._console.print()
        self._console.print(table)

    def table(self, *headings: str) -> Table:
        """Start a table whose first column is set left, and the others right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, heading in enumerate(headings):
            table.add_column(
                self.escape(heading), justify="right" if at else "left", overflow="fold"
            )
        return table
