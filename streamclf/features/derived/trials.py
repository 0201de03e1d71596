"""A derived feature is on trial until it explains errors that the model makes without it.

The evidence is a histogram of those errors over the feature's values, and the test is the gain of
the best split of it, as in gradient boosting (Chen and Guestrin 2016). With no relation, the gain
of one split is chi-squared with one degree of freedom. So a key that says nothing never reaches
the model, and costs it neither accuracy nor time.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.derived import catalogue
from streamclf.features.derived.catalogue import Derived
from streamclf.features.derived.key_table import CLASSES
from streamclf.jit import Floats, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.persist.state import State

_BINS = 24

TRIAL = struct_dtype(
    key=np.uint64,
    low=np.float64,  # the value at which the first bin begins
    width=np.float64,  # of a bin
    errors=(np.float64, (_BINS, CLASSES)),  # the sum of label less probability; see `_errors`
    variances=(np.float64, (_BINS, CLASSES)),
)

_JURY = struct_dtype(
    information=np.float64,  # the sum of all the variances that there have been
    examples=np.int64,
    shares=(np.float64, CLASSES),  # of the classes among them
    bias=(np.float64, CLASSES),  # the mean of the latest errors
    errors=(np.float64, CLASSES),  # these two are scratch
    variances=(np.float64, CLASSES),
)

_RANGES: dict[int, tuple[float, float]] = {
    catalogue.HOUR: (0, 24), catalogue.WEEKDAY: (0, 24), catalogue.EVENTS: (0, 12),
    catalogue.TOTAL: (0, 12), catalogue.GAP: (0, 21), catalogue.SINCE_REPORTED: (0, 21),
    catalogue.REPORTS: (0, 10), catalogue.SHARE: (0, 5.3), catalogue.RATIO: (0, 5),
}  # fmt: skip
_IN_SPREADS = -4, 4
_BIAS_RATE = 1 / 32
# While the first labels are awaited the model has no answers, and so no errors. What a key explains
# then, the model may soon explain by itself, so it counts for less.
_UNANSWERED = 0.5
_MOST_VARIANCE = 1000.0  # Evidence is halved from here, so a faint effect never passes.


class Trials:
    def __init__(self) -> None:
        self._trials, self._jury = np.zeros(0, TRIAL), np.zeros(1, _JURY)

    @property
    def information(self) -> float:
        """How much the examples so far could tell: a quarter for each that was a toss-up."""
        return float(self._jury[0].information)

    @property
    def examples(self) -> int:
        return int(self._jury[0].examples)

    def hold(self, keys: list[int], ranges: dict[int, tuple[float, float]]) -> None:
        """Try exactly these features, in rising order. `ranges` are numbers', by subject."""
        if keys == self._trials["key"].tolist():
            return
        earlier, self._trials = self._trials, np.zeros(len(keys), TRIAL)
        for trial, key in zip(self._trials, keys, strict=True):
            statistic, field, subject, _ = Derived.of(key)
            low, high = _RANGES.get(statistic, _IN_SPREADS)
            if statistic in (catalogue.PLAIN, catalogue.USUAL):
                low, high = ranges[subject or catalogue.subject_bits(field)]
                low, high = low - (high - low) / 4, high + (high - low) / 4
            trial.key, trial.low, trial.width = key, low, (high - low) / _BINS
        _, old, new = np.intersect1d(earlier["key"], self._trials["key"], return_indices=True)
        self._trials[new] = earlier[old]

    def weigh(
        self, notes: StructArray, steps: StructArray, proba: Floats, bits: NDArray[np.uint32]
    ) -> None:
        _weigh(notes, steps, proba, bits, self._trials, self._jury)

    def gains(self) -> dict[int, float]:
        """Give each feature's gain, and age the evidence."""
        errors, variances = self._trials["errors"], self._trials["variances"]
        left, left_variance = errors.cumsum(axis=1), variances.cumsum(axis=1)
        total, variance = left[:, -1:], left_variance[:, -1:]
        split = left**2 / (left_variance + 1) + (total - left) ** 2 / (variance - left_variance + 1)
        gains = (split - total**2 / (variance + 1)).max(axis=(1, 2), initial=0.0)
        ample = variance.max(axis=(1, 2), initial=0.0) > _MOST_VARIANCE
        errors[ample] /= 2
        variances[ample] /= 2
        return dict(zip(self._trials["key"].tolist(), gains.tolist(), strict=True))

    def retry(self, keys: list[int]) -> None:
        """Drop the evidence for these features."""
        chosen = np.isin(self._trials["key"], np.array(keys, np.uint64))
        self._trials["errors"][chosen] = self._trials["variances"][chosen] = 0

    @property
    def nbytes(self) -> int:
        return self._trials.nbytes

    def state(self) -> State:
        return State(arrays={"trials": self._trials, "jury": self._jury})

    def restore(self, saved: State) -> None:
        saved.require("trials of derived features", 1)
        self._trials = saved.array("trials", TRIAL).copy()
        saved.load_into("jury", self._jury)


