"""The schema of saved state: a tree of components, each with its own version.

A component saves what it has *learned*, by name, in a form that does not depend on how it works:
no scratch space, hash index, padding or SIMD block, and nothing by position that has a name.
When it is restored, it takes the right values or refuses with the true reason.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamclf.errors import UserError
from streamclf.jit.arrays import copied

Shape = tuple[int | None, ...]
"""An array's shape, with None for a length that may be anything."""


class IncompatibleStateError(UserError):
    """The saved state is sound, but this code has no right values to give it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"this release cannot open the saved model: {cause}; "
            "use the release that saved it, or a later one"
        )


@dataclass
class State:
    """What one component saves.

    A missing name raises KeyError and a wrong shape ValueError, which the engine reports as damage.
    """

    version: int = 1
    """It rises when the meaning of something saved changes. The component converts older ones."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The sizes and names that the component was built with, as JSON values."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What it has learned that is small, as JSON values."""
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    parts: dict[str, "State"] = field(default_factory=dict)
    """The states of the components that it holds."""

    def require(self, component: str, version: int, **parameters: Any) -> None:
        """Refuse a later version, and any other value of a parameter that cannot be converted."""
        if self.version > version:
            raise IncompatibleStateError(
                f"its {component} has version {self.version}, and this release knows {version}"
            )
        for name, value in parameters.items():
            if self.parameters[name] != value:
                raise IncompatibleStateError(
                    f"its {component} was built with {name} = {self.parameters[name]}, "
                    f"and this release has {value}"
                )

    def array(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Shape = (None,),
        defaults: Mapping[str, Any] | None = None,
    ) -> NDArray[Any]:
        """Give a saved array as `dtype`, by `converted`. Kernels trust the shape that it checks."""
        saved = self.arrays[name]
        lengths = zip(shape, saved.shape, strict=False)
        if saved.ndim != len(shape) or any(want not in (None, has) for want, has in lengths):
            raise ValueError(f"{name} has the shape {saved.shape}, not {shape}")
        return converted(saved, np.dtype(dtype), name, defaults)

    def load_into(self, name: str, target: NDArray[Any]) -> None:
        """Overwrite `target` with the saved array, which must have its shape."""
        target[...] = self.array(name, target.dtype, target.shape)

    def copy(self) -> "State":
        """Give a state that shares no array with this one."""
        arrays = {name: copied(array) for name, array in self.arrays.items()}
        parts = {name: part.copy() for name, part in self.parts.items()}
        return State(self.version, self.parameters, self.facts, arrays, parts)

    def walk(self) -> Iterator["State"]:
        """Give this state and all those inside it."""
        yield self
        for part in self.parts.values():
            yield from part.walk()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for state in self.walk() for array in state.arrays.values())


def converted(
    saved: NDArray[Any], dtype: np.dtype[Any], name: str, defaults: Mapping[str, Any] | None = None
) -> NDArray[Any]:
    """Give the same values as `dtype`; without a copy, if the types are the same.

    Structs convert field by field, by name. A new field takes its value from `defaults`, or else
    is zero. A field that is gone is dropped.
    """
    if saved.dtype == dtype:
        return saved.view(dtype)
    if (dtype.names is None) != (saved.dtype.names is None):
        raise ValueError(f"{name} has the type {saved.dtype}")
    if dtype.names is None:
        return _cast(saved, dtype, name)
    defaults, old, new = defaults or {}, set(saved.dtype.names or ()), set(dtype.names)
    if (gone := old - new) and (unexplained := new - old - set(defaults)):
        raise IncompatibleStateError(
            f"{name} was saved with the field {min(gone)!r} and without {min(unexplained)!r}"
        )
    structs = np.zeros(saved.shape, dtype)
    for key in dtype.names:
        if key not in old:
            structs[key] = defaults.get(key, 0)
        elif saved.dtype[key].shape != dtype[key].shape:
            raise IncompatibleStateError(
                f"{name}.{key} was saved with the shape {saved.dtype[key].shape}, "
                f"and this release has {dtype[key].shape}"
            )
        else:
            structs[key] = converted(saved[key], dtype[key].base, f"{name}.{key}")
    return structs


def _cast(saved: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """Floats may lose precision on the way to a shorter float; nothing else may change."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = saved.astype(dtype)
    if saved.dtype.kind == dtype.kind == "f":
        intact = np.array_equal(np.isfinite(cast), np.isfinite(saved))
    else:
        intact = np.array_equal(cast, saved)
    if not intact:
        raise IncompatibleStateError(f"{name} has values that do not fit this release's {dtype}")
    return cast


def by_name(
    saved: NDArray[Any], saved_names: Sequence[str], names: Sequence[str], new: Any = 0
) -> NDArray[Any]:
    """Reorder the last axis from `saved_names` to `names`. A name that is new gets `new`."""
    if saved.shape[-1] != len(saved_names):
        raise ValueError(f"{saved.shape[-1]} values were saved for {len(saved_names)} names")
    if list(saved_names) == list(names):
        return saved
    reordered = np.full((*saved.shape[:-1], len(names)), new, saved.dtype)
    for place, name in enumerate(names):
        if name in saved_names:
            reordered[..., place] = saved[..., saved_names.index(name)]
    return reordered
