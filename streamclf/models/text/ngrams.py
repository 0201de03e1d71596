"""Logistic regression on the character n-grams of words, so that inflections and typos count.

The features are the hashed 3-grams and 4-grams of a text's `spelling`, weighted by TF-IDF. One pass
of gradient descent makes poor use of few examples, so the first are kept, and each new one is
followed by some of them (experience replay, Lin 1992).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.features.events import check_slots
from streamclf.features.text.spelling import CODES
from streamclf.jit import (
    Bytes,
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
from streamclf.jit.hashing import GOLDEN_RATIO
from streamclf.models.base import CORRECT, LEARN, PREDICT, Steps
from streamclf.models.erased import Erased
from streamclf.models.opinions import replayed, softmax_errors, write_opinion
from streamclf.persist.state import State

BUCKET_BITS = 15
KEPT = 2048
"""So many examples are replayed. From then on none is kept."""
FEW = 512
"""With more examples, or in a long text, whole words tell two classes apart as well, and faster."""

_OTHER_CLASSES = 0.01
"""A stream has only two classes if the others have less than this share of the examples."""
_REPLAYS = 14  # Fewer would do, but not for examples that come sorted by class.
_RATE, _SHARPNESS = 0.6, 4.0  # A score is so many nats, before the softmax.
_DAMPING = 5.0  # So many rare n-grams are added to a text's length, or one word could be decisive.
_NEGLIGIBLE_ERROR = 0.002
_HEAVIEST = 3.0  # A greater weight would only overshoot.
_KNOWN_SHARE = 0.34
"""A word with no more of its n-grams known is no form of a known word, and is left out."""
_SHIFT = np.uint64(64 - BUCKET_BITS)
_SAME_CODES = np.frombuffer(
    bytes(range(256)).translate(bytes.maketrans(b"013457", b"oieast")), np.uint8
)
"""Digits have the codes of the letters that they are written for."""

_KEPT_TEXT = struct_dtype(key=np.uint64, weight=np.float64, label=np.int64)


class NgramArrays(NamedTuple):
    """What kernels see of an `NgramModel`."""

    weights: NDArray[np.float32]  # [bucket, class]
    texts: NDArray[np.uint32]  # [bucket]: how many examples had it
    examples: Floats  # [class]
    learned: Ints  # [1]: how many examples
    held: Ints  # [1]: how many of them are kept
    kept: StructArray  # [example] of _KEPT_TEXT; one with no weight is gone
    spellings: Bytes  # [example, code]
    # Scratch for the text in hand.
    buckets: NDArray[np.uint16]
    values: NDArray[np.float32]
    present: NDArray[np.bool_]  # [bucket]; false between texts
    scores: NDArray[np.float32]  # [class]
    nats: Floats  # [class]


class NgramModel:
    """Writes its logits to one column, for as long as it has something to add to whole words."""

    def __init__(self, column: int) -> None:
        self._column, buckets = column, 1 << BUCKET_BITS
        self.arrays = NgramArrays(
            weights=np.zeros((buckets, 0), np.float32),
            texts=np.zeros(buckets, np.uint32),
            examples=np.zeros(0),
            learned=np.zeros(1, np.int64),
            held=np.zeros(1, np.int64),
            kept=np.zeros(KEPT, _KEPT_TEXT),
            spellings=np.zeros((KEPT, CODES), np.uint8),
            buckets=np.zeros(2 * CODES + 2, np.uint16),
            values=np.zeros(2 * CODES + 2, np.float32),
            present=np.zeros(buckets, np.bool_),
            scores=np.zeros(0, np.float32),
            nats=np.zeros(0),
        )

    def resize(self, classes: int) -> None:
        arrays = self.arrays
        if classes > len(arrays.examples):
            room = classes if classes <= 2 else -(-classes // 8) * 8
            self.arrays = arrays._replace(
                weights=grown(arrays.weights, (len(arrays.weights), room)),
                examples=grown(arrays.examples, (room,)),
                scores=np.zeros(room, np.float32),
                nats=np.zeros(room),
            )

    def run(self, steps: Steps, logits: NDArray[np.int16]) -> None:
        _run_steps(self.arrays, steps.head, steps.tokens.view(np.uint8), logits, self._column)

    def forget(self, classes: Ints) -> None:
        arrays = self.arrays
        arrays.weights[:, classes] = arrays.examples[classes] = 0
        self._drop(np.isin(arrays.kept["label"], classes))

    def erase(self, erased: Erased) -> None:
        """A spelling can be read, and is only rehearsed, so a doubtful one goes too."""
        self._drop(erased.possibly_among(self.arrays.kept["key"]))

    def _drop(self, gone: NDArray[np.bool_]) -> None:
        self.arrays.kept[gone] = self.arrays.spellings[gone] = 0

    @property
    def nbytes(self) -> int:
        arrays = self.arrays
        return int(np.count_nonzero(arrays.texts) * arrays.weights.strides[0])

    def state(self, classes: int) -> State:
        arrays = self.arrays
        kept = arrays.held[0]
        return State(
            parameters={"bucket_bits": BUCKET_BITS, "codes": CODES},
            facts={"learned": int(arrays.learned[0])},
            arrays={
                "texts": arrays.texts,
                "weights": arrays.weights[arrays.texts > 0, :classes],
                "examples": arrays.examples[:classes],
                "kept": arrays.kept[:kept],
                "spellings": arrays.spellings[:kept],
            },
        )

    def restore(self, state: State, classes: int) -> None:
        state.require("n-gram model", 1, bucket_bits=BUCKET_BITS, codes=CODES)
        arrays = self.arrays
        arrays.learned[0] = max(int(state.facts["learned"]), 0)
        state.load_into("texts", arrays.texts)
        shape = int(np.count_nonzero(arrays.texts)), classes
        arrays.weights[arrays.texts > 0, :classes] = state.array("weights", np.float32, shape)
        state.load_into("examples", arrays.examples[:classes])
        arrays.held[0] = kept = min(len(state.arrays["kept"]), arrays.learned[0])
        state.load_into("kept", arrays.kept[:kept])
        state.load_into("spellings", arrays.spellings[:kept])
        check_slots(arrays.kept["label"][:kept], classes, least=0)


@routine
def _extract(model: NgramArrays, codes: Bytes, counted: bool) -> int:
    """Fill `buckets` with a text's known n-grams, and `values`; return how many there are.

    An example that is `counted` here makes all its n-grams known.
    """
    count = word = ngrams = known = letters = latest = 0
    for at in range(len(codes) + 1):
        code = int64(_SAME_CODES[codes[at]]) if at < len(codes) else 0
        if not code and not letters:
            continue
        latest, letters = (latest << 8 | code) & 0xFFFFFFFF, letters + 1
        for size in range(3, min(letters + 1, 4) + 1):
            ngram = np.uint64(latest & (1 << 8 * size) - 1 | size << 32)
            bucket = ngram * GOLDEN_RATIO >> _SHIFT
            model.texts[bucket] += counted and not model.present[bucket]
            ngrams, known = ngrams + 1, known + (model.texts[bucket] > 0)
            if model.texts[bucket] and not model.present[bucket]:
                model.present[bucket], model.buckets[count] = True, bucket
                count += 1
        if not code:
            while count > word and known <= _KNOWN_SHARE * ngrams:
                count -= 1
                model.present[model.buckets[count]] = False
            word, ngrams, known, letters, latest = count, 0, 0, 0, 0
    squares = _DAMPING * (1.0 + math.log(model.learned[0] + 1.0)) ** 2
    for at in range(count):
        model.present[model.buckets[at]] = False
        rarity = (model.learned[0] + 1.0) / (model.texts[model.buckets[at]] + 1.0)
        model.values[at] = 1.0 + math.log(np.float32(rarity))
        squares += model.values[at] * model.values[at]
    for at in range(count):
        model.values[at] /= np.float32(math.sqrt(squares))
    return count


@routine
def _score(model: NgramArrays, count: int, classes: int) -> None:
    """Fill `nats` for the text that was extracted."""
    scores = model.scores
    for c in range(len(scores)):
        scores[c] = 0
    for at in range(count):
        weights, value = model.weights[model.buckets[at]], model.values[at]
        for c in range(np.uint64(len(scores))):
            scores[c] += value * weights[c]
    for c in range(classes):
        model.nats[c] = _SHARPNESS * scores[c]


@routine
def _descend(
    model: NgramArrays, codes: Bytes, counted: bool, label: int, weight: float, classes: int
) -> None:
    """Take one step down the log loss of an example."""
    count = _extract(model, codes, counted)
    _score(model, count, classes)
    softmax_errors(model.nats, model.examples, classes, label)
    for c in range(classes):
        if abs(model.nats[c]) > _NEGLIGIBLE_ERROR:
            change = np.float32(_RATE * min(weight, _HEAVIEST) * model.nats[c])
            for at in range(count):
                model.weights[model.buckets[at], c] += change * model.values[at]


@inline
def _has_more_classes(examples: Floats, classes: int) -> bool:
    most = second = total = 0.0
    for c in range(classes):
        most, second = max(most, examples[c]), max(second, min(most, examples[c]))
        total += examples[c]
    return bool(total - most - second > _OTHER_CLASSES * total)


@inline
def _learn(model: NgramArrays, codes: Bytes, step: Struct) -> None:
    """Learn an example and, while they are few, keep it and replay others."""
    classes, number, held = int64(step.classes), model.learned[0], model.held[0]
    model.learned[0] += 1
    _descend(model, codes, True, int64(step.label), step.weight, classes)
    model.held[0] = held + 1 if number < KEPT else 0
    if number < KEPT:
        kept = model.kept[held]
        kept.key, kept.label, kept.weight = step.key, step.label, step.weight
        for at in range(CODES):
            model.spellings[held, at] = codes[at] if at < len(codes) else 0
        for turn in range(_REPLAYS):
            other = replayed(number, turn, held + 1)
            kept = model.kept[other]
            _descend(model, model.spellings[other], False, kept.label, kept.weight, classes)


@inline
def _correct(model: NgramArrays, codes: Bytes, step: Struct) -> None:
    """Relabel an example. One that is kept may have been replayed, and gets as many steps."""
    turns = 1
    for at in range(model.held[0] - 1, -1, -1):
        if model.kept[at].key == step.key:
            model.kept[at].label, model.kept[at].weight, turns = step.label, step.weight, _REPLAYS
            break
    for _ in range(turns):
        _descend(model, codes, False, int64(step.label), step.weight, int64(step.classes))


@monomorphic
@kernel
def _run_steps(
    model: NgramArrays, head: StructArray, tokens: Bytes, logits: NDArray[np.int16], column: int
) -> None:
    for index, step in enumerate(head):
        if not step.spelling or not step.action:
            continue
        codes = tokens[4 * step.last_token : 4 * (step.last_token + step.spelling)][:CODES]
        classes, is_young = int64(step.classes), model.learned[0] < FEW
        useful = _has_more_classes(model.examples, classes) or (is_young and len(codes) < CODES)
        if step.action & PREDICT and useful and model.learned[0]:
            _score(model, _extract(model, codes, False), classes)
            write_opinion(model.nats, model.examples, classes, logits[index], column)
        if step.action & CORRECT:
            model.examples[step.previous] = max(model.examples[step.previous] - 1.0, 0.0)
        if step.action & (LEARN | CORRECT):
            model.examples[step.label] += 1.0
            if not useful:
                model.held[0] *= is_young
            elif step.action & LEARN:
                _learn(model, codes, step)
            else:
                _correct(model, codes, step)
