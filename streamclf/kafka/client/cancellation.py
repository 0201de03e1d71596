"""Ending asyncio tasks tidily."""

import asyncio
from collections.abc import Coroutine
from typing import Any

_GRACE_SECONDS = 0.5
"""How long `gracefully` delays a cancellation."""


async def first_of(*futures: "asyncio.Future[Any]") -> None:
    """Wait for one to end, cancel the others and let them clean up, then raise what it raised."""
    try:
        done, _ = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for future in futures:
            future.cancel()
        await asyncio.gather(*futures, return_exceptions=True)
    for future in done:
        future.result()


async def gracefully(work: Coroutine[Any, Any, None]) -> None:
    """Give `work` a moment to finish if cancelled: a client leaks a socket that is cut short."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=_GRACE_SECONDS)
        abandon(task)
        raise


def abandon(task: "asyncio.Task[Any] | None") -> None:
    """Cancel a task whose outcome no longer matters."""
    if task:
        task.cancel()
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
