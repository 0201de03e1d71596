"""These settings say how to read a table that does not speak for itself."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from streamclf.config.section import Section, StringList

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class FilesConfig(Section):
    """These are the `files.*` settings. What is None is inferred from each file."""

    encoding: str | None = None
    """Any Python codec, such as `cp1250`; by default it is detected."""
    separator: str | None = None
    """One character, `tab` or `space`; by default the header shows it."""
    quotes: bool = True
    """With `false`, a quote is a character like any other."""
    header_line: PositiveInt | None = None
    """The header's line, from 1; by default it is found by its names."""
    columns: StringList = ()
    """Names for a file with no header; with `header_line`, in place of it."""
    pad_rows: bool = False
    """Read a short row as if its last values were empty."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark; by default the first rows show it."""
    day_first: bool | None = None
    """Whether `01/02/2024` is 1 February; by default the first rows show it."""
    sheet: str | None = None
    """The name of a workbook's sheet."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode("utf-8" if encoding is None else encoding)
        except (LookupError, ValueError):
            raise ValueError("should be an encoding, such as utf-8, cp1252 or utf-16") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _SEPARATORS.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise ValueError('should be one ASCII character, "tab" or "space"')
        return separator
