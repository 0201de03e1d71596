"""The first stage: it decides what the members see of each step, and how much work a label gets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import CORRECT, LEARN, PREDICT, STEP, VALUE, Answers, Steps
from streamclf.models.ensemble.id_detection import ID_DETECTOR, is_future_time, update_detector
from streamclf.models.ensemble.members.encoded_values import ENCODED_VALUE
from streamclf.models.ensemble.members.interface import ScreenedRun
from streamclf.persist.state import State

LABEL_PACE = struct_dtype(
    gap=np.float64,  # the longest recent wait for a label, in events
    credit=np.int64,  # how many more examples may be learned without being predicted first
    labels=np.int64,  # how many examples with values have been learned
    examples=np.int64,  # how many of any kind have
    weight=np.float64,  # and their total weight
)

# Labels count as stopped after twice the usual gap and the least pause, or after the longest.
_LEAST_PAUSE, _LONGEST_PAUSE = 32, 2000
_GAP_DECAY = 0.9995  # The share of the gap that outlives a label.
_DENSE_GAP = 8  # With a shorter gap, labels are plentiful.
_FEW_LABELS = 1000  # Up to here, even a replicated example is always worth predicting.
_ENOUGH_LABELS = 20_000  # By then the feature weights have settled.
_CREDIT = 64  # Earned by a label for one of this model's own predictions,
_REPLICATED_CREDIT = 15  # and by predicting a replicated example,
_MOST_CREDIT = 1 << 17  # up to this.
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-4, 1e4  # Members count in single precision.


class ScreenedSteps(NamedTuple):
    """The arrays behind the like-named steps of a `ScreenedRun`."""

    given: StructArray
    fields: StructArray  # `since_label` is 1 once labels have stopped, and otherwise 0
    paired: StructArray
    values: StructArray  # a range of its own for each step, with ids and timestamps last


class Screener:
    """Makes each `ScreenedRun`, in buffers that it keeps so that short runs allocate nothing."""

    def __init__(self) -> None:
        self.detectors = np.zeros(0, ID_DETECTOR)
        self.pace = np.zeros(1, LABEL_PACE)
        self._allocate(0, 0)

    def _allocate(self, steps: int, values: int) -> None:
        given, fields, paired = (np.zeros(length, STEP) for length in (steps, steps, 2 * steps))
        self._buffers = ScreenedSteps(given, fields, paired, np.zeros(values, VALUE))
        self._encoded, self._scaled = np.zeros(values, ENCODED_VALUE), np.zeros(values, VALUE)

    def resize(self, columns: int) -> None:
        self.detectors = grown(self.detectors, (columns,))

    def screen(self, steps: Steps, answers: Answers) -> tuple[ScreenedRun, bool]:
        """Give the run for the members, and say whether any step has values."""
        head, tokens = steps.head, steps.tokens
        count, size = len(head), int((head["last"] - head["first"]).sum())
        held = len(self._buffers.given), len(self._buffers.values)
        if count > held[0] or size > held[1]:
            self._allocate(max(count, held[0]), max(size, held[1]))
        given, fields, paired, values = self._buffers
        screened = ScreenedSteps(given[:count], fields[:count], paired[: 2 * count], values)
        kept, has_categories = screen_steps(
            head, steps.values, answers.logits, self.detectors, self.pace, screened
        )
        run = ScreenedRun(
            Steps(screened.given, steps.values, tokens),
            Steps(screened.fields, values, tokens),
            Steps(screened.paired, values, tokens),
            self._encoded,
            self._scaled,
            answers,
            has_categories,
        )
        return run, kept > 0

    @property
    def has_learned_values(self) -> bool:
        return bool(self.pace["labels"][0])

    def forget(self, columns: Ints) -> None:
        self.detectors[columns] = 0

    def state(self) -> State:
        return State(arrays={"id_detectors": self.detectors, "pace": self.pace})

    def restore(self, state: State) -> None:
        state.require("screening", 1)
        state.load_into("id_detectors", self.detectors)
        state.load_into("pace", self.pace)


@monomorphic
@kernel
def screen_steps(
    head: StructArray,
    values: StructArray,
    logits: NDArray[np.int16],
    detectors: StructArray,
    label_pace: StructArray,
    screened: ScreenedSteps,
) -> tuple[int, bool]:
    """Fill `screened`, blank the logits to be written, and show the detectors what is learned.

    Returns how many values there are, and whether any is a category.
    """
    pace, end = label_pace[0], 0
    for index in range(len(head)):
        step = head[index]
        screened.given[index] = step
        if step.action & (LEARN | CORRECT):
            _normalise_weights(pace, screened.given[index])
        screened.fields[index] = screened.given[index]
        kept = screened.fields[index]
        kept.since_label = step.since_label >= min(_LEAST_PAUSE + 2.0 * pace.gap, _LONGEST_PAUSE)
        if step.first == step.last:
            kept.action = 0
        kept.first = kept.last = end
        kept.last_token = kept.first_token
        if kept.action:
            end = _copy_values(values[step.first : step.last], detectors, kept, screened.values)
        if kept.action & LEARN:
            _budget_example(pace, index, kept, screened.given[index])
            for at in range(step.first, step.last):
                if not values[at].categorical:
                    update_detector(detectors[values[at].column], values[at].value)
        screened.paired[2 * index] = screened.paired[2 * index + 1] = kept
        predicting, learning = screened.paired[2 * index], screened.paired[2 * index + 1]
        predicting.action, learning.action = kept.action & PREDICT, kept.action & ~PREDICT
        learning.last = end
        if screened.given[index].action & PREDICT:
            for label in range(step.classes):
                for column in range(np.uint64(logits.shape[2])):
                    logits[index, label, column] = 0
    for at in range(end):
        if screened.values[at].categorical:
            return end, True
    return end, False


@inline
def _normalise_weights(pace: Struct, step: Struct) -> None:
    """Divide a step's weights by the mean so far, so that their units change no answer."""
    if step.action & LEARN or not pace.examples:
        pace.examples += 1
        pace.weight += step.weight
    mean = pace.weight / pace.examples
    step.weight = min(max(step.weight / mean, _LEAST_WEIGHT), _MOST_WEIGHT)
    step.previous_weight = min(max(step.previous_weight / mean, _LEAST_WEIGHT), _MOST_WEIGHT)


