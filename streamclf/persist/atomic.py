"""Replacing a file in one step, so that a reader sees the old content or the new."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def draft_path(path: Path) -> Path:
    """Give a new, hidden name beside `path`."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


@contextmanager
def replacing(path: Path, mode: int = 0o666, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` if the block ends well.

    A file that exists keeps its permissions, and a new one gets `mode` less the umask. A `durable`
    replacement survives a power cut.
    """
    path = path.resolve()
    draft = draft_path(path)
    try:
        handle = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:  # The user has never heard of the draft.
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(handle, "w+b") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            if durable:
                file.flush()
                os.fsync(handle)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync_directory(path.parent)


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Keep out every other process that reads this file in order to replace it."""
    with open(path.with_name(f".{path.name}.lock"), "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def sync_directory(path: Path) -> None:
    """Make the creation or renaming of a file in `path` survive a power cut."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
