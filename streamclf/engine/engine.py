"""The engine takes a batch a stretch at a time: plan the steps, run the model, evaluate, tidy up.

A stretch ends where it must, at a new class, a full store or a metrics record, and otherwise
wherever is convenient. Only the first kind changes anything, so batching never shows in a result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamclf.background import BackgroundExecutor
from streamclf.config import Config
from streamclf.config import saved as saved_settings
from streamclf.engine.class_slots import ClassSlots
from streamclf.engine.example_log import ExampleLog
from streamclf.engine.explanations import AT_ONCE, Explainer, drop_rivals
from streamclf.engine.learner import Learner
from streamclf.engine.log_keeper import LogKeeper
from streamclf.engine.retraction.coordinator import MARKER, Retractions
from streamclf.engine.retraction.parts import EngineParts
from streamclf.errors import UserError
from streamclf.features import events
from streamclf.features.derived import derivation
from streamclf.features.encoder import Encoded
from streamclf.features.envelope_warnings import envelope_warnings, usual_fields
from streamclf.features.events import Events
from streamclf.features.reshaper import Reshaper
from streamclf.features.single import SingleEncoder
from streamclf.features.tenants import read_groups
from streamclf.jit import Ints
from streamclf.jit.arrays import copied
from streamclf.join import LabelJoin, Watermark, messages
from streamclf.join.plan import Plan, Planner, plan_without_join
from streamclf.metrics import accumulators
from streamclf.metrics.alarms import DataMonitor
from streamclf.metrics.evaluator import Evaluator
from streamclf.metrics.labeller_counts import LabellerCounts
from streamclf.metrics.record import MetricsSnapshot
from streamclf.models.base import NO_LABELS, Answers, Model
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import State
from streamclf.records.batch import Batch, Embeddings
from streamclf.records.decode import from_json
from streamclf.results.outcome import Answered, Outcome

_Fill = Callable[[Plan, Events, Ints], None]
"""Fills a plan from some events, given the class slot of each of their labels."""

_WARM_UP_RECORDS = 1400  # Enough for the default model to fit trees and to try derived features.
_SAVING_THREADS = 2


class Engine:
    """Predicts, scores and learns records. It is not thread-safe; its kernels release the GIL."""

    def __init__(self, config: Config, model: Model | None = None) -> None:
        self.config = config
        self.reshaper = Reshaper(config)
        """An edge passes each batch through this, before it gives it to the engine."""
        self.learner = learner = Learner(config, model)
        self.join = LabelJoin(config, learner.model.logit_names, learner.deriver)
        self.evaluator = Evaluator(config, learner.model.reports_drift)
        self._monitor = DataMonitor()
        self._planner = Planner(learner.columns, learner.ids, len(learner.model.logit_names))
        self.log, self.labellers = ExampleLog(config), LabellerCounts()
        parts = EngineParts(config, learner, self.evaluator, self.join, self.log, self.labellers)
        self.retractions = Retractions(parts)
        self.corrector = self.retractions.corrector
        self.class_slots = ClassSlots(parts, self.retractions)
        self.log_keeper = LogKeeper(parts, self.retractions)
        self.records = 0
        """How many records have come, good or bad."""
        self.periodic_metrics = True
        """Whether outcomes carry a metrics record after each `metrics.every` events."""
        self.class_slots.take_default()

    # Records in, outcomes out.

    def prepare(self, batch: Batch, for_results: bool = True) -> Encoded:
        """Do the first half of `process`. Another thread may do it ahead, batch after batch.

        Unless it is `for_results`, which name unknown fields, the batch's records are let go.
        """
        encoded = self.learner.encoder.encode(batch, self.records, learn=True, ahead=True)
        if self.config.metrics.by and encoded.records:
            read_groups(encoded.records, self.config.metrics.by, encoded.events.head)
        elif not for_results:
            encoded.records = None
        self.records += len(batch)
        return encoded

    def process(self, batch: Batch | Encoded) -> list[Outcome]:
        """Predict, score and learn each record in turn."""
        return list(self.process_lazily(batch))

    def process_lazily(self, batch: Batch | Encoded) -> Iterator[Outcome]:
        """Do what `process` does as the outcomes are taken, all of which must be.

        Together they can be thousands of times the size of the batch, if there are many classes.
        """
        encoded = self.prepare(batch) if isinstance(batch, Batch) else batch
        self.class_slots.refuse_unlisted(encoded)
        policy = self.join.policy
        needs_join = not encoded.anonymous or policy.default >= 0 or policy.shards > 1
        fill = self.join.plan_records if needs_join else plan_without_join
        return self._take(encoded, fill, self.config.explain)

    def hold_defaults(self, until: Watermark | None) -> list[Outcome]:
        """Give default labels only to the events that were due at an earlier `join.watermark`.

        A service does this while reports that it has yet to read may be on their way. It is not
        saved. The events that it sets free are learned now.
        """
        self.join.hold_defaults(until)
        tick = events.allocate(1, 0, 0, 0)
        tick.head["kind"], tick.head["label"] = events.TICK, -1
        return self.process(Encoded(tick, [], {}))

    def learn(self, batch: Batch) -> list[Outcome]:
        """Learn each record at once, whatever its id, and remember none."""
        encoded = self.prepare(replace(batch, anonymous=True, distinct=True))
        self.class_slots.refuse_unlisted(encoded)
        return list(self._take(encoded, plan_without_join))

    def replicate(self, data: bytes) -> list[Outcome]:
        """Take another shard's `Outcome.replication`."""
        if not data:
            return []
        if data.startswith(MARKER):
            self.retractions.receive(data)
            return []
        incoming, classes = messages.decode(data)
        fill = partial(self.join.plan_messages, incoming)
        return list(self._take(Encoded(incoming.events, classes, {}), fill))

    def predict(self, batch: Batch, explain: bool = False, live: bool = False) -> list[Outcome]:
        """Predict, and change nothing. Unless `live`, answer as if labels had stopped coming."""
        return list(self.predict_lazily(batch, explain, live))

    def predict_lazily(
        self, batch: Batch, explain: bool = False, live: bool = False
    ) -> Iterator[Outcome]:
        """Do what `predict` does as the outcomes are taken."""
        encoded = self.learner.encoder.encode(batch, 0, learn=False)
        return self._try(encoded, explain, live, derived=False)

    def predict_one(self, record: dict[str, Any]) -> dict[str, Any]:
        """Give `Outcome.sole_answer` for one live event, in half the time of a batch of one.

        Raises ValueError if the event is bad.
        """
        encoded = Encoded(self._single_encoder.encode(record, False, 1), [], {})
        (outcome,) = self._try(encoded, explain=False, live=True, derived=False)
        return outcome.sole_answer()

    @cached_property
    def _single_encoder(self) -> SingleEncoder:
        return SingleEncoder(self.learner.encoder)

    def predict_again(self, stored: Encoded, explain: bool = False) -> Iterator[Outcome]:
        """Predict events from the join's store, with the derived features that they were given."""
        return self._try(stored, explain, live=True, derived=True)

    def _try(self, encoded: Encoded, explain: bool, live: bool, derived: bool) -> Iterator[Outcome]:
        self.corrector.preview()
        since_label = min(self.join.clock.since_label, NO_LABELS) if live else NO_LABELS
        row, rows, no_labels = 0, len(encoded.events.head), np.full(1, -1)
        explainer = Explainer(self.learner, encoded, rows) if explain else None
        while row < rows:
            stop = min(row + AT_ONCE, rows) if explain else rows
            plan = self.begin_plan(range(row, stop), single=rows == 1, trial=True)
            plan = plan._replace(derivation=derivation.create(enabled=False)) if derived else plan
            plan_without_join(plan, encoded.events, no_labels)
            plan.steps.head["since_label"] = since_label
            yield self._run(plan, encoded, explainer, trial=True)
            row = int(plan.cursor[0].row)

    def finish(self) -> Outcome:
        """End the stream: the labels that wait for their events are unmatched."""
        self.corrector.preview(exact=True)  # Or else each reader of the saved model would have to.
        return Outcome(unmatched=self.join.give_up(self.learner.classes.names))

    # The loop.

    def begin_plan(self, rows: range, single: bool = False, trial: bool = False) -> Plan:
        """Begin a plan for the first of `rows`. That of a `trial` changes no count or clock."""
        classes = len(self.learner.classes.names)
        log, lasting = None if trial else self.log_keeper.with_room(), self.join.lasting(trial)
        plan = self._planner.begin(lasting, classes, rows, single, log, self.learner.deriver.arrays)
        plan.cursor[0].trial = trial
        return plan

    def _take(self, encoded: Encoded, fill: _Fill, explain: bool = False) -> Iterator[Outcome]:
        encoded.complete()
        slots, every = self.learner.classes.find_all(encoded.labels), self.config.metrics.every
        row, rows = 0, len(encoded.events.head)
        self.corrector.before_batch(encoded.received_ms)
        while row < rows:
            # An explanation needs the model as it is just before its step.
            plan = self.begin_plan(range(row, rows), single=explain)
            cursor = plan.cursor[0]
            if self.periodic_metrics:
                cursor.last_event = (self.join.events // every + 1) * every
            cursor.received_ms, cursor.history = encoded.received_ms, encoded.history
            fill(plan, encoded.events, slots)
            outcome = self._run(
                plan, encoded, Explainer(self.learner, encoded) if explain else None
            )
            if self.config.fields.labeller:
                self.log_keeper.count_labellers(plan, encoded)
            self._tidy_up(plan, outcome)
            row = int(cursor.row)
            if cursor.relearns:
                self.corrector.before_event()
            if cursor.wanted >= 0:
                self.class_slots.admit(encoded, row, slots)
            yield outcome

    def _run(
        self, plan: Plan, encoded: Encoded, explainer: Explainer | None, trial: bool = False
    ) -> Outcome:
        """Run and evaluate a plan. One that learns is explained first, by the model as it was."""
        row, count, model = int(plan.cursor[0].start), plan.cursor[0].steps, self.learner.model
        outcome = Outcome(self.learner.classes.names)
        if encoded.errors:
            kinds = encoded.events.head["kind"][row : plan.cursor[0].row]
            bad = (np.flatnonzero(kinds == events.BAD) + row).tolist()
            outcome.rejected = [(at, encoded.errors[at]) for at in bad]
        if not count:
            return outcome
        self.learner.announce_names()
        steps, routes = plan.steps._replace(head=plan.steps.head[:count]), plan.routes[:count]
        answers = Answers(plan.answers.proba[:count], plan.answers.logits[:count])
        if explainer and not trial:
            outcome.explanations = explainer.explain(steps, routes["row"])
        model.run(steps, answers)
        if explainer and trial:
            outcome.explanations = explainer.explain(steps, routes["row"], answers.proba)
        self.evaluator.evaluate(steps.head, routes, answers.proba, trial)
        drop_rivals(outcome.explanations, steps.head)
        if self.evaluator.groups and encoded.records and not trial:
            self.evaluator.groups.read_names(encoded.records)
        if not trial:
            self._monitor.observe(encoded.events, steps.head, routes, self.evaluator.positive)
        kept = [steps.head, routes, answers.proba]
        if 4 * count < len(plan.routes):  # Or each outcome of a batch would hold a whole plan.
            kept = list(map(copied, kept))
        outcome.answered = Answered(encoded.events, *kept)
        outcome.records_read = encoded.records
        return outcome

    def _tidy_up(self, plan: Plan, outcome: Outcome) -> None:
        classes = self.learner.classes.names
        outcome.statuses = int(plan.cursor[0].start), plan.statuses
        outcome.unmatched = self.join.complete(plan, classes)
        outcome.replication = messages.encode(plan.outgoing, classes)
        self.learner.deriver.tidy_up(plan.steps.head, plan.answers.proba, classes)
        self.learner.forget_rare_fields()
        if self.join.events == plan.cursor[0].last_event:
            outcome.make_metrics = partial(self._metrics_snapshot().record, self.config)

    # What it knows.

    @property
    def classes(self) -> list[str]:
        """The classes that have been learned."""
        counts = self.evaluator.learned
        return [name for name, n in zip(self.learner.classes.names, counts, strict=False) if n]

    @property
    def fields(self) -> list[str]:
        """The fields that have been read, in order of appearance."""
        return list(self.learner.encoder.fields())

    @property
    def nbytes(self) -> int:
        """Roughly what a snapshot would hold, before compression."""
        return sum(part.nbytes for part in (self.join, self.learner, self.log))

    def describe(self) -> dict[str, Any]:
        """Say what has been learned, and under which settings."""
        given = saved_settings.saved(self.config)["given"]
        described = self.learner.describe(self.evaluator.learned.tolist())
        return {"model": self.config.model, **described, "settings": given}

    def metrics(self, others: Sequence[bytes] = ()) -> dict[str, Any]:
        """Make the metrics record. `others` are the other shards' latest `encoded_scores()`."""
        return self._metrics_snapshot().with_shards(others).record(self.config)

    def charts(self, others: Sequence[bytes] = ()) -> dict[str, Any]:
        """Give the metrics record with the learning curve and what each cut-off would have done."""
        return self._metrics_snapshot().charts(self.config, others, self.evaluator.cutoff)

    def encoded_scores(self) -> bytes:
        """Give this shard's counts and scores, for the `metrics` of another."""
        return self._metrics_snapshot().encode()

    def _metrics_snapshot(self) -> MetricsSnapshot:
        field_name, report = self.learner.encoder.field_name, self.learner.model.report()
        usual = usual_fields(self.learner.encoder.dictionaries.fields.terms)
        if warnings := envelope_warnings(usual, self.config.records.envelope):
            report = report | {"warnings": [*warnings, *report.get("warnings", ())]}
        groups = self.evaluator.groups
        return MetricsSnapshot(
            self.learner.classes.names,
            accumulators.copy(self.evaluator.accumulators),
            self.join.counts,
            self.join.reach,
            self.evaluator.drift.report() if self.evaluator.drift else None,
            report,
            self.labellers.summary(),
            self._monitor.alarms(field_name, self.learner.classes.names, self.evaluator.positive),
            groups.summary(self.learner.classes.names) if groups else [],
        )

    # Its life.

    def warm_up(self) -> None:
        """Compile or load the kernels that a service needs, on an engine that is thrown away."""
        engine, fields = Engine(self.config), self.config.fields
        # The accent has the look-alike letters loaded, which takes a tenth of a second.
        values = '"\\u0000":1.5,"\\u0001":"a b c d é w%d","\\u0002":true,"\\u0003":"k%d"'
        values += ',"\\u0004":"2026-01-01T00:00:00Z"'
        record = f'{{"{fields.id}":%d,"{fields.label}":%d,{values}}}'
        # New words and categories make the tables grow, which takes kernels of its own.
        payloads = [record.encode() % (n, n % 2, n, n % 601) for n in range(_WARM_UP_RECORDS)]
        many, few = from_json(payloads), from_json(payloads[:8])  # The two take different kernels.
        if self.config.text.encoder:  # Replaying a journal must not need the encoder.
            for batch in (many, few):
                batch.embeddings = Embeddings("0", [np.ones(2, np.float32).tobytes()] * len(batch))
        for outcome in engine.process(many) + engine.learn(few) + engine.predict(few):
            outcome.lines()
            engine.replicate(outcome.replication)
        _ = engine.nbytes  # A kernel measures the store.
        engine.join.sweep(engine.learner.classes.names)

    def snapshot(self, extra: dict[str, Any] | None = None, remembered: bool = True) -> Snapshot:
        """Copy everything; without the `remembered` events if they are of no further use."""
        snapshot = self._view(extra, remembered)
        return replace(snapshot, state=snapshot.state.copy())

    def save(
        self, path: Path | str, extra: dict[str, Any] | None = None, remembered: bool = True
    ) -> None:
        """Write a model file. Nothing runs meanwhile, so it needs no copy and may use threads."""
        with BackgroundExecutor("saving", _SAVING_THREADS) as pool:
            self._view(extra, remembered).save(path, pool.map)

    def _view(self, extra: dict[str, Any] | None, remembered: bool) -> Snapshot:
        parts = {
            "learner": self.learner.state(),
            "join": self.join.state(remembered),
            "evaluator": self.evaluator.state(),
            "monitor": self._monitor.state(),
            **self.log_keeper.states(),
        }
        state = State(facts={"records": self.records}, parts=parts)
        return Snapshot(saved_settings.saved(self.config), state, extra or {})

    @classmethod
    def restore(
        cls, snapshot: Snapshot, config: Config, adopt: bool = False, scores: bool = True
    ) -> Self:
        """Make the engine of a snapshot. It takes the arrays over, so a snapshot serves once.

        With `adopt`, the settings that `config` leaves unset are the snapshot's. Without `scores`
        only the model is kept: no remembered events, scores or counts.
        """
        try:
            config = saved_settings.adopted(snapshot.settings, config) if adopt else config
            saved_settings.check(snapshot.settings, config, from_file=adopt)
            engine = cls(config)
            engine._restore(snapshot.state, scores)
            if adopt:
                engine.retractions.abandon()
        except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
            raise UserError(
                f"the saved model is damaged ({error}); restore it from a copy"
            ) from None
        return engine

    def _restore(self, saved: State, scores: bool) -> None:
        saved.require("engine", 1)
        self.learner.restore(saved.parts["learner"])
        classes = self.learner.classes
        self.evaluator.restore(saved.parts["evaluator"], classes, scores)
        self.join.restore(saved.parts["join"], len(classes.names), clock_only=not scores)
        self.records = int(saved.facts["records"]) if scores else 0
        if "monitor" in saved.parts:
            self._monitor.restore(saved.parts["monitor"])
        self.log_keeper.restore(saved, scores)
        self.class_slots.take_default()

    def merge(self, other: Self) -> None:
        """Take over another shard's waiting events and scores. That shard is of no use after."""
        self.retractions.abandon()
        self.retractions.settle()
        other.retractions.abandon()
        classes = self.learner.classes
        slots = classes.add_all(other.learner.classes.names)
        self.class_slots.follow()
        self.evaluator.merge(other.evaluator, slots)
        self.join.merge(other.join, slots, len(classes.names))
        self.labellers.merge(other.labellers.summary())
        self.log.inherit(self.evaluator.state(), other.join.events)
        self.records += other.records
