"""The service is sampled once a second, so that a busy engine never holds up its dashboard."""

import asyncio
import logging
import re
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from streamclf.jit.activity import is_compiling
from streamclf.runtime.service import Service, UnavailableError
from streamclf.web.ingest import IngestHandler

SAMPLES = 300
"""The charts of throughput and lag cover this many seconds."""
_FIELDS = 30  # Offered in the box to try an event.
_WATCH_SECONDS = 5  # The charts keep the engine from its work, so they are drawn only for a viewer.
_PATIENCE_SECONDS = 2  # After so long, a busy engine's last sample will do.
_log = logging.getLogger(__name__)


class LoadSample(NamedTuple):
    """A sample is the throughput and the lag at one moment."""

    time: float
    events_per_second: float | None
    lag: int


class Monitor:
    """The monitor keeps a recent copy of the service's metrics, and the course of its load."""

    def __init__(self, service: Service, ingest: IngestHandler) -> None:
        self._service, self._ingest = service, ingest
        self._charts: dict[str, Any] = {}
        self._fields: list[tuple[str, bool]] = []
        self._warned: set[str] = set()
        self._watched_until = 0.0
        self.samples: deque[LoadSample] = deque(maxlen=SAMPLES)

    @property
    def metrics(self) -> dict[str, Any] | None:
        """Give the latest metrics record, if the worker has one."""
        return self._charts.get("metrics")

    @property
    def lag(self) -> int:
        """Count the records that wait, on a topic or in requests."""
        return self._service.lag + self._ingest.pending

    async def run(self) -> None:
        """Take a sample every second, until cancelled."""
        events, then = None, 0.0
        while True:
            await self._sample()
            count, now = self.metrics["events"] if self.metrics else None, time.monotonic()
            rate = None if count is None or events is None else (count - events) / (now - then)
            self.samples.append(LoadSample(time.time(), rate and max(rate, 0), self.lag))
            events, then = count, now
            await asyncio.sleep(1)

    async def refresh(self) -> None:
        """Take a sample now, unless the engine is busy for long."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._sample(), _PATIENCE_SECONDS)

    async def _sample(self) -> None:
        """Fetch the metrics record and, while the dashboard is open, the charts."""
        service, is_watched = self._service, time.monotonic() < self._watched_until
        try:
            if service.status == "restoring":
                self._charts = {}
            elif is_watched or not self._charts:
                self._charts = await service.charts()
            else:
                self._charts["metrics"] = await service.stats()
        except UnavailableError:
            self._charts = {}
        if self.metrics:
            self._log_warnings(self.metrics["warnings"])
        if is_watched and (engine := service.engine):
            fields = await service.call(engine.learner.encoder.fields)
            self._fields = list(fields.items())[:_FIELDS]

    def _log_warnings(self, warnings: list[str]) -> None:
        """Log each once, though its counts go on rising. They quote settings, never events."""
        for warning in warnings:
            if (kind := re.sub(r"[\d,]", "", warning)) not in self._warned:
                self._warned.add(kind)
                _log.warning("%s", warning)

    async def dashboard_data(self) -> dict[str, Any]:
        """Give everything that the dashboard draws."""
        was_watched = time.monotonic() < self._watched_until
        self._watched_until = time.monotonic() + _WATCH_SECONDS
        if not was_watched:
            await self.refresh()
        return {
            "status": self._service.status,
            "compiling": is_compiling(),
            "metrics": None,
            **self._charts,
            "fields": self._fields,
            "samples": list(self.samples),
            "setup": self._setup(),
        }

    def _setup(self) -> dict[str, Any]:
        """Give the settings that the dashboard needs to suggest a first command."""
        config, engine = self._service.config, self._service.engine
        kafka = config.kafka.model_dump(include={"bootstrap_servers", "events_topic"})
        return {
            "label": (engine.config if engine else config).fields.label,
            "token": bool(config.http.token or config.http.token_file),
            "kafka": kafka if self._service.queues else None,
        }
