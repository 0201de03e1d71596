"""The answers that a shard's owner leaves in its journal for requests that wait for them.

A worker that takes such a request gives each record the header `AWAITED`. The owner puts the
answers to those records into their journal entry, so that they are committed with the results or
not at all, and need no topic of their own. `ReplyListener` reads them from there.
"""

from streamclf.kafka.metadata import awaited_rows
from streamclf.kafka.progress import ProgressDelta, Reply
from streamclf.persist.journal import JournalEntry
from streamclf.results import Outcome
from streamclf.runtime.service import Rejected, answers_by_row

_MOST_BYTES = 256 << 20
"""An entry holds no more replies than this. A request for the others times out."""


class ReplyCollector:
    """It adds an entry's replies to its `ProgressDelta`."""

    def __init__(self, entry: JournalEntry, delta: ProgressDelta) -> None:
        self._entry, self._delta, self._bytes = entry, delta, 0
        self._rows = awaited_rows(entry)
        self._forwards_awaited = any(update.awaited for update in delta.updates)

    def collect(self, outcome: Outcome) -> None:
        if self._forwards_awaited and outcome.forwarded:
            self._delta.claims += [found for found in outcome.forwarded() if found[1] != "waiting"]
        if not self._rows or self._bytes > _MOST_BYTES:
            return
        first = outcome.first_row
        waiting = {first + row for row, status in outcome.feedback() if status == "waiting"}
        for row, answer in answers_by_row(outcome).items():
            if row in self._rows:
                text = answer.reason.encode() if isinstance(answer, Rejected) else answer
                flags = isinstance(answer, Rejected), row in waiting
                self._delta.replies.append(Reply(self._entry.name_of(row), text, *flags))
                self._bytes += len(text)
