"""Learning the example log again, from a checkpoint.

An event whose label came late is predicted again at the point in the log at which it came, so the
stacker and the scores see what they saw the first time. If nothing has been taken out, and no such
event is older than the checkpoint, the result is the same model to the bit.
"""

from collections.abc import Sequence

import numpy as np

from streamclf.config import Config
from streamclf.engine.admissions import Admission, take_up
from streamclf.engine.checkpoint import Checkpoint
from streamclf.engine.learner import Learner
from streamclf.features.classes import Classes
from streamclf.features.events import Events
from streamclf.jit import Ints, Struct, StructArray, int64, kernel, struct_dtype
from streamclf.join import LabelJoin, stream_time
from streamclf.join.logged_labels import LoggedLabels
from streamclf.join.plan import Plan, Planner, add_step, take_turn
from streamclf.models.base import ABSENT, CORRECT, LEARN, NO_LABELS, PREDICT, Answers

_REPLAYED_STEP = struct_dtype(
    row=np.int64,  # of the log
    action=np.int64,
    classes=np.int64,  # how many class slots were in use
    events=np.int64,  # how many events had come once it was taken
    since_label=np.int64,
    admissions=np.int64,  # how many of the deriver's had been made
    answer=np.int64,  # where a prediction waits for its label, and the label finds it; or -1
)


@kernel
def _plan_steps(plan: Plan, source: Events, about: StructArray, order: StructArray) -> None:
    cursor = plan.cursor[0]
    while take_turn(plan) and order[cursor.row].classes == cursor.classes:
        replayed = order[cursor.row]
        row, learns = about[replayed.row], replayed.action != PREDICT
        label = int64(source.head[replayed.row].label) if learns else -1
        previous = int64(row.previous) if learns else -1
        plan.clock[0].since_label = replayed.since_label
        number = add_step(plan, source, replayed.row, replayed.action, label, previous)
        step = plan.steps.head[number]
        step.replicated = row.replicated
        if replayed.action == CORRECT:
            step.previous_weight = row.previous_weight
        if learns and not row.replicated:
            stream_time.note_label(plan.clock[0], int64(row.waited))
        cursor.row += 1


class _KeptAnswers:
    """The predictions that wait for their labels."""

    def __init__(self, count: int, classes: int, logits: int) -> None:
        self._choice = np.zeros(count, np.int32)
        self._proba = np.zeros((count, classes))
        self._logits = np.zeros((count, classes, logits), np.int16)

    def lend(self, order: StructArray, head: StructArray, answers: Answers) -> None:
        """Give each late label its event's answer: an earlier step's, or one that was kept."""
        makers: dict[int, int] = {}
        late, classes = np.flatnonzero(order["answer"] >= 0), answers.proba.shape[1]
        origins = late.copy()
        for at, (step, place, action) in enumerate(
            zip(
                late.tolist(), *(order[c][late].tolist() for c in ("answer", "action")), strict=True
            )
        ):
            if action == PREDICT:
                makers[place], origins[at] = step, -1
            else:
                origins[at] = makers.pop(place, step)
        head["origin"][late] = origins
        steps = late[origins == late]
        places = order["answer"][steps]
        head["choice"][steps] = self._choice[places]
        answers.proba[steps] = self._proba[places, :classes]
        answers.logits[steps] = self._logits[places, :classes]

    def keep(self, order: StructArray, head: StructArray, answers: Answers) -> None:
        """Keep the answers of steps that have run. Of two for one place, the later stays."""
        steps, classes = np.flatnonzero(order["action"] == PREDICT), answers.proba.shape[1]
        places = order["answer"][steps]
        self._choice[places] = head["choice"][steps]
        self._proba[places], self._logits[places] = ABSENT, 0
        self._proba[places, :classes] = answers.proba[steps]
        self._logits[places, :classes] = answers.logits[steps]


