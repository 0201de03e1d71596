"""Runs a service until a signal stops it."""

import asyncio
import signal

import uvloop

from streamclf.service import Service


def serve(service: Service) -> None:
    uvloop.run(_serve(service))


async def _serve(service: Service) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await service.run(stop)
