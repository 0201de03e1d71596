"""Long computations run beside the engine, on threads that give way to it."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class BackgroundExecutor(Executor):
    """Unlike Python's own executor, this works once the main thread has ended.

    A program's other threads may go on learning for days, and then save in an `atexit` handler.
    Where no thread may start, as there, the work is done as it is submitted.
    """

    def __init__(self, name: str, threads: int = 1) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        with suppress(RuntimeError):
            for thread in (Thread(target=self._work, name=name) for _ in range(threads)):
                thread.start()
                self._threads.append(thread)

    def submit(self, work: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        result: Future[_Result] = Future()
        job = partial(_settle, result, partial(work, *args, **kwargs))
        if self._threads:
            self._jobs.put(job)
        else:
            job()
        return result

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads if wait else ():
            thread.join()

    def _work(self) -> None:
        _give_way()
        for job in iter(self._jobs.get, None):
            job()


def in_background(name: str, work: Callable[[], _Result]) -> Future[_Result]:
    """Start the work on a thread of this name, which ends with it."""
    thread = BackgroundExecutor(name)
    try:
        return thread.submit(work)
    finally:
        thread.shutdown(wait=False)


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
