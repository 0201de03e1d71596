"""These settings say how to read a table that does not speak for itself."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from streamclf.config.section import Section, StringList

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class FilesConfig(Section):
    """These are the `files.*` settings. What is None is inferred from each file."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    header_line: PositiveInt | None = None
    columns: StringList = ()
    pad_rows: bool = False
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    sheet: str | None = None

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
