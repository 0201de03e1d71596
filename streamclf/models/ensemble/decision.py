"""The last stage: the members' logits become an answer, and labels teach the stackers.

The *field stacker* combines the members that read fields. For an event that has text, the *source
stacker* then combines that answer, the text model's, and any member with a say in those regimes.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import (
    Floats,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import grown
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import CORRECT, LEARN, PREDICT
from streamclf.models.ensemble.calibration import (
    CALIBRATION_KNOT,
    CALIBRATION_KNOTS,
    LOWEST_LOG_ODDS,
    calibrate,
    update_calibration,
)
from streamclf.models.ensemble.label_statistics import (
    INITIAL_NOISE,
    LABEL_ORDER,
    LabelStatistics,
    allow_for_noise,
    classes_are_mixed,
    count_label,
    shrink_to_priors,
)
from streamclf.models.ensemble.members.interface import Logit, Regime, ScreenedRun
from streamclf.models.example_ring import example_at, rows_of
from streamclf.models.label_noise import credence
from streamclf.models.stacker import (
    LOGIT_UNIT,
    Logits,
    Stacker,
    StackerArrays,
    StackerWeight,
    combine,
    score_members,
    to_logit,
    update_weights,
)
from streamclf.models.stacker_log import (
    ReplayArrays,
    StackerLog,
    due_examples,
    log_correction,
    log_example,
    open_example,
)
from streamclf.persist.state import State

# Each stacker's regimes, with their learning rates. Late labels answer for a stretch of the stream
# that is over, so they move the weights slowly, and in `LATE` never set one member against another.
_FIELD_RATES = {
    Regime.LIVE: 0.07,
    Regime.RECENT: 0.025,
    Regime.LATE: 0.0125,
    Regime.RARE_CLASS: 0.07,
    Regime.SHUFFLED: 0.035,
    Regime.SORTED: 0.0,
}
_SOURCE_RATES = {Regime.TEXT_AND_FIELDS: 0.03, Regime.TEXT_ONLY: 0.03}

_FLOORS = {Regime.LATE: 0.0}  # In the other regimes, a weight may be negative.
_LATE_SHARE = 0.5  # Of its weight in `SHUFFLED`, with which a logit starts in `LATE`.
_RECENT_AGE, _LATE_AGE = 8, 256  # The age of the newest label, in events, from which each holds.
_SEASONED = 512  # Until one of the three has had these labels, the one with the most answers.

_LIVE, _RECENT, _LATE, _RARE_CLASS, _SHUFFLED, _SORTED = range(len(_FIELD_RATES))
_TEXT_AND_FIELDS, _TEXT_ONLY = map(
    list(_SOURCE_RATES).index, (Regime.TEXT_AND_FIELDS, Regime.TEXT_ONLY)
)

_SOURCES = (
    Logit("fields", {Regime.TEXT_AND_FIELDS: 0.5}),
    Logit("text", {Regime.TEXT_AND_FIELDS: 1.0, Regime.TEXT_ONLY: 1.0}),
    # Fields and text each count the prior, so this starts by taking one of them back.
    Logit("prior", {Regime.TEXT_AND_FIELDS: -0.5}),
)
_DELAY = Logit("delay", {})
"""No member's: its first row keeps the event's regime by label age, until its own label comes."""

_FEWEST_LABELS = 20  # On fewer, a run of bad luck could turn every weight negative.
_SUSPICION = 1.8 * LOGIT_UNIT  # The logit of a fifth of the votes.
_RARE_SHARE = 0.005  # A rare class has less than this of the commonest one's recent labels.

LEARNING_REGIMES = struct_dtype(
    has_fields=np.bool_,
    live=np.int8,  # the field stacker's regimes that learn from the example, or -1
    stopped=np.int8,
    source=np.int8,  # and the source stacker's
)
"""What the log notes of an example, since regimes are chosen by how things stood at the time."""


class DecisionArrays(NamedTuple):
    """What the kernel sees of a `Decider`."""

    fields: StackerArrays
    sources: StackerArrays
    statistics: LabelStatistics
    knots: StructArray  # [field regime, knot] of CALIBRATION_KNOT
    taught: Floats  # [regime by label age]: how many labels it has learned from
    log: ReplayArrays
    notes: StructArray  # the log's, of LEARNING_REGIMES
    scratch: Floats  # [class]
    known: Floats  # [class]: more scratch
    rare_class_detectors: NDArray[np.uint32]  # their columns of the logits
    fields_column: int
    text_column: int
    prior_column: int
    delay_column: int
    stacks_text: bool  # whether any member joins the text model on events with only text


def _new_stacker(
    logits: Sequence[Logit], rates: Mapping[Regime, float], decay: float, damping: float
) -> Stacker:
    """Build the stacker of those logits that have a say in any of these regimes."""
    columns = {logit.name: at for at, logit in enumerate(logits) if rates.keys() & logit.weights}
    regimes = {
        regime.value: {
            logit.name: StackerWeight(logit.weights[regime], rate, _FLOORS.get(regime, -math.inf))
            for logit in logits
            if regime in logit.weights
        }
        for regime, rate in rates.items()
    }
    return Stacker(columns, regimes, decay, damping)


def _with_delays(logit: Logit) -> Logit:
    """Give a logit that has a say in `LIVE` its weights in the delayed regimes."""
    if Regime.LIVE not in logit.weights:
        return logit
    late = _LATE_SHARE * logit.weights.get(Regime.SHUFFLED, 0.0)
    delayed = {Regime.RECENT: logit.weights[Regime.LIVE], Regime.LATE: late}
    return logit._replace(weights={**delayed, **logit.weights})


class Decider:
    """Turns the members' logits, which fill the first columns, into calibrated probabilities."""

    def __init__(self, member_logits: Sequence[Logit]) -> None:
        logits = [*map(_with_delays, member_logits), *_SOURCES, _DELAY]
        self.logit_names = names = tuple(logit.name for logit in logits)
        self.field_stacker = _new_stacker(logits, _FIELD_RATES, decay=0.999, damping=8.0)
        self.source_stacker = _new_stacker(logits, _SOURCE_RATES, decay=0.9999, damping=1.0)
        detectors = [at for at, logit in enumerate(logits) if logit.detects_rare_classes]
        noise = np.full(len(_FIELD_RATES), INITIAL_NOISE)
        knots = np.zeros((len(_FIELD_RATES), CALIBRATION_KNOTS), CALIBRATION_KNOT)
        stackers = self.field_stacker.learned, self.source_stacker.learned
        taught = np.zeros(_LATE + 1)
        learned = *stackers, noise, taught, np.asarray(knots).view(np.float64).ravel()
        self.log = StackerLog(names, learned, LEARNING_REGIMES)
        self.arrays = DecisionArrays(
            fields=self.field_stacker.arrays,
            sources=self.source_stacker.arrays,
            statistics=LabelStatistics(np.zeros(0), np.zeros(0), np.zeros(1, LABEL_ORDER), noise),
            knots=knots,
            taught=taught,
            log=self.log.arrays,
            notes=self.log.notes,
            scratch=np.zeros(0),
            known=np.zeros(0),
            rare_class_detectors=np.array(detectors, np.uint32),
            fields_column=names.index("fields"),
            text_column=names.index("text"),
            prior_column=names.index("prior"),
            delay_column=names.index(_DELAY.name),
            stacks_text=any(Regime.TEXT_ONLY in logit.weights for logit in member_logits),
        )

    @property
    def usual_regime(self) -> Regime:
        """The regime by label age that has learned from the most labels."""
        return list(_FIELD_RATES)[self.arrays.taught.argmax()]

    def resize(self, classes: int) -> None:
        statistics = self.arrays.statistics
        statistics = statistics._replace(
            counts=grown(statistics.counts, (classes,)), recent=grown(statistics.recent, (classes,))
        )
        scratch, known = np.zeros((2, classes))
        self.arrays = self.arrays._replace(statistics=statistics, scratch=scratch, known=known)

    def run(self, head: StructArray, run: ScreenedRun, begin: int = 0) -> None:
        """Answer the steps of `head` from `begin` on, once every member has taken them."""
        screened = run.given.head, run.fields.head
        decide(head, begin, *screened, *run.answers, run.has_text_answers, self.arrays)

    def forget(self, classes: Ints) -> None:
        statistics = self.arrays.statistics
        statistics.counts[classes] = statistics.recent[classes] = 0
        statistics.order["labels"] = statistics.counts.sum()
        if len(classes):
            self.log.clear()

    def state(self) -> State:
        statistics = self.arrays.statistics
        return State(
            parameters={"regimes": [regime.value for regime in _FIELD_RATES], **_knot_parameters()},
            arrays={
                "class_counts": statistics.counts,
                "recent_shares": statistics.recent,
                "label_order": statistics.order,
                "label_noise": statistics.noise,
                "taught": self.arrays.taught,
                "calibration": self.arrays.knots,
            },
            parts={
                "fields": self.field_stacker.state(),
                "sources": self.source_stacker.state(),
                "log": self.log.state(),
            },
        )

    def restore(self, state: State) -> None:
        state.require("calibration", 1, **_knot_parameters())
        statistics, regimes = self.arrays.statistics, state.parameters["regimes"]
        state.load_into("class_counts", statistics.counts)
        state.load_into("recent_shares", statistics.recent)
        state.load_into("label_order", statistics.order)
        if "taught" in state.arrays:
            state.load_into("taught", self.arrays.taught)
        else:  # It had one regime for labels of any age.
            self.arrays.taught[_LIVE] = statistics.counts.sum()
        noise = state.array("label_noise", np.float64, (len(regimes),))
        knots = state.array("calibration", CALIBRATION_KNOT, (len(regimes), CALIBRATION_KNOTS))
        for at, regime in enumerate(_FIELD_RATES):
            if regime in regimes:
                statistics.noise[at] = noise[regimes.index(regime)]
                self.arrays.knots[at] = knots[regimes.index(regime)]
        self.field_stacker.restore(state.parts["fields"])
        self.source_stacker.restore(state.parts["sources"])
        self.log.restore(state.parts.get("log"), len(statistics.counts))
        notes = self.log.notes
        fields = max(notes["live"].max(), notes["stopped"].max())
        if fields >= len(_FIELD_RATES) or notes["source"].max() >= len(_SOURCE_RATES):
            raise ValueError("the stacker's log has a regime out of range")


