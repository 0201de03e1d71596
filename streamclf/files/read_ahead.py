"""An iterator can run on one core while its consumer works on another."""

import queue
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")
_Prepared = TypeVar("_Prepared")
_DEPTH = 2


class _Job(Generic[_Prepared]):
    """Work that is done once, after the job before it, by the first thread to ask."""

    def __init__(self, work: Callable[[], _Prepared], before: "_Job[Any] | None") -> None:
        self._undone: tuple[Callable[[], _Prepared], _Job[Any] | None] | None = work, before
        self._lock = threading.Lock()

    def result(self) -> _Prepared:
        with self._lock:
            if self._undone:
                (work, before), self._undone = self._undone, None
                try:
                    if before:
                        before.result()
                    self._outcome: _Prepared | BaseException = work()
                except BaseException as error:
                    self._outcome = error
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


def read_ahead(
    items: Iterator[_Item], prepare: Callable[[_Item], _Prepared]
) -> Iterator[_Prepared]:
    """Yield what `prepare` makes of the items, which a thread reads ahead of time.

    They are prepared in order, by that thread if it has time to spare and else by the consumer, so
    that both cores stay busy. Exceptions are raised here, each in its turn.
    """
    ready: queue.Queue[_Job[_Prepared] | BaseException | None] = queue.Queue(_DEPTH)
    stopped = threading.Event()

    def read() -> None:
        job = None
        try:
            for item in items:
                job = _Job(partial(prepare, item), job)
                has_time = not ready.empty()
                ready.put(job)
                if stopped.is_set():
                    return
                # A `put` that waits ends just as the consumer needs the GIL for its next item.
                # Preparing leaves that free, as reading would not.
                if has_time:
                    job.result()
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    # A daemon, since it may be waiting for a pipe when the program ends.
    reader = threading.Thread(target=read, name="reader", daemon=True)
    reader.start()
    try:
        while (job := ready.get()) is not None:
            if isinstance(job, BaseException):
                raise job
            yield job.result()
    finally:
        stopped.set()
        while not ready.empty():
            ready.get()
        reader.join(timeout=1)