class Relearner:
    """It changes nothing that it is given, so it can run beside the engine."""

    def __init__(
        self,
        start: Checkpoint,
        like: Learner,
        config: Config,
        classes: Classes,
        admissions: Sequence[Admission],
    ) -> None:
        self.learner = learner = start.learner(like, config, classes)
        self._admissions, self._admitted = admissions, 0
        self.evaluator = start.evaluator(like, config, classes)
        self.checkpoints: list[Checkpoint] = []
        """Those that `run` has taken."""
        self._events, self._taught_at = start.events, start.events - start.since_label
        """How many events have come, and how many had when it last learned a label."""
        self._planner = Planner(learner.columns, learner.ids, len(learner.model.logit_names))
        self._join = LabelJoin(config, learner.model.logit_names, learner.deriver)
        self._join.clock.label_lag = start.label_lag

    def run(self, log: LoggedLabels, names: Sequence[str], cut: int | None = None) -> None:
        """Learn a log whose classes have these `names`, with a checkpoint before the row `cut`."""
        order = self._order(log)
        kept = _KeptAnswers(
            order["answer"].max(initial=-1) + 1, len(names), len(self.learner.model.logit_names)
        )
        if cut is not None:
            earlier = (order["action"] != PREDICT) & (order["row"] < cut)
            end = np.flatnonzero(earlier).max(initial=-1) + 1
            self._take(log, order[:end], kept, names)
            self.set_pace(clock := self._join.clock, self._events)
            self.checkpoints.append(
                Checkpoint.of(self.learner, self.evaluator, self._events, clock)
            )
            order = order[end:]
        self._take(log, order, kept, names)

    def set_pace(self, clock: Struct, events: int) -> None:
        """Tell a clock how stale the labels are, once so many events have come."""
        clock.since_label = max(events - self._taught_at, 0)
        clock.label_lag = self._join.clock.label_lag

    def _order(self, log: LoggedLabels) -> StructArray:
        """List the steps that the rows stand for, in the order in which they were first taken."""
        rows = np.flatnonzero(log.taught)
        about = log.rows[rows]
        carried, corrects = about["carried"], about["previous"] >= 0
        arrived = about["events"] - about["waited"] - 1  # How many events had come before it.
        # A model may have learned an event that is older than itself, and cannot be asked again.
        asked = ~carried & ~about["replicated"] & (~corrects | (arrived >= self._events))
        order = np.zeros(len(rows) + np.count_nonzero(asked), _REPLAYED_STEP)
        labels, questions = order[: len(rows)], order[len(rows) :]
        labels["row"], labels["classes"], labels["events"] = rows, about["classes"], about["events"]
        labels["action"] = np.select([carried, corrects], [PREDICT | LEARN, CORRECT], LEARN)
        questions["row"], questions["action"] = rows[asked], PREDICT
        questions["events"] = arrived[asked]
        labels["answer"] = -1
        labels["answer"][asked] = questions["answer"] = np.arange(len(questions))
        order = order[np.argsort(order["events"], kind="stable")]

        order["events"] = np.maximum(order["events"], self._events)
        order["classes"] = np.maximum.accumulate(order["classes"])
        order["classes"] = np.maximum(order["classes"], len(self.learner.classes.names))
        teaches = order["action"] != PREDICT
        taught_at = np.maximum.accumulate(np.where(teaches, order["events"], self._taught_at))
        before = order["events"] - (order["action"] == PREDICT | LEARN)
        since_label = before - np.append(self._taught_at, taught_at)[:-1]
        order["since_label"] = np.clip(since_label, 0, NO_LABELS)
        for events, labels_since, *_ in self._admissions:
            is_since = (before == events) & (order["action"] & PREDICT == 0)
            is_later = (before >= events) & ~(is_since & (is_since.cumsum() <= labels_since))
            order["admissions"] += np.maximum.accumulate(is_later)
        _share_places(order["answer"], teaches)
        return order

    def _take(
        self, log: LoggedLabels, order: StructArray, kept: _KeptAnswers, names: Sequence[str]
    ) -> None:
        done, admissions = 0, order["admissions"].copy()
        while done < len(order):
            classes = int(order[done].classes)
            self.follow(Classes(names[:classes]))
            while self._admitted < order[done].admissions:
                take_up(self._admissions[self._admitted], self.learner)
                self._admitted += 1
            rows = range(done, int(np.searchsorted(admissions, self._admitted, "right")))
            plan = self._planner.begin(self._join.lasting(), classes, rows)
            _plan_steps(plan, log.events, log.about, order)
            begin, done = done, int(plan.cursor[0].row)
            self._run(plan, order[begin:done], log.about, kept)
        if len(taught := order["events"][order["action"] != PREDICT]):
            self._events = self._taught_at = int(taught[-1])

    def follow(self, classes: Classes) -> None:
        """Take up the classes that had appeared by some point."""
        if len(classes.names) > len(self.learner.classes.names):
            self.learner.classes = classes
            if len(classes.names) > len(self.evaluator.accumulators.confusion):
                self.evaluator.set_classes(classes)

    def _run(self, plan: Plan, order: StructArray, about: StructArray, kept: _KeptAnswers) -> None:
        head, routes = plan.steps.head[: len(order)], plan.routes[: len(order)]
        answers = Answers(plan.answers.proba[: len(order)], plan.answers.logits[: len(order)])
        kept.lend(order, head, answers)
        self.learner.announce_names()
        self.learner.model.run(plan.steps._replace(head=head), answers)
        head["origin"][about["inherited"][order["row"]]] = -1
        self.evaluator.evaluate(head, routes, answers.proba, trial=False)
        kept.keep(order, head, answers)
        self.learner.forget_rare_fields()


def _share_places(answers: Ints, teaches: np.ndarray) -> None:
    """Number the answers again, so that each takes a place that an earlier one has left."""
    places: dict[int, int] = {}
    free: list[int] = []
    steps = np.flatnonzero(answers >= 0)
    numbers = answers[steps].tolist()
    for at, collects in enumerate(teaches[steps].tolist()):
        if collects:
            free.append(places.pop(numbers[at]))
            numbers[at] = free[-1]
        else:
            place = free.pop() if free else len(places)
            places[numbers[at]] = numbers[at] = place
    answers[steps] = numbers
