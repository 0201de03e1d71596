"""Character n-grams and vectors refine the answer that the text model has made from words.

An event on which neither has an opinion keeps that answer to the bit, and costs next to nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Bytes, Floats, Ints, Struct, StructArray, inline, int64, kernel
from streamclf.jit.arrays import grown
from streamclf.jit.dispatch import monomorphic
from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers, NameLookup, Steps
from streamclf.models.erased import Erased
from streamclf.models.example_ring import example_at, rows_of
from streamclf.models.explainable import NearExample
from streamclf.models.label_noise import credence
from streamclf.models.opinions import write_opinion
from streamclf.models.stacker import (
    Logits,
    MemberReport,
    Stacker,
    StackerArrays,
    StackerWeight,
    combine,
    score_members,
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
from streamclf.models.text.learning import looks_shuffled, update_streak
from streamclf.models.text.ngrams import NgramModel
from streamclf.models.text.text_state import TEXT_PROGRESS
from streamclf.models.vector import VectorModel
from streamclf.persist.state import State

LOGIT_NAMES = "words", "ngrams", "vector_linear", "vector_neighbors"
"""For an event that has no words, the first is the classes' shares of the examples."""
_WORDS, _NGRAMS, _LINEAR = range(3)

_INITIAL_WEIGHTS = {
    # Words alone tell two classes apart well, and many classes poorly.
    "ngrams_two_classes": (0.8, 0.6, 0.0, 0.0),
    "ngrams_more_classes": (0.5, 0.85, 0.0, 0.0),
    "vector_two_classes": (0.8, 0.1, 0.2, 0.1),
    "vector_more_classes": (0.1, 0.4, 0.5, 0.35),
    "vector_without_words": (0.5, 0.0, 0.6, 0.35),
}
_WITH_NGRAMS, _WITH_VECTOR, _WITHOUT_WORDS = 0, 2, 4
_RATE = 0.06
_LEAST_PROBA = 1e-12


class RefinementArrays(NamedTuple):
    """What the kernel sees of a `Refinement`."""

    stacker: StackerArrays
    log: ReplayArrays
    regimes: Bytes  # the log's notes
    examples: Floats  # [class]
    progress: StructArray  # [1] of TEXT_PROGRESS
    # Scratch.
    logits: Logits  # the event's, one for each of `LOGIT_NAMES`
    known: Floats  # [class]
    proba: Floats  # [class]


class Refinement:
    """Holds the two learners and their stacker. Its logits begin at `first_column`."""

    def __init__(self, first_column: int) -> None:
        self._first_column = first_column
        self._ngrams = NgramModel(first_column + _NGRAMS)
        self._vectors = VectorModel(first_column + _LINEAR)
        regimes = {
            regime: {
                n: StackerWeight(w, _RATE, floor=0.0)
                for n, w in zip(LOGIT_NAMES, weights, strict=True)
            }
            for regime, weights in _INITIAL_WEIGHTS.items()
        }
        columns = {name: column for column, name in enumerate(LOGIT_NAMES)}
        self._stacker = Stacker(columns, regimes, decay=0.9999, damping=1.0)
        self._log = StackerLog(LOGIT_NAMES, [self._stacker.learned])
        learned = self._stacker.arrays, self._log.arrays, self._log.notes, np.zeros(0)
        self._arrays = RefinementArrays(*learned, np.zeros(1, TEXT_PROGRESS), *_scratch(0))

    def resize(self, classes: int) -> None:
        stacker, log, regimes, examples, progress, *_ = self._arrays
        examples = grown(examples, (classes,))
        self._arrays = RefinementArrays(
            stacker, log, regimes, examples, progress, *_scratch(classes)
        )
        self._ngrams.resize(classes)
        self._vectors.resize(classes)

    def run(self, steps: Steps, answers: Answers, has_word_answers: bool) -> None:
        """Take steps after the text model, if there is one, has taken them."""
        spelled, with_vectors = _count_kinds(steps.head)
        if spelled:
            self._ngrams.run(steps, answers.logits)
        if with_vectors:
            self._vectors.run(steps, answers.logits)
        if spelled or with_vectors:
            _refine(self._arrays, steps.head, *answers, self._first_column, has_word_answers)

    def neighbors(self, steps: Steps, names: NameLookup) -> list[NearExample]:
        return self._vectors.neighbors(steps, names)

    def forget(self, classes: Ints) -> None:
        if len(classes):
            self._arrays.examples[classes] = 0
            self._log.clear()
            self._ngrams.forget(classes)
            self._vectors.forget(classes)

    def erase(self, erased: Erased) -> None:
        self._ngrams.erase(erased)
        self._vectors.erase(erased)

    def report(self) -> MemberReport:
        """Report on the regime of the latest label, for the learners that have had opinions."""
        latest = self._log.notes[
            (self._log.arrays.ring.position[0].count - 1) % len(self._log.notes)
        ]
        rows = self._stacker.report(list(_INITIAL_WEIGHTS)[latest]).items()
        return {name: row for name, row in rows if row["accuracy"] is not None}

    @property
    def has_learned(self) -> bool:
        return bool(self._arrays.progress[0].learned)

    @property
    def nbytes(self) -> int:
        return self._ngrams.nbytes + self._vectors.nbytes + self._log.nbytes

    def state(self) -> State:
        examples = self._arrays.examples
        return State(
            arrays={"examples": examples, "progress": self._arrays.progress},
            parts={
                "ngrams": self._ngrams.state(len(examples)),
                "vectors": self._vectors.state(),
                "stacker": self._stacker.state(),
                "log": self._log.state(),
            },
        )

    def restore(self, state: State) -> None:
        state.require("refinement of the text model", 1)
        examples = self._arrays.examples
        state.load_into("examples", examples)
        state.load_into("progress", self._arrays.progress)
        self._ngrams.restore(state.parts["ngrams"], len(examples))
        self._vectors.restore(state.parts["vectors"])
        self._stacker.restore(state.parts["stacker"])
        self._log.restore(state.parts["log"], len(examples))
        if self._log.notes.max() >= len(_INITIAL_WEIGHTS):
            raise ValueError("the stacker's log has a regime out of range")


