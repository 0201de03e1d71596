"""Some libraries allocate whatever a file asks for, so they run in a process with capped memory.

Nothing in such a file says beforehand how much that will be, and a small one can ask for the most.
This module is also that process's program. What runs there should import little, to start quickly.
"""

import os
import pickle
import resource
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

_FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}


class CappedProcess:
    """It calls functions in a child process, which has `file` under the same descriptor."""

    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        search_path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(most_bytes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[file.fileno()],
            env=os.environ | _FRUGAL | search_path,
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Raise MemoryError if the function reaches the cap, and ValueError if it fails."""
        assert self._child.stdin
        assert self._child.stdout
        try:
            _send(self._child.stdin, (function, arguments))
            result, failure = pickle.load(self._child.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):  # Rust aborts without a word.
            raise MemoryError from None
        if failure:
            raise failure
        return result

    def close(self) -> None:
        with suppress(BrokenPipeError), self._child:
            self._child.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(most_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (min(most_bytes, hard % (1 << 63)), hard))
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)  # This ends it when the parent is gone.
        try:
            _send(sys.stdout.buffer, (function(*arguments), None))
        except MemoryError:
            return
        except BaseException as error:  # A panic in Rust is no `Exception`.
            _send(sys.stdout.buffer, (None, ValueError(str(error))))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
