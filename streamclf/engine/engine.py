"""The engine takes a batch a stretch at a time: plan the steps, run the model, judge, tidy up.

A stretch ends where it must, at a new class, a full memory or a metrics record, and otherwise
wherever is convenient. Only the first kind changes anything, so batching never shows in a result.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from streamclf.config import Config
from streamclf.config import saved as saved_settings
from streamclf.engine import admission, labels, lessons, routing, saving
from streamclf.engine.learner import Learner
from streamclf.engine.plan import COUNTS, Plan, plan_plainly
from streamclf.engine.planner import Planner, new_cursor
from streamclf.engine.scorer import Scorer
from streamclf.engine.waiting import Waiting
from streamclf.errors import UserError
from streamclf.features import events
from streamclf.features.encoder import Encoded
from streamclf.jit.arrays import as_dict, copied
from streamclf.metrics.record import Reading
from streamclf.models.base import NO_LABELS, PREDICT, Answers, Model
from streamclf.persist.snapshot import Snapshot
from streamclf.records.batch import Batch
from streamclf.records.decode import from_json
from streamclf.results.outcome import Answered, Outcome


class Engine:
    """Not thread-safe. Its kernels release the GIL."""

    def __init__(self, config: Config, model: Model | None = None) -> None:
        self.config = config
        self.learner = Learner(config, model)
        self.scorer = Scorer(config, self.learner.model.reports_drift)
        self.counts = np.zeros(1, COUNTS)
        self.waiting = Waiting(
            len(self.learner.model.logit_names), config.labels.memory_mb, self.counts
        )
        self.planner = Planner(self.learner)
        self.cursor = new_cursor(config)
        self.taken = 0
        """How many records have come, good or bad."""

    @property
    def classes(self) -> list[str]:
        """Those that have been learned."""
        counts = self.scorer.tally.learned
        return [name for name, n in zip(self.learner.classes.names, counts, strict=False) if n]

    @property
    def fields(self) -> list[str]:
        return list(self.learner.fields)

    @property
    def nbytes(self) -> int:
        """Roughly what a snapshot would hold, before compression."""
        return self.waiting.nbytes + self.learner.model.nbytes

    def prepare(self, batch: Batch) -> Encoded:
        """The first half of `process`. Another thread may do it ahead, for each batch in turn."""
        encoded = self.learner.encoder.encode(batch, self.taken, learn=True)
        self.taken += len(batch)
        return encoded

    def process(self, batch: Batch | Encoded) -> list[Outcome]:
        """Predict, score and learn each record in turn."""
        encoded = self.prepare(batch) if isinstance(batch, Batch) else batch
        if self.config.labels.default is not None:
            self.cursor["default"] = admission.slot_for(self, self.config.labels.default)
        plain = encoded.anonymous and self.cursor[0].default < 0 and self.cursor[0].shards == 1
        return self._take(encoded, None if plain else routing.plan_records, self.config.explain)

    def learn(self, batch: Batch) -> list[Outcome]:
        """Learn each record at once, whatever its id, and remember none."""
        return self._take(self.prepare(replace(batch, anonymous=True, distinct=True)), None, False)

    def replicate(self, data: bytes) -> list[Outcome]:
        """Take another shard's `Outcome.replication`."""
        return self._take(lessons.decode(data), lessons.plan_lessons, False) if data else []

    def predict(self, batch: Batch, explain: bool = False, live: bool = False) -> list[Outcome]:
        """Predict, and change nothing. Unless `live`, answer as if labels had stopped coming."""
        encoded = self.learner.encoder.encode(batch, 0, learn=False)
        cursor, counts = self.cursor.copy(), np.zeros(1, COUNTS)
        since_label = min(cursor[0].since_label, NO_LABELS) if live else NO_LABELS
        outcomes, row, no_labels = [], 0, np.full(1, -1)
        while row < len(batch):
            plan = self.planner.begin(cursor, counts, row, len(batch))
            plan_plainly(plan, encoded.events, no_labels)
            plan.steps.head["since_label"] = since_label
            outcomes.append(self._run(plan, encoded, row, explain, counted=False))
            row = int(cursor[0].row)
        return outcomes

    def finish(self) -> Outcome:
        """The stream has ended, so the labels that wait for their events are unmatched."""
        return Outcome(unmatched=self.waiting.give_up(self.learner.classes.names))

    def _take(
        self, encoded: Encoded, kernel: Callable[..., None] | None, explain: bool
    ) -> list[Outcome]:
        source, cursor, every = encoded.events, self.cursor[0], self.config.metrics.every
        slots = np.array([*map(self.learner.classes.find, encoded.labels), -1])
        outcomes, row = [], 0
        while row < len(source.head):
            # An explanation needs the model as it is just before its step.
            end = row + 1 if explain else len(source.head)
            plan = self.planner.begin(self.cursor, self.counts, row, end, single=explain)
            cursor.last_event = (self.counts[0].events // every + 1) * every
            if kernel:
                self.waiting.make_room(source, row, cursor.stop, int(cursor.classes))
                cursor.first_entry = len(self.waiting)
                kernel(plan, self.waiting.memory, source, slots)
            else:
                plan_plainly(plan, source, slots)
            outcome = self._run(plan, encoded, row, explain, counted=True)
            self._settle(plan, outcome)
            outcomes.append(outcome)
            row = int(cursor.row)
            if cursor.wanted >= 0:
                admission.admit(self, encoded, row, slots)
        return outcomes

    def _run(self, plan: Plan, encoded: Encoded, row: int, explain: bool, counted: bool) -> Outcome:
        """Run and judge a plan that began at `row`."""
        count, model = plan.cursor[0].steps, self.learner.model
        outcome = Outcome(self.learner.classes.names)
        if encoded.errors:
            bad = np.flatnonzero(
                encoded.events.head["kind"][row : plan.cursor[0].row] == events.BAD
            )
            outcome.rejected = [(at, encoded.errors[at]) for at in (bad + row).tolist()]
        if not count:
            return outcome
        self.learner.fit()
        steps, routes = plan.steps._replace(head=plan.steps.head[:count]), plan.routes[:count]
        answers = Answers(plan.answers.proba[:count], plan.answers.logits[:count])
        for step in np.flatnonzero(steps.head["action"] & PREDICT).tolist() if explain else ():
            names = self.learner.names((encoded, routes[step].row))
            outcome.explanations[step] = model.explain(steps, step, names)
        model.run(steps, answers)
        self.scorer.judge(steps.head, routes, answers.proba, counted)
        kept = [steps.head, routes, answers.proba]
        if 4 * count < len(plan.routes):  # Or each outcome of a batch would hold a whole plan.
            kept = list(map(copied, kept))
        outcome.answered = Answered(encoded.events, *kept)
        return outcome

    def _settle(self, plan: Plan, outcome: Outcome) -> None:
        """Do what a plan that has run leaves to be done."""
        cursor, names = plan.cursor[0], self.learner.classes.names
        if len(self.waiting) > cursor.first_entry:
            labels.keep_answers(plan, self.waiting.memory)
        if cursor.unmatched:
            outcome.unmatched = self.waiting.report(plan.unmatched[: cursor.unmatched], names)
        outcome.unmatched += self.waiting.sweep(names)
        outcome.replication = lessons.encode(plan.lessons, names)
        self.learner.tidy()
        if self.counts[0].events == cursor.last_event:
            outcome.make_metrics = partial(self._reading().record, self.config)

    def metrics(self, others: Sequence[bytes] = ()) -> dict[str, Any]:
        """The metrics record. `others` are the other shards' latest `tally()`."""
        whole = reduce(Reading.joined, map(Reading.decode, others), self._reading())
        return whole.record(self.config)

    def describe(self) -> dict[str, Any]:
        """What has been learned."""
        given = saved_settings.saved(self.config)["given"]
        described = self.learner.describe(self.scorer.tally.learned.tolist())
        return {"model": self.config.model, **described, "settings": given}

    def encoded_scores(self) -> bytes:
        return self._reading().encode()

    def _reading(self) -> Reading:
        return Reading(
            self.learner.classes.names,
            self.scorer.copy(),
            as_dict(self.counts),
            self.waiting.reach(self.cursor[0].now_ms),
            self.scorer.drift,
            self.learner.model.report(),
        )

    def warm_up(self) -> None:
        """Compile or load the kernels that a service needs, on an engine that is thrown away."""
        small = {"labels": self.config.labels.model_copy(update={"memory_mb": 1})}
        engine, fields = Engine(self.config.model_copy(update=small)), self.config.fields
        record = f'{{"{fields.id}":%d,"{fields.label}":%d,"\\u0000":1.5,"\\u0001":"a b c d e f"}}'
        batch = from_json([record.encode() % (n, n % 2) for n in range(8)])
        for outcome in engine.process(batch) + engine.predict(batch):
            outcome.lines()
            engine.replicate(outcome.replication)
        engine.waiting.memory.marks["sweep_at"] = 0
        engine.waiting.sweep(engine.learner.classes.names)

    def snapshot(self, extra: dict[str, Any] | None = None, remembered: bool = True) -> Snapshot:
        """A copy of everything; without the `remembered` events if they are of no further use."""
        return saving.capture(self, extra or {}, remembered)

    @classmethod
    def restore(
        cls,
        snapshot: Snapshot,
        config: Config,
        adopt: bool = False,
        scores: bool = True,
    ) -> Self:
        """The engine takes the snapshot's arrays over, so a snapshot serves once.

        With `adopt`, the settings that `config` leaves unset are the snapshot's. Without `scores`
        only the model is kept: no remembered events, scores or counts.
        """
        try:
            config = saved_settings.adopted(snapshot.settings, config) if adopt else config
            saved_settings.check(snapshot.settings, config, from_file=adopt)
            engine = cls(config)
            saving.fill(engine, snapshot, scores)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise UserError(
                f"the saved model is damaged ({error}); restore it from a copy"
            ) from None
        return engine

    def merge(self, other: Self) -> None:
        """Take over another shard's waiting events and scores. That shard is of no use after."""
        classes = self.learner.classes
        slots = classes.slots_for(other.learner.classes.names)
        self.scorer.fit(classes)
        self.scorer.merge(other.scorer, slots)
        self.waiting.merge(other.waiting, slots, len(classes.names))
        for name in COUNTS.names or ():
            self.counts[name] += other.counts[name]
        self.cursor["now_ms"] = max(self.cursor[0].now_ms, other.cursor[0].now_ms)
        self.taken += other.taken
