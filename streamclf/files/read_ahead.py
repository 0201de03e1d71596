"""An iterator can run on one core while its consumer works on another."""

import queue
import threading
from collections.abc import Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def read_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Yield the items, which a thread makes ahead of time. Its exceptions are raised here."""
    ready: queue.Queue[_Item | BaseException | None] = queue.Queue(1)
    stopped = threading.Event()

    def read() -> None:
        try:
            for item in items:
                ready.put(item)
                if stopped.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    # A daemon, since it may be waiting for a pipe when the program ends.
    reader = threading.Thread(target=read, name="reader", daemon=True)
    reader.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        stopped.set()
        while not ready.empty():
            ready.get()
        reader.join(timeout=1)
