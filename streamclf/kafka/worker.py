"""A worker: it runs the shards that the group gives it and, given none, stands by."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path
from typing import Any

from streamclf.config import Config
from streamclf.config.kafka import KafkaConfig
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Record, Request
from streamclf.features.reshaper import Reshaper
from streamclf.features.sentences.embedder import open_sentence_encoder
from streamclf.kafka import http_bridge
from streamclf.kafka.assignment import assign_encoded, encode_claims
from streamclf.kafka.changelog import ShardState
from streamclf.kafka.client import record_batches
from streamclf.kafka.client.cancellation import first_of
from streamclf.kafka.client.cluster import connect_at_start
from streamclf.kafka.client.failures import OutageError
from streamclf.kafka.client.group import ConsumerGroup, join_group
from streamclf.kafka.command_board import CommandBoard
from streamclf.kafka.http_bridge import HttpBridge
from streamclf.kafka.inquiry_board import Answers, InquiryBoard
from streamclf.kafka.shard import Shard, WorkerContext
from streamclf.kafka.topics import Topics
from streamclf.kafka.watchdog import Watchdog
from streamclf.runtime.review.inquiries import Finding, Inquiry, merged
from streamclf.runtime.service import Answer, PendingAnswer, Service, Status, UnavailableError

log = logging.getLogger(__name__)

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
        self._board = CommandBoard(self._topics, config.model)
        self._inquiries = InquiryBoard(self._topics, self._answer_as_owner)
        self._watchdog = Watchdog(self._topics, self._owned, self._update_status)

    async def run(self, stop: asyncio.Event) -> None:
        work = asyncio.create_task(self._work_through_outages())
        await first_of(work, asyncio.create_task(stop.wait()))

    async def submit(self, payloads: Sequence[bytes], feedback: bool) -> list[Answer]:
        return await self._open_bridge().submit(payloads, feedback, self._reshaper())

    async def submit_awaited(
        self, payloads: Sequence[bytes], feedback: bool
    ) -> Sequence[PendingAnswer]:
        return await self._open_bridge().submit_awaited(payloads, feedback, self._reshaper())

    async def retract(self, request: Request, dry_run: bool) -> Record:
        record = await self._board.retract(request, dry_run)
        if isinstance(request, Erase) and not dry_run:
            await self._inquiries.clear()
        return record

    async def inquire(self, inquiry: Inquiry) -> list[Finding]:
        shards = set(range(self.config.kafka.shards))
        if len(shards) == 1:  # A standby knows as much as the owner.
            await self.answering()
            assert self._answering
            return await self.call(self._answering.replica.answer, inquiry)
        answers = await self._answer_as_owner(inquiry, shards)
        if elsewhere := shards - answers.keys():
            answers |= await self._inquiries.ask(inquiry, elsewhere)
        return await asyncio.to_thread(merged, inquiry, [answers[at] for at in sorted(answers)])

    async def _answer_as_owner(self, inquiry: Inquiry, shards: Collection[int]) -> Answers:
        return {
            index: await self.call(shard.state.replica.answer, inquiry)
            for index, shard in list(self._shards.items())
            if index in shards and shard.owned and shard.ready and shard.state
        }

    def _open_bridge(self) -> HttpBridge:
        if self._bridge is None:
            raise UnavailableError("this worker has not reached Kafka yet")
        return self._bridge

    def _reshaper(self) -> Reshaper:
        return self.engine.reshaper if self.engine else Reshaper(self.config)

    async def stats(self) -> dict[str, Any]:
        if self._answering is None:
            return await super().stats()
        return self._with_stall(await self.call(self._answering.metrics))

    async def charts(self) -> dict[str, Any]:
        if self._answering is None:
            return await super().charts()
        charts = await self.call(self._answering.charts)
        return charts | {"metrics": self._with_stall(charts["metrics"])}

    def _with_stall(self, metrics: dict[str, Any]) -> dict[str, Any]:
        if stall := self._watchdog.stall:
            metrics["warnings"] = [f"stalled: {stall.cause}", *metrics["warnings"]]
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
            boards = [self._board, *([self._inquiries] if kafka.shards > 1 else [])]
            for board in boards:
                stack.push_async_callback(board.aclose)
            await self.call(self._warm_up)  # Before joining, so that no shard waits for it.
            joining = join_group(kafka, topics.group, topics.journal, self._claims, assign)
            group = await stack.enter_async_context(joining)
            stack.push_async_callback(self._release, range(kafka.shards))
            failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            duties = (
                self._follow_assignments(group, failure),
                group.keep_alive(),
                self._watchdog.run(cluster),
                self._measure_lag(),
                *(board.run() for board in boards),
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
        if self.config.text.encoder:
            open_sentence_encoder(self.config.text.encoder)

    def _claims(self) -> bytes:
        claims = {
            index: (shard.owned, shard.state.progress.sequence if shard.state else -1)
            for index, shard in self._shards.items()
        }
        return encode_claims(claims)

    async def _follow_assignments(
        self, group: ConsumerGroup, failure: "asyncio.Future[None]"
    ) -> None:
        kafka = self.config.kafka
        context = WorkerContext(
            self.config,
            self._topics,
            group,
            self._board,
            self.call,
            self._seed,
            on_commit=self._open_bridge().listener.take_commit,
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

    def _owned(self) -> list[int]:
        return [index for index, shard in self._shards.items() if shard.owned]

    def _update_status(self) -> None:
        shards, stall = self._shards.values(), self._watchdog.stall
        self.stalled_seconds = stall.seconds if stall else 0.0
        status: Status = "standby"
        if not all(shard.ready for shard in shards):
            status = "restoring"
        elif self._owned():
            status = "stalled" if stall else "active"
        if status != self.status and not self._leaving:
            log.info("status is %s", status, extra={"status": status})
        self.status = status
        self._answering = next((shard.state for shard in shards if shard.ready), None)
        self.engine = self._answering.engine if self._answering else None

    async def _measure_lag(self) -> None:
        while True:
            tasks = (shard.stream_task for shard in self._shards.values() if shard.stream_task)
            self.lag = max(sum(task.inputs.lag() for task in tasks), self._watchdog.detector.lag)
            if self._answering:  # A change of settings replaces the engine.
                self.engine = self._answering.engine
            await asyncio.sleep(_LAG_SECONDS)
