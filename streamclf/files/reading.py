"""What the reader of each format is given, and what it offers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from streamclf.config.files import FilesConfig
from streamclf.files.chunk import Chunk
from streamclf.files.names import Names


@dataclass(frozen=True)
class Reading:
    file: str
    settings: FilesConfig
    names: Names
    tell: Callable[[str], None]

    def note(self, remark: str) -> None:
        """Tell the user of something in the file that stops nothing but may be wrong."""
        self.tell(f"{self.file} {remark}")

    def adopt(self, header: Sequence[str]) -> list[str]:
        """Each column's field; "" for one with no name."""
        names = self.names.adopt(self.file, header, bool(self.settings.header_line))
        for remark in self.names.lacking(names):
            self.note(remark)
        return names


class Reader(Protocol):
    unit: str
    """What a chunk's `lines` count: "line" or "row"."""
    columns: list[str] | None
    """None if each record has its own."""

    def chunks(self) -> Iterator[Chunk]: ...