def _knot_parameters() -> dict[str, float]:
    return {"knots": CALIBRATION_KNOTS, "lowest_log_odds": LOWEST_LOG_ODDS}


@monomorphic
@kernel
def decide(
    head: StructArray,
    begin: int,
    given: StructArray,
    fields: StructArray,
    proba: Floats,
    logits: NDArray[np.int16],
    has_text_answers: bool,
    decider: DecisionArrays,
) -> None:
    """Answer and learn. `given` and `fields` are the heads of those steps of a `ScreenedRun`."""
    statistics = decider.statistics
    for index in range(begin, len(head)):
        step, screened = head[index], fields[index]
        classes = int64(step.classes)
        has_text = (has_text_answers and step.first_token < step.last_token) or step.vectors > 0
        step.doubt = given[index].doubt
        stacks_text = has_text and decider.stacks_text
        if screened.action & PREDICT:
            if classes:
                age = int64(step.since_label) + step.label_lag
                logits[index, 0, decider.delay_column] = (age >= _RECENT_AGE) + (age >= _LATE_AGE)
            step.choice = _answer(decider, logits[index], proba[index], has_text, screened)
        elif step.action & PREDICT:
            step.choice = given[index].choice if has_text_answers or has_text else -1
            if step.choice < 0:
                step.choice = shrink_to_priors(statistics.counts, 1.0, classes, proba[index])
            elif stacks_text:
                step.choice = _answer_text(decider, logits[index], proba[index], classes)
        if not step.action & (LEARN | CORRECT):
            continue
        row = index if given[index].action & PREDICT else step.origin
        answered = step.action & LEARN != 0 and row >= 0 and proba[row, step.label] > 0
        is_new = answered and (screened.action != 0 or stacks_text)
        if is_new:
            number = log_example(decider.log, given[index], logits[row], proba[row])
            note = decider.notes[number & (len(decider.notes) - 1)]
            _note_regimes(decider, note, logits[row], has_text, screened)
        age = log_correction(decider.log, given[index]) if step.action & CORRECT else int64(0)
        if step.action & CORRECT:
            count_label(statistics, given[index], age)
        first, end = due_examples(decider.log, int64(is_new))
        for number in range(first, end):
            _learn(decider, number)
        if step.action & LEARN:
            count_label(statistics, given[index], age)


