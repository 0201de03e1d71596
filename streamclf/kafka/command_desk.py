"""What a shard's owner does about the postings on the `CommandBoard`.

It keeps nothing that matters: a new owner tells from the engine how far a request has got.
"""

from contextlib import suppress

from streamclf.engine.retraction.requests import BeyondReachError, Erase, Request, Tally
from streamclf.errors import UserError
from streamclf.kafka.changelog import Changelog, ShardState
from streamclf.kafka.checkpoints import Checkpointer
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.command_board import CommandBoard, Posting, ShardAnswer
from streamclf.kafka.partition_group import PartitionGroup
from streamclf.runtime import commands
from streamclf.runtime.service import UnavailableError


class _InHand:
    def __init__(self, posting: Posting) -> None:
        self.posting = posting
        self.ends: dict[TopicPartition, int] = {}
        """Where the shard's partitions ended when it saw the posting."""
        self.saving = self.answered = False


class CommandDesk:
    def __init__(
        self,
        board: CommandBoard,
        changelog: Changelog,
        state: ShardState,
        inputs: PartitionGroup,
        checkpointer: Checkpointer,
    ) -> None:
        self._board, self._changelog, self._shard = board, changelog, changelog.shard
        self._state, self._inputs, self._checkpointer = state, inputs, checkpointer
        self._in_hand = _InHand(Posting())

    @property
    def has_work(self) -> bool:
        return self._state.engine.retractions.under_way or bool(self._board.next_for(self._shard))

    async def work(self) -> commands.Begin | commands.Finish | None:
        """Take a step, or give the one that the journal must. All entries must be committed."""
        retractions = self._state.engine.retractions
        if await self._changelog.call(retractions.can_finish):
            return commands.Finish()
        if not (found := self._board.next_for(self._shard)):
            return None
        offset, posting = found
        if posting is not self._in_hand.posting:
            self._in_hand = _InHand(posting)
        request, answer = posting.request, ShardAnswer(offset, self._shard)
        if self._in_hand.answered:
            return None
        if request is None or posting.dry_run:
            if await self._has_caught_up():
                await self._answer(await self._count(request, answer) if request else answer)
        elif not retractions.has_begun(request.id):
            return commands.Begin(request, self._shard) if await self._has_caught_up() else None
        elif request.id in retractions.finished and await self._is_cleared(request):
            await self._report(request, answer)
        return None

    async def _has_caught_up(self) -> bool:
        """Tell whether it has applied every record that was sent before the posting."""
        positions, ends = self._inputs.positions(), self._in_hand.ends
        if unknown := [partition for partition in positions if partition not in ends]:
            ends |= await self._changelog.cluster.ends(unknown, committed=True)
        return all(at >= ends.get(partition, at + 1) for partition, at in positions.items())

    async def _count(self, request: Request, answer: ShardAnswer) -> ShardAnswer:
        count = self._state.engine.retractions.count
        try:
            answer.tally = await self._changelog.call(count, request, self._shard)
        except UserError as error:
            answer.refusal, answer.beyond_reach = str(error), isinstance(error, BeyondReachError)
        return answer

    async def _is_cleared(self, request: Request) -> bool:
        """See that a new snapshot replaces the last one and the journal, after an erasure."""
        if not isinstance(request, Erase):
            return True
        if self._checkpointer.is_saving():
            return False
        if self._in_hand.saving:
            return True
        await self._checkpointer.start()
        self._in_hand.saving = True
        return False

    async def _report(self, request: Request, answer: ShardAnswer) -> None:
        record = self._state.engine.retractions.finished[request.id]
        answer.tally = Tally(record["events"], record["labels"])
        if isinstance(request, Erase):
            answer.consumed = self._state.progress.offsets.get(self._changelog.topics.updates, {})
        await self._answer(answer)
        if self._in_hand.answered and self._shard == 0:
            commands.announce(record)

    async def _answer(self, answer: ShardAnswer) -> None:
        with suppress(UnavailableError, UserError):  # It is tried again.
            await self._board.post(answer)
            self._in_hand.answered = True
