"""A worker: it runs the shards that the group gives it and, given none, stands by."""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path
from typing import Any

from streamclf.config import Config
from streamclf.config.kafka import KafkaConfig
from streamclf.config.stream import FieldsConfig
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.kafka import http_bridge
from streamclf.kafka.assignment import assign_encoded, encode_claims
from streamclf.kafka.changelog import ShardState
from streamclf.kafka.client import record_batches
from streamclf.kafka.client.cancellation import first_of
from streamclf.kafka.client.cluster import Cluster, connect_at_start
from streamclf.kafka.client.failures import KafkaError, OutageError
from streamclf.kafka.client.group import ConsumerGroup, join_group
from streamclf.kafka.client.security import probe
from streamclf.kafka.http_bridge import HttpBridge
from streamclf.kafka.shard import Shard, WorkerContext
from streamclf.kafka.stall import Stall, StallDetector
from streamclf.kafka.topics import Topics
from streamclf.runtime.service import Answer, PendingAnswer, Service, Status, UnavailableError

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2
"""How often the topics are checked, and how long the answer may take."""
_OBSERVE_SECONDS = 5
"""How long the brokers together may take to say where the input stands."""
_LAG_SECONDS = 0.25
"""How often the lag is measured."""


class KafkaService(Service):
    """Its first shard that is ready answers `/predict` and `/stats`."""

    queues = True

    def __init__(self, config: Config, seed: Path | None = None) -> None:
        super().__init__(config)
        self._seed = seed
        self._leaving = False
        self._topics = Topics(config)
        self._shards: dict[int, Shard] = {}
        self._answering: ShardState | None = None
        self._bridge: HttpBridge | None = None
        self._stalls = StallDetector()
        self._stall: Stall | None = None

    async def run(self, stop: asyncio.Event) -> None:
        work = asyncio.create_task(self._work_through_outages())
        await first_of(work, asyncio.create_task(stop.wait()))

    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        return await self._open_bridge().submit(payloads, feedback, self._fields())

    async def submit_awaited(
        self, payloads: Sequence[bytes], feedback: bool
    ) -> Sequence[PendingAnswer]:
        return await self._open_bridge().submit_awaited(payloads, feedback, self._fields())

    def _open_bridge(self) -> HttpBridge:
        if self._bridge is None:
            raise UnavailableError("this worker has not reached Kafka yet")
        return self._bridge

    def _fields(self) -> FieldsConfig:
        return (self.engine.config if self.engine else self.config).fields

    async def stats(self) -> dict[str, Any]:
        if self._answering is None:
            return await super().stats()
        metrics: dict[str, Any] = await self.call(self._answering.metrics)
        if self._stall:
            metrics["warnings"] = [f"stalled: {self._stall.cause}", *metrics["warnings"]]
        return metrics

    async def _work_through_outages(self) -> None:
        kafka = self.config.kafka
        while True:
            try:
                await self._work_in_group(kafka)
            except OutageError as error:
                log.warning("joining again: %s", error)
            # A broker that has answered once is waited for, however long that takes.
            kafka = kafka.model_copy(update={"startup_wait": "1000w"})
            await asyncio.sleep(1)

    async def _work_in_group(self, kafka: KafkaConfig) -> None:
        topics, assign = self._topics, partial(assign_encoded, kafka.shards)
        async with AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(connect_at_start(kafka))
            await topics.prepare(cluster)
            self._bridge = await stack.enter_async_context(aclosing(HttpBridge(topics)))
            await self.call(self._warm_up)  # Before joining, so that no shard waits for it.
            joining = join_group(kafka, topics.group, topics.journal, self._claims, assign)
            group = await stack.enter_async_context(joining)
            stack.push_async_callback(self._release, range(kafka.shards))
            failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            duties = (
                self._follow_assignments(group, failure),
                group.keep_alive(),
                self._watch_cluster(cluster),
                self._measure_lag(),
            )
            try:
                self._leaving = False
                await first_of(failure, *map(asyncio.create_task, duties))
            finally:
                self._leaving = True

    def _warm_up(self) -> None:
        record_batches.warm_up()
        http_bridge.warm_up()
        Engine(self.config).warm_up()

    def _claims(self) -> bytes:
        claims = {
            index: (shard.owned, shard.state.progress.sequence if shard.state else -1)
            for index, shard in self._shards.items()
        }
        return encode_claims(claims)

    async def _follow_assignments(
        self, group: ConsumerGroup, failure: "asyncio.Future[None]"
    ) -> None:
        loop, kafka = asyncio.get_running_loop(), self.config.kafka
        context = WorkerContext(
            self.config,
            self._topics,
            group,
            self.call,
            self._seed,
            on_metrics=lambda metrics: loop.call_soon_threadsafe(self.history.add, metrics),
            on_ready_changed=self._update_status,
            on_failure=lambda error: None if failure.done() else failure.set_exception(error),
        )
        while True:
            await group.changed.wait()
            group.changed.clear()
            log.info("shards assigned", extra={"shards": sorted(group.assigned)})
            followed = dict.fromkeys(range(min(kafka.shards, kafka.warm_shards)), False)
            await self._assign(context, dict.fromkeys(group.assigned, True) or followed)
            self._update_status()

    async def _assign(self, context: WorkerContext, owned: dict[int, bool]) -> None:
        """Run exactly the shards in `owned`, each as its owner or else as a standby."""
        await self._release([index for index in self._shards if index not in owned])
        for index in sorted(owned):
            self._shards.setdefault(index, Shard(context, index))
        await asyncio.gather(*(self._shards[index].become(owned[index]) for index in owned))

    async def _release(self, indices: Collection[int]) -> None:
        await asyncio.gather(*(shard.stop() for i, shard in self._shards.items() if i in indices))
        self._shards = {i: shard for i, shard in self._shards.items() if i not in indices}

    def _update_status(self) -> None:
        shards = self._shards.values()
        status: Status = "active" if any(shard.owned for shard in shards) else "standby"
        if self._stall and status == "active":
            status = "stalled"
        if not all(shard.ready for shard in shards):
            status = "restoring"
        if status != self.status and not self._leaving:
            log.info("status is %s", status, extra={"status": status})
        self.status = status
        self._answering = next((shard.state for shard in shards if shard.ready), None)
        self.engine = self._answering.engine if self._answering else None

    async def _measure_lag(self) -> None:
        while True:
            tasks = (shard.stream_task for shard in self._shards.values() if shard.stream_task)
            self.lag = max(sum(task.inputs.lag() for task in tasks), self._stalls.lag)
            if self._answering:  # A change of settings replaces the engine.
                self.engine = self._answering.engine
            await asyncio.sleep(_LAG_SECONDS)

    async def _watch_cluster(self, cluster: Cluster) -> None:
        """Notice changed topics and stalls, and say why Kafka does not answer when it does not."""
        trouble = None
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                async with asyncio.timeout(_WATCH_SECONDS):
                    await self._topics.refresh(cluster)
                cause = None
            except TimeoutError:
                cause = await self._diagnose()
            await self._check_progress(cluster, cause)
            if cause != trouble:
                log.warning(f"waiting: {cause}" if cause else "Kafka answers again")
            trouble = cause

    async def _check_progress(self, cluster: Cluster, trouble: str | None) -> None:
        topics = self._topics
        owned = {i: topics.input_partitions(i) for i, shard in self._shards.items() if shard.owned}
        if not (trouble and owned):
            try:
                async with asyncio.timeout(_OBSERVE_SECONDS):
                    observation = await self._stalls.observe(cluster, topics.group, owned)
                return self._report(self._stalls.update(observation, time.monotonic()))
            except (TimeoutError, KafkaError):
                trouble = "the brokers do not answer in time; check their logs and addresses"
        return self._report(self._stalls.unanswered(trouble, time.monotonic()))

    def _report(self, stall: Stall | None) -> None:
        if stall and not (self._stall and self._stall.cause == stall.cause):
            log.warning("no progress: %s", stall.cause)
        changed = bool(stall) != bool(self._stall)
        self._stall, self.stalled_seconds = stall, stall.seconds if stall else 0.0
        if changed:
            self._update_status()

    async def _diagnose(self) -> str | None:
        try:
            return await probe(self.config.kafka)
        except (UserError, OSError) as refusal:
            return str(refusal)
