"""The cache of machine code, keyed by a digest of a kernel's file and all that it imports.

numba's own key misses an edit to a callee or a constant in another file.
"""

import hashlib
import os
import pickle
import re
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core import caching, runtime

UNREAD_BY_KERNELS = ("config", "persist")
"""The packages whose edits cannot change any machine code."""

# Every start walks all the imports, so paths are strings: `pathlib` takes several times as long.
_ROOT = os.path.dirname(os.path.dirname(__file__))
_COMPILER = [os.path.join(_ROOT, "jit", name) for name in ("fast_compile.py", "pipeline.py")]
_IMPORT = re.compile(r"\nfrom streamclf\.?([\w.]*) import (\([^)]*\)|.*)")
_UNUSABLE_FILE = (OSError, EOFError, pickle.UnpicklingError)


@cache
def _source(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


@cache
def _files_of(module: str, names: str) -> list[str]:
    """List the files that `from streamclf.module import names` may read."""
    stem = os.path.join(_ROOT, *module.split("."))
    inside = (os.path.join(stem, f"{name}.py") for name in ["__init__", *re.findall(r"\w+", names)])
    return list(filter(os.path.isfile, inside if os.path.isdir(stem) else [f"{stem}.py"]))


@cache
def imported_files(path: str) -> list[str]:
    """List the package's files that `path` imports at its top."""
    imports = _IMPORT.findall("\n" + _source(path).decode())
    read = (found for found in imports if not found[0].startswith(UNREAD_BY_KERNELS))
    return [file for module, names in read for file in _files_of(module, names)]


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(_source(path)).digest()


@cache
def _source_digest(path: str) -> str:
    files = [path, *_COMPILER]
    for file in files:
        files += [other for other in dict.fromkeys(imported_files(file)) if other not in files]
    switches = f"{numba.__version__} {numba.config.BOUNDSCHECK} {os.environ.get('PLAIN_NUMBA')}"
    return hashlib.sha256(b"".join([switches.encode(), *map(_file_digest, files)])).hexdigest()[:24]


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    def get_source_stamp(self) -> str:
        return _source_digest(self._py_file)

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return cls(function, file) if os.path.exists(file) else None

    def get_cache_path(self) -> str:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = numba.config.CACHE_DIR or os.path.join(home, "streamclf")
        return os.path.join(root, self.get_source_stamp())


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)

    def reduce(self, result: Any) -> Any:
        """Leave out the callees' environments: they are unused, and slow to import."""
        *payload, _environments = super().reduce(result)
        return *payload, ()

    def rebuild(self, context: Any, payload: Any) -> Any:
        """numba's runtime is compiled as it starts, so it starts only for code that calls it."""
        (_, _, (machine_code, _)), *_ = payload
        if b"NRT_" in machine_code:
            runtime.rtsys.initialize(context)
        return super().rebuild(context, payload)


class SourceKeyedCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. A directory that is read-only or full costs only time."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all it needs to compile, which takes a third of a second.
        with suppress(*_UNUSABLE_FILE):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(*_UNUSABLE_FILE):
            self._save_overload(signature, result)
