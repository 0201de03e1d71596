"""Workers on threads of the test's own process, which start far sooner than processes do."""

import asyncio
import threading
from concurrent.futures import Future

import numpy as np
import pytest

from scripts.rig import until
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.kafka.worker import KafkaService
from tests.support import configured, feed

PASSWORD = "correct-horse-battery"


def configure(rig, settings=None):
    merged = rig.settings | (settings or {})
    return configured({key: value for key, value in merged.items() if value is not None})


def events(start, stop, labelled=True):
    found = []
    for n in range(start, stop):
        x, y = np.random.default_rng(n).normal(n % 2, 1, 2).round(3).tolist()
        found.append({"id": f"e{n}", "x": x, "y": y} | ({"label": "ab"[n % 2]} if labelled else {}))
    return found


def feedback(start, stop):
    return [{"id": f"e{n}", "label": "ab"[n % 2]} for n in range(start, stop)]


def offline(rig, records, settings=None):
    """Give the predictions of an engine that never heard of Kafka."""
    return feed(Engine(configure(rig, settings)), records)


def _results(rig, kind):
    return rig.read(rig.results, kind) if rig.exists(rig.results) else []


def predictions(rig, count):
    """Give all the predictions, once there are at least `count`."""
    return until(lambda: len(found := _results(rig, "prediction")) >= count and found)


def metrics(rig, **wanted):
    """Give the latest metrics record, once it has those values."""

    def matching():
        found = _results(rig, "metrics")
        return found and wanted.items() <= found[-1].items() and found[-1]

    return until(matching)


class Worker:
    def __init__(self, config, seed):
        self.service = KafkaService(config, seed)
        self.ended = Future()
        self._stop = asyncio.Event()
        self._loop = None
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        try:
            with asyncio.Runner() as runner:
                self._loop = runner.get_loop()
                runner.run(self.service.run(self._stop))
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    def becomes(self, status):
        until(lambda: self.service.status == status or self.ended.done(), pause=0.01)
        if self.ended.done():
            self.ended.result()
        return self

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def fails(self, pattern):
        with pytest.raises(UserError, match=pattern) as caught:
            self.ended.result(60)
        return str(caught.value)

    def halt(self):
        if not self.ended.done():
            until(lambda: self._loop).call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def stop(self):
        self.halt()
        self.ended.result()


class Workers:
    def __init__(self, rig):
        self._rig = rig
        self._started = []

    def start(self, settings=None, seed=None):
        self._started.append(Worker(configure(self._rig, settings), seed))
        return self._started[-1]

    def active(self, settings=None, seed=None):
        return self.start(settings, seed).becomes("active")

    def run(self, records, settings=None):
        """Produce events, see them through a worker, and stop it."""
        rig = self._rig
        if not rig.exists(rig.events):
            rig.create(rig.events)
        rig.produce(rig.events, records)
        worker = self.active(settings)
        until(lambda: records[-1]["id"] in {p["id"] for p in predictions(rig, 1)})
        worker.stop()

    def close(self):
        for worker in self._started:
            worker.halt()
