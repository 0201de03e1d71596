"""One shard on one worker: owning it, or following its journal to be ready to."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from aiokafka import errors

from streamclf.config import Config
from streamclf.kafka import resume
from streamclf.kafka.cluster import DENIED, RETRY_SECONDS, connect, denied
from streamclf.kafka.group import Group
from streamclf.kafka.inputs import Inputs
from streamclf.kafka.layout import DamagedStateError, Layout
from streamclf.kafka.outbox import Metrics, Outbox
from streamclf.kafka.pipeline import Pipeline
from streamclf.kafka.reader import OutOfRangeError, Reader
from streamclf.kafka.replica import Archive, Call, Replica
from streamclf.kafka.snapshots import Snapshotter, found_service
from streamclf.kafka.writer import Writer, writer

log = logging.getLogger(__name__)

_FINISH_SECONDS = 2
_LONGEST_PAUSE = 5
_SNAPSHOT_SECONDS = 600


@dataclass(frozen=True)
class Worker:
    """What the shards of one process share."""

    config: Config
    layout: Layout
    group: Group
    call: Call
    seed: Path | None
    note_metrics: Callable[[Metrics], object]
    note_change: Callable[[], None]
    fail: Callable[[BaseException], None]


class Shard:
    def __init__(self, worker: Worker, index: int) -> None:
        self.index = index
        self.owned = False
        self.ready = False
        """It is serving, if owned, or else has caught up with the journal."""
        self.replica: Replica | None = None
        self.pipeline: Pipeline | None = None
        self._worker = worker
        self._task: asyncio.Task[None] | None = None
        self._damaged = False

    async def become(self, owned: bool) -> None:
        if self._task is None or owned != self.owned:
            await self.halt()
            self.owned = owned
            self._task = asyncio.create_task(self._persist(self._own if owned else self._follow))

    async def halt(self) -> None:
        """Commit what is in hand, if the broker allows that promptly, and stop."""
        task, self._task = self._task, None
        if task:
            if self.pipeline:
                self.pipeline.stopping = True
                await asyncio.wait([task], timeout=_FINISH_SECONDS)
            task.cancel()
            await asyncio.wait([task])

    async def _persist(self, role: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
        pause = RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                async with AsyncExitStack() as stack:
                    return await role(stack)
            except Exception as error:
                if not self._can_recover(error):
                    return self._worker.fail(denied(error) if isinstance(error, DENIED) else error)
                log.warning("starting over: %s", _cause(error), extra={"shard": self.index})
            finally:
                self._set_ready(False)
            recent = time.monotonic() - began < _LONGEST_PAUSE
            pause = min(2 * pause, _LONGEST_PAUSE) if recent else RETRY_SECONDS
            await asyncio.sleep(pause)

    def _can_recover(self, error: Exception) -> bool:
        if isinstance(error, DamagedStateError):
            # A reader that a trim overtakes sees a gap too, but not twice as the owner.
            again, self._damaged, self.replica = self._damaged, self.owned, None
            return not (again and self.owned)
        passing = errors.KafkaError | TimeoutError | OutOfRangeError
        return isinstance(error, passing) and not isinstance(error, DENIED)

    def _set_ready(self, ready: bool) -> None:
        self.ready = ready
        self._worker.note_change()

    async def _archive(self, stack: AsyncExitStack) -> Archive:
        worker = self._worker
        cluster = await stack.enter_async_context(connect(worker.config.kafka))
        return Archive(worker.config, worker.layout, cluster, worker.call, self.index)

    async def _follow(self, stack: AsyncExitStack) -> None:
        archive = await self._archive(stack)
        self.replica = replica = self.replica or await self._await_history(archive)
        await archive.catch_up(replica, await archive.cluster.end(archive.journal, committed=True))
        resume.check_events_topic(archive, replica.progress)
        self._set_ready(True)
        await archive.catch_up(replica, None)

    async def _own(self, stack: AsyncExitStack) -> None:
        """Fence, read the journal to its end, and go on from the offsets in it."""
        began = time.monotonic()
        await self._worker.group.confirm(self.index)
        archive = await self._archive(stack)
        results, snapshots = await self._fence(stack)
        await archive.layout.read_limits(archive.cluster)
        self.replica = replica = self.replica or await self._load(archive, snapshots)
        await archive.catch_up(replica, await archive.cluster.end(archive.journal))
        reader = stack.enter_context(closing(Reader(archive.cluster, archive.layout.refresh)))
        inputs = Inputs(reader, archive.layout)
        for partition, offset in (await resume.positions(archive, replica.progress)).items():
            await inputs.add(partition, offset)
        outbox = Outbox(archive.layout, self.index, replica, self._worker.note_metrics)
        snapshotter = Snapshotter(archive, replica, snapshots)
        await self._serve(Pipeline(archive, replica, inputs, outbox, results, snapshotter), began)

    async def _fence(self, stack: AsyncExitStack) -> tuple[Writer, Writer]:
        layout = self._worker.layout
        name = f"{layout.group}-{self.index}"
        results = writer(layout.kafka, layout.outputs + layout.internal, name)
        snapshots = writer(layout.kafka, [layout.snapshots], f"{name}-snapshots", _SNAPSHOT_SECONDS)
        return await stack.enter_async_context(results), await stack.enter_async_context(snapshots)

    async def _load(self, archive: Archive, snapshots: Writer) -> Replica:
        if replica := await archive.load():
            if self._worker.seed:
                log.info("the service already has a model, so --load is ignored")
            return replica
        if self.index == 0:
            await found_service(archive, snapshots, self._worker.seed)
        return await self._await_history(archive)

    async def _await_history(self, archive: Archive) -> Replica:
        while not (replica := await archive.load()):
            await asyncio.sleep(RETRY_SECONDS)
        return replica

    async def _serve(self, pipeline: Pipeline, began: float) -> None:
        try:
            await pipeline.begin()
            self.pipeline, self._damaged = pipeline, False
            seconds = round(time.monotonic() - began, 3)
            log.info("shard active", extra={"shard": self.index, "seconds": seconds})
            self._set_ready(True)
            await pipeline.run()
        except BaseException:
            self.replica = None  # It may have seen entries that were never committed.
            raise
        finally:
            self.pipeline = None
            pipeline.close()


def _cause(error: Exception) -> str:
    if isinstance(error, errors.ProducerFenced):
        return "another worker took the shard, or a transaction timed out"
    if isinstance(error, TimeoutError):
        return "Kafka did not answer in time"
    return error.cause if isinstance(error, DamagedStateError) else str(error)