@routine
def _live_regime(
    recent: Floats, detectors: NDArray[np.uint32], logits: Logits, classes: int, by_age: int
) -> int:
    """Choose the regime for while labels come.

    Members with short memories always vote against a class that they have hardly seen, and are
    nearly always right. So when those with long ones suspect such a class, other weights decide.
    When labels are late, the long memories lead anyway.
    """
    commonest, rarest = 0.0, 1.0
    for label in range(classes):
        commonest = max(commonest, recent[label])
        for at in range(len(detectors)):
            if logits[label, detectors[at]] > _SUSPICION:
                rarest = min(rarest, recent[label])
    return _RARE_CLASS if rarest < _RARE_SHARE * commonest and by_age != _LATE else by_age


@inline
def _regime_by_age(decider: DecisionArrays, logits: Logits) -> int:
    """Give the regime for the age that the newest label had when an event was predicted."""
    return min(max(int64(logits[0, decider.delay_column]), _LIVE), _LATE)


@inline
def _seasoned(taught: Floats, regime: int) -> int:
    """Give the regime that answers for one by label age: itself, or one that knows better."""
    usual = _LIVE if taught[_LIVE] >= taught[_RECENT] else _RECENT
    usual = _LATE if taught[_LATE] > taught[usual] else usual
    return usual if taught[regime] < min(taught[usual], _SEASONED) else regime


@inline
def _stopped_regime(statistics: LabelStatistics, classes: int) -> int:
    """Choose the regime for when labels have stopped.

    Unless the latest were a fair mix of them all, whatever learns by gradient descent leans to the
    last classes, and no score on the stream says how far to trust it.
    """
    return _SHUFFLED if classes_are_mixed(statistics, classes) else _SORTED


