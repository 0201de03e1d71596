"""A snapshot: an engine's settings and state, as a model file or as part of a service's state."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from streamclf.errors import UserError
from streamclf.persist import container
from streamclf.persist.atomic import replacing
from streamclf.persist.state import State
from streamclf.persist.versions import FORMAT, REVISION

SHUFFLED = "shuffled"
"""In a model file's extras: its scores are not those of a stream, so no stream continues them."""


@dataclass
class Snapshot:
    settings: dict[str, Any]
    """The configuration that the engine ran with, less anything about where it ran."""
    state: State
    extra: dict[str, Any] = field(default_factory=dict)
    """Whatever the caller keeps beside the engine, such as input offsets."""
    revision: int = REVISION
    """The revision of the engine that wrote it."""

    def encode(self) -> bytes:
        return container.pack(FORMAT, *self._contents())

    def save(self, path: Path | str, mapper: container.Mapper = map) -> None:
        """Replace `path` in one step, durably. A new file is for its owner's eyes only."""
        with replacing(Path(path), 0o600, durable=True) as file:
            container.write(file, FORMAT, *self._contents(), mapper)

    def _contents(self) -> container.Contents:
        arrays: dict[str, NDArray[Any]] = {}
        outline = _outline(self.state, "", arrays)
        return container.Contents([self.settings, outline, self.extra, self.revision], arrays)

    @classmethod
    def decode(cls, data: bytes, name: str = "the snapshot") -> Self:
        """Read a snapshot of this format or an earlier one."""
        format_ = container.format_of(data)
        if not format_:
            raise UserError(f"{name} is not a streamclf model; make one with `train` or `--save`")
        if format_ > FORMAT:
            raise UserError(f"{name} has format {format_}, which needs a newer streamclf")
        try:
            header, arrays = container.unpack(data)
            if format_ == 1:
                from streamclf.persist.format1.snapshot import migrate_snapshot

                return cls(*migrate_snapshot(header, arrays), revision=1)
            settings, outline, extra, revision = header
            return cls(dict(settings), _filled(outline, "", arrays), dict(extra), int(revision))
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{name} is damaged ({error}); restore it from a copy") from None

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with open(path, "rb") as file:
            start = file.read(container.PREAMBLE.size)  # A table given by mistake may be huge.
            rest = file.read() if container.format_of(start) else b""
        return cls.decode(start + rest, str(path))


def _outline(state: State, path: str, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Give the tree as JSON values, and put its arrays into `arrays` under their paths."""
    arrays |= {path + name: array for name, array in state.arrays.items()}
    parts = {name: _outline(part, f"{path}{name}/", arrays) for name, part in state.parts.items()}
    own = {"version": state.version, "parameters": state.parameters, "facts": state.facts}
    return own | {"arrays": list(state.arrays), "parts": parts}


def _filled(outline: dict[str, Any], path: str, arrays: dict[str, NDArray[Any]]) -> State:
    """Reverse `_outline`."""
    return State(
        int(outline["version"]),
        dict(outline["parameters"]),
        dict(outline["facts"]),
        {name: arrays[path + name] for name in outline["arrays"]},
        {name: _filled(part, f"{path}{name}/", arrays) for name, part in outline["parts"].items()},
    )