def _scratch(classes: int) -> tuple[Logits, Floats, Floats]:
    return np.zeros((classes, len(LOGIT_NAMES)), np.int16), np.zeros(classes), np.zeros(classes)


@monomorphic
@kernel
def _count_kinds(head: StructArray) -> tuple[int, int]:
    """Count the steps that have a spelling, and those that have vectors."""
    spelled = with_vectors = 0
    for step in head:
        spelled, with_vectors = spelled + (step.spelling > 0), with_vectors + (step.vectors > 0)
    return spelled, with_vectors


@inline
def _take_up(model: RefinementArrays, step: Struct, logits: Logits, first_column: int) -> int:
    """Copy an event's logits, mark the classes that took part, and give its regime."""
    classes, with_vector = 0, step.vectors > 0 and logits[0, first_column + _LINEAR] != 0
    for c in range(step.classes):
        for column in range(model.logits.shape[1]):
            model.logits[c, column] = logits[c, first_column + column]
        model.known[c] = model.logits[c, _WORDS] != 0
        classes += model.logits[c, _WORDS] != 0
    if step.first_token == step.last_token:
        return _WITHOUT_WORDS
    return (_WITH_VECTOR if with_vector else _WITH_NGRAMS) + (classes > 2)


@inline
def _write_words(
    model: RefinementArrays,
    has_words: bool,
    proba: Floats,
    classes: int,
    logits: Logits,
    column: int,
) -> None:
    """Write the answer from the words as logits, with zero for a class that nothing knows."""
    for c in range(classes):
        share = proba[c] if has_words else model.examples[c]
        model.known[c], model.proba[c] = share + model.examples[c], math.log(share + _LEAST_PROBA)
    write_opinion(model.proba, model.known, classes, logits, column)
    for c in range(classes):
        logits[c, column] *= model.known[c] > 0


@inline
def _train_stacker(model: RefinementArrays, new: int) -> None:
    """Learn from the examples that are due, of which so many are `new`."""
    stacker, log, known, proba = model.stacker, model.log, model.known, model.proba
    first, end = due_examples(log, new)
    for number in range(first, end):
        if open_example(log, number, known):
            example, logits = example_at(log.ring, number), log.ring.rows[rows_of(log.ring, number)]
            regime = int64(model.regimes[number % len(model.regimes)])
            classes, label = len(logits), int64(example.label)
            combine(stacker, regime, logits, known, classes, proba)
            score_members(stacker, logits, known, classes, label)
            weight = example.weight * credence(proba, classes, label, number)
            update_weights(stacker, regime, logits, proba, classes, label, weight)


@monomorphic
@kernel
def _refine(
    model: RefinementArrays,
    head: StructArray,
    proba: Floats,
    logits: NDArray[np.int16],
    first_column: int,
    has_word_answers: bool,
) -> None:
    for index, step in enumerate(head):
        if not step.spelling and not step.vectors:
            continue
        classes, words = int64(step.classes), first_column + _WORDS
        if step.action & PREDICT and classes:
            has_words = has_word_answers and step.first_token < step.last_token
            if step.vectors or logits[index, 0, first_column + _NGRAMS]:
                _write_words(model, has_words, proba[index], classes, logits[index], words)
                regime = _take_up(model, step, logits[index], first_column)
                answer = proba[index]
                step.choice = combine(
                    model.stacker, regime, model.logits, model.known, classes, answer
                )
        is_new = False
        if step.action & LEARN:
            row = index if step.action & PREDICT else step.origin
            is_new = row >= 0 and logits[row, step.label, words] != 0
            if is_new or not model.examples[step.label]:
                update_streak(model.progress[0], model.examples, step, classes)
            is_new = is_new and looks_shuffled(model.progress[0])
            if is_new:
                regime = _take_up(model, step, logits[row], first_column)
                number = log_example(model.log, step, model.logits, model.known)
                model.regimes[number % len(model.regimes)] = regime
        elif step.action & CORRECT:
            model.examples[step.previous] = max(model.examples[step.previous] - 1.0, 0.0)
            log_correction(model.log, step)
        if step.action & (LEARN | CORRECT):
            model.examples[step.label] += 1.0
            model.progress[0].learned += 1
        if is_new or step.action & CORRECT:
            _train_stacker(model, int64(is_new))
