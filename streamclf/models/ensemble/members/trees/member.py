"""The member that predicts with a forest, and has the next one fitted meanwhile.

A fit *begins* at one count of examples, with the sample as it is then, and is *adopted* at a later
one. Between the two it runs on a thread of its own, and is waited for only if it is not ready. So
no answer depends on how long it took, and a model that is saved in between just fits again.
"""

import math
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit import Floats, Ints, StructArray, inline, kernel, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.models.base import CORRECT, LEARN, PREDICT, NameLookup
from streamclf.models.ensemble.members.interface import Logit, Member, Regime, ScreenedRun
from streamclf.models.ensemble.members.trees.boosting import fit_forest
from streamclf.models.ensemble.members.trees.forest import (
    ABSENT_INPUT,
    MOST_OUTPUTS,
    Forest,
    empty_forest,
    first_input,
    forest_state,
    only_categories,
    restored_forest,
    score_event,
    without,
)
from streamclf.models.ensemble.members.trees.training_sample import (
    TrainingSample,
    add_example,
    amend_example,
    copy_before,
    erase_in_sample,
    forget_in_sample,
    held,
    new_sample,
    restore_sample,
    sample_state,
    thin,
)
from streamclf.models.erased import Erased
from streamclf.models.stacker import Logits, to_logit
from streamclf.persist.state import State

FIT_SCHEDULE = struct_dtype(
    fits=np.int64,  # how many have been adopted
    begun=np.int64,  # the count of examples at which the latest began
    due=np.int64,  # and that at which it is adopted, or else the next begins
    fitting=np.bool_,  # whether the latest has yet to be adopted
)

FIRST_FIT = 256
"""The count of examples at which the first fit begins."""

_GROWTH = 8  # The next fit begins when the examples have grown by one part in so many,
_SHORTEST_GAP, _LONGEST_GAP = 128, 1 << 16  # within these bounds.
_SHORTEST_LAG, _LONGEST_LAG = 64, 1 << 14  # A fit is adopted after half of that gap, within these.
_LEAST_LOG_ODDS = -10.0  # A class that is further behind gets the same logit.
_REGIMES = Regime.LIVE, Regime.SHUFFLED, Regime.SORTED


class TreeBuffers(NamedTuple):
    """Scratch arrays for one prediction."""

    inputs: Floats  # [input]
    reached: NDArray[np.uint32]  # [tree]: a node
    scores: NDArray[np.float32]  # [output]


