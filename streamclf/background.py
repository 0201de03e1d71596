"""Long computations run beside the engine, on threads that give way to it."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

_Result = TypeVar("_Result")


def in_background(name: str, work: Callable[[], _Result]) -> Future[_Result]:
    """Start the work on a thread of this name, which ends with it."""
    thread = ThreadPoolExecutor(1, thread_name_prefix=name, initializer=_give_way)
    result = thread.submit(work)
    thread.shutdown(wait=False)
    return result


def _give_way() -> None:
    """Keep this thread, when it is handed the GIL, from taking the core of the one that had it.

    It keeps its share of the CPU. With a lower priority it could starve while it holds the GIL.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