@inline
def _answer(
    decider: DecisionArrays, logits: Logits, proba: Floats, has_text: bool, step: Struct
) -> int:
    """Answer an event that has fields. If it `has_text`, `proba` holds the text model's answer."""
    statistics = decider.statistics
    classes, counts = int64(step.classes), statistics.counts
    # Until some class comes back after another, the latest labels say nothing of other events.
    if statistics.order[0].returns and not step.since_label:
        by_age = _seasoned(decider.taught, _regime_by_age(decider, logits))
        detectors = decider.rare_class_detectors
        regime = _live_regime(statistics.recent, detectors, logits, classes, by_age)
    else:
        regime = _stopped_regime(statistics, classes)
    if has_text:
        text, prior = decider.text_column, decider.prior_column
        _write_source(proba, classes, logits, text)
        shrink_to_priors(counts, 1.0, classes, proba)
        _write_source(proba, classes, logits, prior)
        for label in range(classes):
            if logits[label, text] == 0:  # This class never came with text.
                logits[label, text] = logits[label, prior]
    combine(decider.fields, regime, logits, counts, classes, proba)
    if has_text:
        _write_source(proba, classes, logits, decider.fields_column)
        return combine(decider.sources, int64(_TEXT_AND_FIELDS), logits, counts, classes, proba)
    choice = shrink_to_priors(counts, statistics.noise[regime], classes, proba)
    if choice >= 0:
        calibrate(decider.knots[regime], choice, classes, proba)
    return choice


@inline
def _answer_text(decider: DecisionArrays, logits: Logits, proba: Floats, classes: int) -> int:
    """Combine the text model's answer, in `proba`, with the other members that read text."""
    known = decider.scratch
    for label in range(classes):
        known[label] = proba[label]
    _write_source(proba, classes, logits, decider.text_column)
    return combine(decider.sources, int64(_TEXT_ONLY), logits, known, classes, proba)


@routine
def _write_source(proba: Floats, classes: int, logits: Logits, column: int) -> None:
    """Keep probabilities as logits, shifted so that every class that has any is above zero."""
    for label in range(classes):
        if proba[label] > 0:
            logits[label, column] = to_logit(math.log(3.0 + proba[label] * 1e12))


@inline
def _note_regimes(
    decider: DecisionArrays, note: Struct, logits: Logits, has_text: bool, step: Struct
) -> None:
    """Say which regimes learn from an example. `step` has an action if its event has fields."""
    statistics, order = decider.statistics, decider.statistics.order[0]
    classes = int64(step.classes)
    note.has_fields, note.live, note.stopped, note.source = step.action != 0, -1, -1, -1
    if not step.action:
        note.source = _TEXT_ONLY
    elif order.returns and order.labels >= _FEWEST_LABELS:
        by_age, detectors = _regime_by_age(decider, logits), decider.rare_class_detectors
        note.live = _live_regime(statistics.recent, detectors, logits, classes, by_age)
        note.stopped = _SHUFFLED if classes_are_mixed(statistics, classes) else -1
        note.source = _TEXT_AND_FIELDS if has_text else -1


@inline
def _learn(decider: DecisionArrays, number: int) -> None:
    """Move the weights by what they would answer now, to the logits that there were at the time."""
    statistics, known, proba = decider.statistics, decider.known, decider.scratch
    if not open_example(decider.log, number, known):
        return
    example, logits = (
        example_at(decider.log.ring, number),
        decider.log.ring.rows[rows_of(decider.log.ring, number)],
    )
    note = decider.notes[number & (len(decider.notes) - 1)]
    classes, label, weight = len(logits), int64(example.label), np.float64(example.weight)
    if note.has_fields:
        score_members(decider.fields, logits, known, classes, label)
    if _LIVE <= note.live <= _LATE:
        decider.taught[note.live] += 1.0
    for regime in int64(note.live), int64(note.stopped):
        if regime < 0:
            continue
        choice = combine(decider.fields, regime, logits, known, classes, proba)
        prior = min(statistics.counts[choice] / max(statistics.order[0].labels, 1), 1.0)
        confidence = proba[choice] + statistics.noise[regime] * (prior - proba[choice])
        update_calibration(decider.knots[regime], confidence, choice == label, weight)
        allow_for_noise(statistics, regime, classes, label, weight, proba)
        update_weights(decider.fields, regime, logits, proba, classes, label, weight)
    if note.source >= 0:
        score_members(decider.sources, logits, known, classes, label)
        combine(decider.sources, int64(note.source), logits, known, classes, proba)
        weight *= credence(proba, classes, label, number)
        update_weights(decider.sources, int64(note.source), logits, proba, classes, label, weight)