class TreesMember(Member):
    """Keeps the sample and the schedule of fits, and writes the forest's logit."""

    name = "trees"
    logits = (
        Logit(name, dict.fromkeys(_REGIMES, 0.3) | {Regime.LATE: 0.5, Regime.RARE_CLASS: 0.5}),
    )

    def __init__(self, config: Config, first_column: int) -> None:
        super().__init__(config, first_column)
        self.sample, self.forest = new_sample(), empty_forest()
        self.schedule = np.array([(0, 0, FIRST_FIT, False)], FIT_SCHEDULE)
        self._arrivals = np.zeros(0)  # [class]: its examples since the forest was adopted
        self._fit: tuple[int, Future[Forest]] | None = None  # and the process that runs it
        self._superseded: list[int] = []
        self._left_out: list[int] = []  # the columns that were superseded when the latest fit began
        self.resize(0, 0)

    def resize(self, columns: int, classes: int) -> None:
        self._columns, self._arrivals = columns, grown(self._arrivals, (classes,))
        self._allocate()

    def _allocate(self) -> None:
        inputs = np.full(first_input(self._columns), ABSENT_INPUT)
        reached = np.zeros(len(self.forest.nodes), np.uint32)
        self._buffers = TreeBuffers(inputs, reached, np.zeros(MOST_OUTPUTS, np.float32))

    def bind_names(self, names: NameLookup) -> None:
        """Fitted to a whole sample, trees would judge a superseded key by its future too."""
        self._superseded = list(names.superseded())

    def run(self, run: ScreenedRun) -> None:
        head, values, _ = run.fields
        outputs, done = (run.answers.logits, self.first_column), 0
        schedule, extent = self.schedule[0], self.sample.extent[0]
        added = extent.added
        while done < len(head):
            learned = self.forest, self.sample, self._arrivals, schedule.due
            done = _run_trees(head, values, done, *outputs, *learned, self._buffers)
            while extent.added >= schedule.due or extent.full:
                self._keep_schedule()
        if self._fit is None and schedule.fitting and extent.added > added:
            self._running_fit()  # It was lost to `restore`, `forget` or `erase`.

    def _keep_schedule(self) -> None:
        """Act on a count that is due, or on a sample that is full."""
        schedule, added = self.schedule[0], int(self.sample.extent[0].added)
        if schedule.fitting:  # Thinning would take examples that the fit needs.
            self.forest, self._fit = self._running_fit().result(), None
            self._arrivals[:] = 0
            self._allocate()
            schedule.fits, schedule.fitting = schedule.fits + 1, False
            schedule.due = schedule.begun + _gap_after(schedule.begun)
            return
        thin(self.sample)
        if added >= schedule.due:
            examples = held(self.sample).examples
            examples[["fitted_label", "fitted_weight"]] = examples[["label", "weight"]]
            lag = min(max(_gap_after(added) // 2, _SHORTEST_LAG), _LONGEST_LAG)
            schedule.begun, schedule.due, schedule.fitting = added, added + lag, True
            self._left_out = self._superseded
            self._running_fit()

    def _running_fit(self) -> Future[Forest]:
        """Give the fit that has begun, and start it if need be. No thread outlives a fork."""
        if self._fit is None or self._fit[0] != os.getpid():
            schedule = self.schedule[0]
            sample = copy_before(self.sample, schedule.begun)
            if self._left_out:
                forget_in_sample(sample, np.array(self._left_out), np.empty(0, np.int64))
            arguments = held(sample), self.forest, int(schedule.fits)
            thread = ThreadPoolExecutor(1, thread_name_prefix="trees")
            self._fit = os.getpid(), thread.submit(fit_forest, *arguments)
            thread.shutdown(wait=False)
        return self._fit[1]

    def forget(self, columns: Ints, classes: Ints) -> None:
        forget_in_sample(self.sample, columns, classes)
        self.forest, self._fit = without(self.forest, columns, classes), None
        self._arrivals[classes] = 0

    def erase(self, erased: Erased) -> None:
        if erase_in_sample(self.sample, erased):
            self.forest, self._fit = only_categories(self.forest, held(self.sample).values), None

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*held(self.sample), *self.forest))

    def state(self) -> State:
        return State(
            facts={"left_out": self._left_out},
            arrays={"schedule": self.schedule, "arrivals": self._arrivals},
            parts={"sample": sample_state(self.sample), "forest": forest_state(self.forest)},
        )

    def restore(self, state: State) -> None:
        state.require("trees", 1)
        self._left_out = list(map(int, state.facts["left_out"]))
        state.load_into("schedule", self.schedule)
        state.load_into("arrivals", self._arrivals)
        restore_sample(self.sample, state.parts["sample"], self._columns, len(self._arrivals))
        self.forest = restored_forest(state.parts["forest"], self._columns)
        self._allocate()


def _gap_after(examples: int) -> int:
    return min(max(examples // _GROWTH, _SHORTEST_GAP), _LONGEST_GAP)


@kernel
def _run_trees(
    head: StructArray,
    values: StructArray,
    begin: int,
    logits: NDArray[np.int16],
    column: int,
    forest: Forest,
    sample: TrainingSample,
    arrivals: Floats,
    due: int,
    buffers: TreeBuffers,
) -> int:
    """Take steps from `begin`, until the schedule needs attention. Returns where they end."""
    for index in range(begin, len(head)):
        step = head[index]
        event = values[step.first : step.last]
        if step.action & PREDICT and len(forest.nodes):
            score_event(forest, event, buffers.inputs, buffers.reached, buffers.scores)
            _write_tree_logits(
                forest, buffers.scores, arrivals[: step.classes], logits[index], column
            )
        if step.action & LEARN or (step.action & CORRECT and not amend_example(sample, step)):
            add_example(sample, step, event)
            arrivals[step.label] += 1.0
            if sample.extent[0].added >= due or sample.extent[0].full:
                return index + 1
    return len(head)


@inline
def _write_tree_logits(
    forest: Forest, scores: NDArray[np.float32], arrivals: Floats, logits: Logits, column: int
) -> None:
    """A class that is newer than the forest gets its share of the arrivals, and not a veto."""
    best, total = -math.inf, 1.0
    for label in range(len(arrivals)):
        total += arrivals[label]
        if label < len(forest.outputs) and forest.outputs[label] >= 0:
            best = max(best, forest.priors[label] + scores[forest.outputs[label]])
    for label in range(len(arrivals)):
        if label < len(forest.outputs) and forest.outputs[label] >= 0:
            behind = forest.priors[label] + scores[forest.outputs[label]] - best
        else:
            behind = math.log((arrivals[label] + 1.0) / total)
        logits[label, column] = to_logit(max(behind - _LEAST_LOG_ODDS, 0.0))
