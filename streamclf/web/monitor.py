"""Samples a service once a second, so that the dashboard and scrapes never wait for the engine."""

import asyncio
import logging
import re
import time
from collections import deque
from typing import Any, NamedTuple

from streamclf.metrics.learning_curve import Point
from streamclf.runtime.service import Service, UnavailableError
from streamclf.web.intake import Intake

SAMPLES = 300
_FIELDS = 30  # Offered in the box to try an event.
_log = logging.getLogger(__name__)


class Sample(NamedTuple):
    time: float
    events_per_second: float | None
    lag: int


class Monitor:
    def __init__(self, service: Service, intake: Intake) -> None:
        self._service, self._intake = service, intake
        self.metrics: dict[str, Any] | None = None
        """The latest metrics record, if this worker has one."""
        self._fields: list[str] = []
        self._points: list[Point] = []
        self._warned: set[str] = set()
        self.samples: deque[Sample] = deque(maxlen=SAMPLES)

    @property
    def lag(self) -> int:
        """Records that wait, on a topic or in requests."""
        return self._service.lag + self._intake.pending

    async def run(self) -> None:
        events, then = None, 0.0
        while True:
            await self.refresh()
            count, now = self.metrics["events"] if self.metrics else None, time.monotonic()
            rate = None if count is None or events is None else (count - events) / (now - then)
            self.samples.append(Sample(time.time(), rate and max(rate, 0), self.lag))
            events, then = count, now
            await asyncio.sleep(1)

    async def refresh(self) -> None:
        try:
            restoring = self._service.status == "restoring"
            self.metrics = None if restoring else await self._service.stats()
        except UnavailableError:
            self.metrics = None
        if self.metrics:
            self._service.history.add(self.metrics)
            self._points = self._service.history.points  # In step with the metrics.
            self._warn(self.metrics["warnings"])
        if engine := self._service.engine:
            self._fields = await self._service.call(lambda: engine.fields[:_FIELDS])

    def _warn(self, warnings: list[str]) -> None:
        """Log each once, though its counts go on rising. They quote settings, never events."""
        for warning in warnings:
            if (kind := re.sub(r"[\d,]", "", warning)) not in self._warned:
                self._warned.add(kind)
                _log.warning("%s", warning)

    def view(self) -> dict[str, Any]:
        """Everything that the dashboard draws."""
        return {
            "status": self._service.status,
            "metrics": self.metrics,
            "fields": self._fields,
            "history": self._points,
            "samples": list(self.samples),
        }