@inline
def _copy_values(
    source: StructArray, detectors: StructArray, kept: Struct, target: StructArray
) -> int:
    """Copy a step's values with ids and timestamps last, and return where they end.

    `kept` is cut short of those, unless it has no other values.
    """
    front = kept.first
    back = end = front + len(source)
    for at in range(len(source)):
        detector = detectors[source[at].column]
        if detector.is_id or (kept.since_label and is_future_time(detector, source[at].value)):
            back -= 1
            target[back] = source[at]
        else:
            target[front] = source[at]
            front += 1
    kept.last = front if front > kept.first else end
    return int(end)


@inline
def _budget_example(pace: Struct, index: int, kept: Struct, given: Struct) -> None:
    """Decide how much work an example that this model never predicted is worth.

    If none of its own predictions are getting labels, it predicts the example, so that the stacker
    can learn. But searching is the cost that shards divide, so a replicated example is predicted
    only now and then. Otherwise it is searched for, which an `origin` asks of the neighbours, only
    while labels are plentiful and the feature weights have yet to settle.
    """
    pace.gap = max(_GAP_DECAY * pace.gap, min(given.since_label, _LONGEST_PAUSE), 1e-9)
    pace.labels += 1
    if kept.action & PREDICT or kept.origin >= 0:
        pace.credit = min(pace.credit + _CREDIT, _MOST_CREDIT)
    elif pace.credit <= 0:
        kept.action = given.action = PREDICT | LEARN
        given.origin = index
        pace.credit = _REPLICATED_CREDIT if given.replicated and pace.labels > _FEW_LABELS else 0
    else:
        pace.credit -= 1
        plentiful = pace.credit > _REPLICATED_CREDIT and pace.gap < _DENSE_GAP
        if plentiful and pace.labels < _ENOUGH_LABELS:
            kept.origin = index