@inline
def _variance(error: float, expected: float) -> float:
    """The error's own square keeps an overconfident model from making chance look like proof."""
    return (error * error + expected * (1.0 - expected)) / 2


@inline
def _errors(jury: Struct, label: int, proba: Floats, answered: bool) -> None:
    """Work out an example's errors: the model's, or else those of the classes' frequencies.

    Beyond `CLASSES`, several classes are taken as one.
    """
    jury.examples += 1
    for group in range(CLASSES):
        outcome, expected = 1.0 * (label % CLASSES == group), 0.0
        jury.shares[group] += (outcome - jury.shares[group]) / jury.examples
        for slot in range(group, len(proba), CLASSES):
            expected += proba[slot]
        expected = expected if answered else jury.shares[group]
        error = jury.errors[group] = outcome - expected
        jury.variances[group] = _variance(error, expected)
        jury.information += answered * jury.variances[group] / 2
        jury.bias[group] += _BIAS_RATE * (error - jury.bias[group])


@inline
def _weigh_number(
    trial: Struct, value: float, jury: Struct, label: int, classes: int, answered: bool
) -> None:
    bin_ = int(min((value - trial.low) / trial.width, _BINS - 1.0)) if value > trial.low else 0
    for group in range(min(classes, CLASSES)):
        # Drift gives runs of like errors, which any count that grows would seem to explain.
        error = (jury.errors[group] - jury.bias[group]) * (1.0 if answered else _UNANSWERED)
        variance = jury.variances[group]
        if catalogue.statistic_of(trial.key) <= catalogue.WEEKDAY:
            # While labels are prompt, the latest ones hide what the hour would say without them.
            error = (label % CLASSES == group) - jury.shares[group]
            variance = _variance(error, jury.shares[group])
        trial.errors[bin_, group] += error
        trial.variances[bin_, group] += variance


@inline
def _weigh_latest_label(
    trial: Struct, value: float, label: int, proba: Floats, bits: NDArray[np.uint32]
) -> None:
    """This feature names a class, so its one split is between that class and the rest."""
    for slot in range(len(proba)):
        if catalogue.category(trial.key, np.uint64(bits[slot])) == value:
            error = (label == slot) - proba[slot]
            for side in range(2):
                trial.errors[side, 0] += error if side else -error
                trial.variances[side, 0] += 2 * _variance(error, proba[slot])


@inline
def _find(trials: StructArray, key: np.uint64, low: int) -> int:
    """Give the first trial from `low` on whose key is not less than `key`."""
    while low < len(trials) and trials[low].key < key:
        low += 1
    return low


@kernel
def _weigh(
    notes: StructArray,
    steps: StructArray,
    answers: Floats,
    bits: NDArray[np.uint32],
    trials: StructArray,
    juries: StructArray,
) -> None:
    """Add the errors of the noted examples, whose features come by rising key, to the trials."""
    jury, at, label, proba, answered = juries[0], 0, -1, answers[0], False
    for note in notes:
        if not note.key:
            step = steps[int(note.value)]
            at, label = 0, step.label if step.origin >= 0 else -1
            proba = answers[max(step.origin, 0), : step.classes]
            answered = steps[max(step.origin, 0)].choice >= 0
            if label >= 0:
                _errors(jury, label, proba, answered)
            continue
        at = _find(trials, note.key, at)
        if label < 0 or at == len(trials) or trials[at].key != note.key:
            continue
        if not catalogue.is_categorical(note.key):
            _weigh_number(trials[at], note.value, jury, label, len(proba), answered)
        elif answered:
            _weigh_latest_label(trials[at], note.value, label, proba, bits)
    for group in range(CLASSES):
        jury.errors[group] = jury.variances[group] = 0.0
