"""A worker: it runs the shards that the group gives it and, given none, stands by."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import Any

from streamclf.config import Config
from streamclf.config.kafka import KafkaConfig
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.kafka import batches
from streamclf.kafka.cluster import Cluster, OutageError, reach
from streamclf.kafka.group import Claims, Group, join
from streamclf.kafka.intake import Intake
from streamclf.kafka.layout import Layout
from streamclf.kafka.replica import Replica
from streamclf.kafka.security import probe
from streamclf.kafka.shard import Shard, Worker
from streamclf.kafka.tasks import first_of
from streamclf.runtime.service import Answer, Service, Status, UnavailableError

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2
_LAG_SECONDS = 0.25


class KafkaService(Service):
    queues = True

    def __init__(self, config: Config, seed: Path | None = None) -> None:
        super().__init__(config)
        self._seed = seed
        self._leaving = False
        self._layout = Layout(config)
        self._shards: dict[int, Shard] = {}
        self._replica: Replica | None = None
        self._intake: Intake | None = None

    async def run(self, stop: asyncio.Event) -> None:
        work = asyncio.create_task(self._work())
        await first_of(work, asyncio.create_task(stop.wait()))

    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        if self._intake is None:
            raise UnavailableError("this worker has not reached Kafka yet")
        fields = (self.engine.config if self.engine else self.config).fields
        return await self._intake.submit(payloads, feedback, fields)

    async def stats(self) -> dict[str, Any]:
        if self._replica is None:
            return await super().stats()
        return await self.call(self._replica.metrics)

    async def _work(self) -> None:
        kafka = self.config.kafka
        while True:
            try:
                await self._take_part(kafka)
            except OutageError as error:
                log.warning("joining again: %s", error)
            kafka = kafka.model_copy(update={"startup_wait": "1000w"})
            await asyncio.sleep(1)

    async def _take_part(self, kafka: KafkaConfig) -> None:
        async with AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(reach(kafka))
            await self._layout.prepare(cluster)
            self._intake = await stack.enter_async_context(aclosing(Intake(self._layout)))
            await self.call(self._warm_up)  # Before joining, so that no shard waits for it.
            group = await stack.enter_async_context(join(self._layout, self._claims))
            stack.push_async_callback(self._release, range(self.config.kafka.shards))
            failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            duties = (
                self._obey(group, failure),
                group.watch(),
                self._watch(cluster),
                self._measure(),
            )
            try:
                self._leaving = False
                await first_of(failure, *map(asyncio.create_task, duties))
            finally:
                self._leaving = True

    def _warm_up(self) -> None:
        batches.warm_up()
        Engine(self.config).warm_up()

    def _claims(self) -> Claims:
        return {
            index: (shard.owned, shard.replica.progress.sequence if shard.replica else -1)
            for index, shard in self._shards.items()
        }

    async def _obey(self, group: Group, failure: "asyncio.Future[None]") -> None:
        loop, kafka = asyncio.get_running_loop(), self.config.kafka
        worker = Worker(
            self.config,
            self._layout,
            group,
            self.call,
            self._seed,
            note_metrics=lambda metrics: loop.call_soon_threadsafe(self.history.add, metrics),
            note_change=self._review,
            fail=lambda error: None if failure.done() else failure.set_exception(error),
        )
        while True:
            await group.changed.wait()
            group.changed.clear()
            log.info("shards assigned", extra={"shards": sorted(group.shards)})
            followed = dict.fromkeys(range(min(kafka.shards, kafka.warm_shards)), False)
            await self._assign(worker, dict.fromkeys(group.shards, True) or followed)
            self._review()

    async def _assign(self, worker: Worker, owned: dict[int, bool]) -> None:
        await self._release([index for index in self._shards if index not in owned])
        for index in sorted(owned):
            self._shards.setdefault(index, Shard(worker, index))
        await asyncio.gather(*(self._shards[index].become(owned[index]) for index in owned))

    async def _release(self, indices: Collection[int]) -> None:
        await asyncio.gather(*(shard.halt() for i, shard in self._shards.items() if i in indices))
        self._shards = {i: shard for i, shard in self._shards.items() if i not in indices}

    def _review(self) -> None:
        shards = self._shards.values()
        status: Status = "active" if any(shard.owned for shard in shards) else "standby"
        if not all(shard.ready for shard in shards):
            status = "restoring"
        if status != self.status and not self._leaving:
            log.info("status is %s", status, extra={"status": status})
        self.status = status
        self._replica = next((shard.replica for shard in shards if shard.ready), None)
        self.engine = self._replica.engine if self._replica else None

    async def _measure(self) -> None:
        while True:
            pipelines = (shard.pipeline for shard in self._shards.values() if shard.pipeline)
            self.lag = sum(pipeline.inputs.lag() for pipeline in pipelines)
            if self._replica:  # A change of settings replaces the engine.
                self.engine = self._replica.engine
            await asyncio.sleep(_LAG_SECONDS)

    async def _watch(self, cluster: Cluster) -> None:
        """Notice changed topics, and say why Kafka does not answer when it does not."""
        trouble = None
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._layout.refresh(cluster)
                cause = None
            except TimeoutError:
                cause = await self._diagnose()
            if cause != trouble:
                log.warning(f"waiting: {cause}" if cause else "Kafka answers again")
            trouble = cause

    async def _diagnose(self) -> str | None:
        try:
            return await probe(self.config.kafka)
        except (UserError, OSError) as refusal:
            return str(refusal)
