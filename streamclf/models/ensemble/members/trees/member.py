"""The member that predicts with a forest, and has the next one fitted meanwhile.

A fit *begins* at one count of examples, with the sample as it is then, and is *adopted* at a later
one. Between the two it runs on a thread of its own, and is waited for only if it is not ready. So
no answer depends on how long it took, and a model that is saved in between just fits again.
"""

import math
import os
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.background import in_background
from streamclf.config import Config
from streamclf.jit import Floats, Ints, StructArray, inline, kernel, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import CORRECT, LEARN, PREDICT, NameLookup, Steps
from streamclf.models.ensemble.members.interface import Logit, Member, Regime, ScreenedRun
from streamclf.models.ensemble.members.trees.boosting import fit_forest
from streamclf.models.ensemble.members.trees.forest import (
    Forest,
    empty_forest,
    forest_state,
    only_categories,
    restored_forest,
    without,
)
from streamclf.models.ensemble.members.trees.forest_index import (
    ForestIndex,
    ScoringBuffers,
    index_forest,
    new_scoring_buffers,
    score_event,
)
from streamclf.models.ensemble.members.trees.resting import (
    APPRAISED_EXAMPLES,
    REST,
    Appraisal,
    appraise,
    has_changed,
    plan_rest,
)
from streamclf.models.ensemble.members.trees.training_sample import (
    TrainingSample,
    add_example,
    amend_example,
    copy_before,
    erase_in_sample,
    forget_in_sample,
    held,
    latest_steps,
    new_sample,
    restore_sample,
    sample_state,
    thin,
)
from streamclf.models.erased import Erased
from streamclf.models.stacker import LOGIT_UNIT, Logits, to_logit
from streamclf.persist.state import State

FIT_SCHEDULE = struct_dtype(
    fits=np.int64,  # how many have been adopted
    begun=np.int64,  # the count of examples at which the latest began
    due=np.int64,  # and that at which it is adopted, or else the next begins
    amended=np.int64,  # how many of the forest's labels have since been corrected or erased
    fitting=np.bool_,  # whether the latest has yet to be adopted
    afresh=np.bool_,  # whether it keeps none of the forest's trees
)

FIRST_FIT = 256
"""The count of examples at which the first fit begins."""

_GROWTH = 6  # The next fit begins when the examples have grown by one part in so many,
_SLOWING = 1 << 20  # and by their square over this, since fits of a full sample are dear;
_SHORTEST_GAP, _LONGEST_GAP = 128, 1 << 17  # all within these bounds.
_LONGEST_LAG = 1 << 14  # A fit is adopted after half of that gap, or after this;
_LONGEST_PAUSE = 1 << 10  # but a dear one gets all of the gap but this, or replays would wait.
# With these shares of its labels corrected, a forest is fitted afresh at once, and has no say.
_OUTDATING, _DISCREDITING = 0.01, 0.05
_LEAST_LOG_ODDS = -10.0  # A class that is further behind gets the same logit.
_REGIMES = Regime.LIVE, Regime.SHUFFLED, Regime.SORTED

_Fitted = tuple[Forest, ForestIndex]


class TreeArrays(NamedTuple):
    """What the kernel sees of a `TreesMember`."""

    forest: Forest
    forest_index: ForestIndex
    sample: TrainingSample
    schedule: StructArray  # [1] of FIT_SCHEDULE
    arrivals: Floats  # [class]: its examples since the forest was adopted
    buffers: ScoringBuffers


