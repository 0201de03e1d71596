"""How this package compiles its hot loops.

Kernels run without the GIL and without numba's reference counting, so they cannot allocate or
return arrays: the caller owns every array.
"""

import hashlib
import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, runtime
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Table = NDArray[Any]
"""An array of `layout` records."""
Struct = Any
"""One such record."""

wide = cast(Callable[[Any], int], np.int64)
"""A plain 64-bit integer. A callee is compiled again for each narrower type and each constant."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_ROOT = Path(__file__).parent
_IMPORT = re.compile(r"^from streamclf\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _Record(np.void):  # type: ignore[misc]
    """What `np.record` does, at a tenth of the cost; `layout` adds the getters."""

    __setattr__ = np.void.__setitem__


def layout(**fields: Any) -> np.dtype[Any]:
    """A struct whose fields are attributes, both in kernels and in Python."""
    for name in fields.keys() - dir(_Record):
        setattr(_Record, name, property(itemgetter(name)))
    return np.dtype((_Record, np.dtype(list(fields.items()), align=True)))


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep the machine code for later runs."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # A function with no source file is compiled in every run.
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def routine(function: _Function) -> _Function:
    """Compile a function that only kernels call, which takes half the time."""
    return cast(_Function, numba.njit(**_CALLEE_OPTIONS)(function))


def inline(function: _Function) -> _Function:
    """A small `routine` that is always inlined into its callers."""
    return cast(_Function, numba.njit(forceinline=True, **_CALLEE_OPTIONS)(function))


class _Bitcode(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A callee is linked into its kernel and optimised there, so it needs no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Bitcode(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_CALLEE_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _CalleeCompiler}


@cache
def _imports(path: Path) -> list[Path]:
    """The package's files that `path` imports, less the settings, which kernels cannot read."""
    found = []
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        stem = _ROOT.joinpath(*module.split("."))
        if module.startswith("config"):
            continue
        if (stem / "__init__.py").is_file():
            found += [stem / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)]]
        else:
            found.append(stem.with_suffix(".py"))
    return [file for file in found if file.is_file()]


@cache
def _stamp(path: Path) -> str:
    """A digest of a file and all it imports; numba alone misses edits to a callee elsewhere."""
    files = [path]
    for file in files:
        files += [other for other in dict.fromkeys(_imports(file)) if other not in files]
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """Files the machine code under the digest of its sources."""

    def get_source_stamp(self) -> str:
        return _stamp(Path(self._py_file))

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return cls(function, file) if os.path.exists(file) else None

    def get_cache_path(self) -> str:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = numba.config.CACHE_DIR or os.path.join(home, "streamclf")
        return os.path.join(root, self.get_source_stamp())


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A directory that is read-only or full costs only time."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all it needs to compile, which takes a third of a second.
        runtime.rtsys.initialize(context)
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self._save_overload(signature, result)
