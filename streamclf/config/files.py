"""How to read a table that does not speak for itself."""

from streamclf.config.section import Section


class FilesConfig(Section):
    separator: str | None = None