class TreesMember(Member):
    """Keeps the sample and the schedule of fits, and writes the forest's logit."""

    name = "trees"
    logits = (
        Logit(name, dict.fromkeys(_REGIMES, 0.3) | {Regime.LATE: 0.5, Regime.RARE_CLASS: 0.5}),
    )
    needs_stand_ins = True

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self.sample, self.forest = new_sample(), empty_forest()
        self._index = index_forest(self.forest)
        self.schedule = np.array([(0, 0, FIRST_FIT, 0, False, False)], FIT_SCHEDULE)
        self.rest = np.zeros(1, REST)
        self._arrivals = np.zeros(0)
        self._fit: tuple[int, Future[_Fitted]] | None = None  # with the process that runs it
        self._superseded: list[int] = []
        self._left_out: list[int] = []  # the columns that were superseded when the latest fit began
        self.resize(0, 0)

    def resize(self, columns: int, classes: int) -> None:
        self._columns, self._arrivals = columns, grown(self._arrivals, (classes,))
        self._use(self.forest, self._index)

    def _use(self, forest: Forest, index: ForestIndex | None = None) -> None:
        self.forest, self._index = forest, index or index_forest(forest)
        buffers = new_scoring_buffers(self._index, self._columns)
        self._arrays = TreeArrays(
            forest, self._index, self.sample, self.schedule, self._arrivals, buffers
        )

    def bind_names(self, names: NameLookup) -> None:
        """Fitted to a whole sample, trees would judge a superseded key by its future too."""
        self._superseded = list(names.superseded())

    def run(self, run: ScreenedRun) -> None:
        head, values, _ = run.fields
        schedule, extent = self.schedule[0], self.sample.extent[0]
        done, added, logits = 0, extent.added, run.answers.logits
        while done < len(head):
            done = _run_trees(head, values, done, logits, self.first_column, self._arrays)
            while extent.added >= schedule.due or extent.full:
                if schedule.fitting:
                    self._adopt_fit()
                else:
                    self._thin_and_fit()
        if self._fit is None and schedule.fitting and extent.added > added:
            self._running_fit()  # It was lost to `restore`, `forget` or `erase`.

    def _adopt_fit(self) -> None:
        """A full sample brings this forward, since thinning would drop what the fit reads."""
        schedule, examples = self.schedule[0], held(self.sample).examples
        unseen = self._latest(schedule.begun)
        old = self._appraise(unseen)
        self._use(*self._running_fit().result())
        self._fit, self._arrivals[:] = None, 0
        fitted = examples[: np.searchsorted(examples["serial"], schedule.begun)]
        schedule.amended = np.count_nonzero(fitted["label"] != fitted["fitted_label"])
        schedule.fits, schedule.fitting = schedule.fits + 1, False
        schedule.due = schedule.begun + _gap_after(int(schedule.begun))
        if old and (new := self._appraise(unseen)):
            plan_rest(self.rest[0], old, new, is_growing=len(fitted) == schedule.begun)
        else:
            self.rest[0] = 0

    def _latest(self, serial: int) -> Steps:
        oldest = self.sample.extent[0].added - APPRAISED_EXAMPLES
        return latest_steps(self.sample, max(serial, oldest))

    def _appraise(self, examples: Steps) -> Appraisal | None:
        """Score the forest, unless there is none or some of its labels have been amended."""
        head, values, _ = examples
        if not (len(head) and len(self.forest.nodes)) or self.schedule[0].amended:
            return None
        head["classes"] = classes = max(len(self.forest.outputs), head["label"].max() + 1)
        logits = np.zeros((len(head), classes, 1), np.int16)
        _run_trees(head, values, 0, logits, 0, self._arrays)
        return appraise(examples, logits[..., 0] / LOGIT_UNIT)

    def _may_skip_fit(self) -> bool:
        rest, added = self.rest[0], int(self.sample.extent[0].added)
        if rest.skipped >= rest.length:
            return False
        now = self._appraise(self._latest(added - _gap_after(added) // 2))
        return now is not None and not has_changed(rest, now)

    def _thin_and_fit(self) -> None:
        """Thin the sample, and begin a fit if one is due."""
        schedule, added = self.schedule[0], int(self.sample.extent[0].added)
        thin(self.sample)
        if added >= schedule.due and self._may_skip_fit():
            self.rest["skipped"] += 1
            schedule.due = added + _gap_after(added)
        elif added >= schedule.due:
            examples = held(self.sample).examples
            examples["fitted_label"] = examples["label"]
            examples["fitted_weight"] = examples["weight"]
            gap = _gap_after(added)
            lag = min(max(gap // 2, gap - _LONGEST_PAUSE), _LONGEST_LAG)
            schedule.begun, schedule.due, schedule.fitting = added, added + lag, True
            schedule.afresh = schedule.amended > _OUTDATING * len(examples)
            self._left_out = self._superseded
            self._running_fit()

    def _running_fit(self) -> Future[_Fitted]:
        """Give the fit that has begun, and start it if need be. No thread outlives a fork."""
        if self._fit is None or self._fit[0] != os.getpid():
            schedule = self.schedule[0]
            sample = copy_before(self.sample, schedule.begun)
            if self._left_out:
                forget_in_sample(sample, np.array(self._left_out), np.empty(0, np.int64))
            previous = empty_forest() if schedule.afresh else self.forest
            arguments = held(sample), previous, int(schedule.fits)
            self._fit = os.getpid(), in_background("trees", lambda: _fitted(*arguments))
        return self._fit[1]

    def forget(self, columns: Ints, classes: Ints) -> None:
        forget_in_sample(self.sample, columns, classes)
        self._use(without(self.forest, columns, classes))
        self._fit, self._arrivals[classes] = None, 0

    def erase(self, erased: Erased) -> None:
        if count := erase_in_sample(self.sample, erased):
            self.schedule["amended"] += count
            self._use(only_categories(self.forest, held(self.sample).values))
            self._fit = None

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*held(self.sample), *self.forest))

    def state(self) -> State:
        return State(
            facts={"left_out": self._left_out},
            arrays={"schedule": self.schedule, "rest": self.rest, "arrivals": self._arrivals},
            parts={"sample": sample_state(self.sample), "forest": forest_state(self.forest)},
        )

    def restore(self, state: State) -> None:
        state.require("trees", 1)
        self._left_out = list(map(int, state.facts["left_out"]))
        state.load_into("schedule", self.schedule)
        state.load_into("rest", self.rest)
        state.load_into("arrivals", self._arrivals)
        restore_sample(self.sample, state.parts["sample"], self._columns, len(self._arrivals))
        self._use(restored_forest(state.parts["forest"], self._columns))


def _fitted(sample: TrainingSample, previous: Forest, number: int) -> _Fitted:
    forest = fit_forest(sample, previous, number)
    return forest, index_forest(forest)


def _gap_after(examples: int) -> int:
    """Give the count of examples from the beginning of one fit to that of the next."""
    gap = examples // _GROWTH + examples * examples // _SLOWING
    return min(max(gap, _SHORTEST_GAP), _LONGEST_GAP)


@monomorphic
@kernel
def _run_trees(
    head: StructArray,
    values: StructArray,
    begin: int,
    logits: NDArray[np.int16],
    column: int,
    trees: TreeArrays,
) -> int:
    """Take steps from `begin`, until the schedule needs attention. Returns where they end."""
    forest, sample = trees.forest, trees.sample
    schedule, extent = trees.schedule[0], sample.extent[0]
    for index in range(begin, len(head)):
        step = head[index]
        event = values[step.first : step.last]
        if step.action & PREDICT and len(forest.nodes):
            score_event(forest, trees.forest_index, event, trees.buffers)
            trust = max(1.0 - schedule.amended / (_DISCREDITING * extent.examples + 1.0), 0.0)
            trust *= _supported_share(forest.reliance, event)
            _write_tree_logits(trees, trust, logits[index, : step.classes], column)
        if not step.action & (LEARN | CORRECT):
            continue
        amended = amend_example(sample, step) if step.action & CORRECT else -1
        schedule.amended += 0 <= amended < schedule.begun
        if amended < 0:
            add_example(sample, step, event)
            trees.arrivals[step.label] += 1.0
        if not schedule.fitting and schedule.amended > _OUTDATING * extent.examples:
            schedule.due = extent.added
        if extent.added >= schedule.due or extent.full:
            return index + 1
    return len(head)


@inline
def _supported_share(reliance: Floats, event: StructArray) -> float:
    """A tree can only guess without a value that it has always had, as when a source goes down."""
    share = reliance[-1]
    for at in range(len(event)):
        if event[at].column < len(reliance) - 1:
            share += reliance[event[at].column]
    return float(max(share, 0.0))


@inline
def _write_tree_logits(trees: TreeArrays, trust: float, logits: Logits, column: int) -> None:
    """A class that is newer than the forest gets its share of the arrivals, and not a veto."""
    outputs, priors, scores = trees.forest.outputs, trees.forest.priors, trees.buffers.scores
    best, arrived = -math.inf, 1.0
    for label in range(len(logits)):
        arrived += trees.arrivals[label]
        if label < len(outputs) and outputs[label] >= 0:
            best = max(best, priors[label] + scores[outputs[label]])
    for label in range(len(logits)):
        if label < len(outputs) and outputs[label] >= 0:
            behind = priors[label] + scores[outputs[label]] - best
        else:
            behind = math.log((trees.arrivals[label] + 1.0) / arrived)
        logits[label, column] = to_logit(trust * max(behind - _LEAST_LOG_ODDS, 0.0))
