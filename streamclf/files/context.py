"""The reader of every format gets the same context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamclf.config.files import FilesConfig
from streamclf.files.column_names import FieldMatcher


@dataclass(frozen=True)
class ReadContext:
    """The context is what a reader needs besides the bytes of its file."""

    file: str
    """Messages call the file this."""
    settings: FilesConfig
    matcher: FieldMatcher
    on_warning: Callable[[str], None]
    unwraps: bool = False
    """JSON records may be in Kafka Connect's envelope, which is to be taken off."""

    def warn(self, remark: str) -> None:
        """Report something in the file that stops nothing but may be wrong."""
        self.on_warning(f"{self.file} {remark}")

    def field_names(self, header: Sequence[str]) -> list[str]:
        """Give each column's field, or "" if it has no name, and warn of fields that are absent."""
        names = self.matcher.match(self.file, header, bool(self.settings.header_line))
        for remark in self.matcher.absence_warnings(names):
            self.warn(remark)
        return names
