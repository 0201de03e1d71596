"""The cache of machine code, keyed by a digest of a kernel's file and all that it imports.

numba's own key misses an edit to a callee or a constant in another file.
"""

import hashlib
import os
import pickle
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, runtime

UNREAD_BY_KERNELS = ("config", "persist")
"""The packages whose edits cannot change any machine code."""

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from streamclf\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_UNUSABLE_FILE = (OSError, EOFError, pickle.UnpicklingError)


@cache
def imported_files(path: Path) -> list[Path]:
    """List the package's files that `path` imports at its top."""
    found = []
    for module, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        stem = _ROOT.joinpath(*module.split("."))
        if module.startswith(UNREAD_BY_KERNELS):
            continue
        if (stem / "__init__.py").is_file():
            found += [stem / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)]]
        else:
            found.append(stem.with_suffix(".py"))
    return [file for file in found if file.is_file()]


@cache
def _source_digest(path: Path) -> str:
    files = [path]
    for file in files:
        files += [other for other in dict.fromkeys(imported_files(file)) if other not in files]
    switches = f"{numba.__version__} {numba.config.BOUNDSCHECK} {os.environ.get('PLAIN_NUMBA')}"
    digest = hashlib.sha256(switches.encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    def get_source_stamp(self) -> str:
        return _source_digest(Path(self._py_file))

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return cls(function, file) if os.path.exists(file) else None

    def get_cache_path(self) -> str:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        root = numba.config.CACHE_DIR or os.path.join(home, "streamclf")
        return os.path.join(root, self.get_source_stamp())


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class SourceKeyedCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. A directory that is read-only or full costs only time."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all it needs to compile, which takes a third of a second.
        runtime.rtsys.initialize(context)
        with suppress(*_UNUSABLE_FILE):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(*_UNUSABLE_FILE):
            self._save_overload(signature, result)
