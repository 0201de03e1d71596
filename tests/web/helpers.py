"""Events to send, and services to send them to."""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from streamclf.runtime.service import Service
from streamclf.web.app import App
from streamclf.web.client import Client
from tests.support import configured


def events(count, start=0, labels=("ham", "spam")):
    """Make labelled events that are easy to tell apart. Each depends on its number alone."""
    made = []
    for number in range(start, start + count):
        rng = random.Random(number)
        kind = rng.randrange(len(labels))
        x, y = round(rng.gauss(3 * kind, 1), 3), round(rng.random(), 3)
        made.append({"id": f"e{number}", "x": x, "y": y, "label": labels[kind]})
    return made


def client_of(service, host="localhost:8000"):
    transport = httpx.ASGITransport(App(service))
    return httpx.AsyncClient(transport=transport, base_url=f"http://{host}")


@asynccontextmanager
async def running(service):
    """Run the service in this process, give a client of it, and stop it cleanly."""
    stop = asyncio.Event()
    task = asyncio.create_task(service.run(stop))
    try:
        while service.status != "active" and not task.done():
            await asyncio.sleep(0.005)
        if task.done():
            task.result()
        async with client_of(service) as client:
            yield client
    finally:
        stop.set()
        await task


class Echo(Service):
    """This service answers each record with itself once `gate` is open, and keeps the batches."""

    def __init__(self, settings=None):
        super().__init__(configured(settings))
        self.status = "active"
        self.batches = []
        self.gate = asyncio.Event()
        self.gate.set()

    async def run(self, stop):
        await stop.wait()

    async def submit(self, payloads, feedback):
        self.batches.append(list(payloads))
        await self.gate.wait()
        return list(payloads)


class Process:
    """This runs `streamclf serve` on a free port, with its state in `folder`."""

    def __init__(self, folder: Path, *arguments):
        self._log = folder / f"serve-{time.monotonic_ns()}.log"
        command = [sys.executable, "-m", "streamclf", "serve", "--set", "http.port=0", *arguments]
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(command, cwd=folder, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        while "\n" not in self.log and self.popen.poll() is None:
            time.sleep(0.02)
        assert self.log.startswith("{"), self.log
        self.url = json.loads(self.log.splitlines()[0])["url"]
        with Client(self.url) as client:
            client.request("/readyz")
        return self

    def post(self, path, records, **options):
        return httpx.post(self.url + path, json=records, timeout=120, trust_env=False, **options)

    def stats(self):
        with Client(self.url) as client:
            return client.request("/stats")

    def kill(self):
        self.popen.kill()
        self.popen.wait()
