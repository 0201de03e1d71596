"""An output file replaces nothing until it is complete, and never replaces an input."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streamclf.errors import UserError
from streamclf.persist.atomic import draft_path, replacing

STANDARD_STREAM = Path("-")


def check_outputs(
    outputs: Mapping[str, Path | None], inputs: Iterable[Path | None], model: Path | None = None
) -> None:
    """Refuse, by its option's name, an output that cannot be written or would destroy a file."""
    if model and _is_device(model):
        raise UserError(f"--save {model} is not a file; a model needs one")
    read = [path for path in inputs if path]
    written: dict[Path, str] = {}
    for option, path in {**outputs, "--save": model}.items():
        if path is None:
            continue
        if other := written.get(path.resolve()):
            raise UserError(f"{other} and {option} both name {path}; give each its own file")
        written[path.resolve()] = option
        if _is_device(path):
            continue
        if any(_overwrites(path, source) for source in read):
            raise UserError(f"{option} {path} would overwrite an input; choose another name")
        if fault := _why_unwritable(path):
            raise UserError(f"{option} {path} cannot be written ({fault}); choose another place")


@contextmanager
def open_output(path: Path, live: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` if the block ends well.

    A `live` output with no earlier file to protect is written in place, to be read as it grows.
    """
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        return
    if _is_device(path) or (live and not path.exists()):
        with path.open("ab") as file:
            yield file
        return
    with replacing(path) as file:
        yield file


def _is_device(path: Path) -> bool:
    """Say whether it is something to write through, rather than a file to replace."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/"))
    return path == STANDARD_STREAM or descriptor or path.is_char_device() or path.is_fifo()


def _overwrites(output: Path, source: Path) -> bool:
    try:
        if source.is_dir():
            return output.exists() and output.resolve().is_relative_to(source.resolve())
        status = os.fstat(0) if source == STANDARD_STREAM else source.stat()
        return os.path.samestat(output.stat(), status)
    except OSError:
        return False


def _why_unwritable(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    draft = draft_path(path.resolve())
    try:
        draft.touch(exist_ok=False)
    except FileNotFoundError:
        return f"there is no folder {path.parent}"
    except OSError as error:
        return error.strerror
    draft.unlink()
    return None
