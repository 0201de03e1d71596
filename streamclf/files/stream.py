"""This is the name by which `tune` knows `FileStream`."""

from typing import Any

from streamclf.files.file_stream import FileStream


def Stream(*args: Any, note: Any, **options: Any) -> FileStream:  # noqa: N802
    return FileStream(*args, warn=note, **options)
