"""Long computations run beside the engine, on threads that give way to it."""

import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from threading import Lock, Thread
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class BackgroundExecutor(Executor):
    """Unlike Python's own executor, this works once the main thread has ended.

    A program's other threads may go on learning for days, and then save in an `atexit` handler.
    Where no thread may start, as there, the work is done as it is submitted.
    """

    def __init__(self, name: str, threads: int = 1) -> None:
        self._name, self._spare_threads, self._lock = name, threads, Lock()
        self._jobs: deque[Callable[[], None]] = deque()
        self._threads: list[Thread] = []

    def submit(self, work: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        result: Future[_Result] = Future()
        with self._lock:
            self._jobs.append(partial(_settle, result, partial(work, *args, **kwargs)))
            if not self._spare_threads:
                return result
            self._spare_threads -= 1
        try:
            (thread := Thread(target=self._work, name=self._name)).start()
        except RuntimeError:
            self._work(beside=False)
        else:
            self._threads.append(thread)
        return result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for thread in self._threads if wait else ():
            thread.join()

    def _work(self, beside: bool = True) -> None:
        """A thread never waits for a job, so none can keep an interrupted program from ending."""
        if beside:
            _give_way()
        for job in iter(self._next_job, None):
            job()

    def _next_job(self) -> Callable[[], None] | None:
        with self._lock:
            self._spare_threads += not self._jobs
            return self._jobs.popleft() if self._jobs else None


def in_background(name: str, work: Callable[[], _Result]) -> Future[_Result]:
    """Start the work on a thread of this name, which ends with it."""
    return BackgroundExecutor(name).submit(work)


def _settle(result: Future[_Result], work: Callable[[], _Result]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)


def _give_way() -> None:
    """Keep this thread, when it is handed the GIL, from taking the core of the one that had it.

    It keeps its share of the CPU. With a lower priority it could starve while it holds the GIL.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
