"""A space holds the examples of one kind of vector, and the linear model that is made of them.

That model is each class's prototype (Rocchio 1971), corrected by gradient descent on replayed
examples. Each example's part in it is on record, so one that leaves takes its part with it.
"""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.events import check_slots
from streamclf.features.signatures import WORDS, Signatures
from streamclf.features.vectors import Numbers
from streamclf.jit import Floats, Ints
from streamclf.jit.arrays import grown
from streamclf.models.erased import Erased
from streamclf.models.vector import similarity
from streamclf.models.vector.similarity import LANES, VECTOR_EXAMPLE, SpaceArrays
from streamclf.persist.state import State

MOST_EXAMPLES, MOST_NUMBERS = 8192, 6 << 20
"""Past either, the oldest example of the largest class makes room, so rare classes stay known."""

_RESCALE_EVERY = 4096
"""The centre and the scales are fitted at each power of two, and at most so many examples apart."""
_SAMPLE = 1024  # They are fitted to at most twice so many examples.
_PRIOR_EXAMPLES = 4.0
"""A centre at zero, and one scale for all dimensions, count as so many examples."""
_OUTLANDISH = 100.0  # One vector so many times the median in size would decide every scale.
_BY_CLASS = "mass", "sums", "corrections", "lengths"


class VectorSpace:
    def __init__(self, dimensions: int, classes: int) -> None:
        self.learned = 0
        """How many examples it has been given."""
        self._places, self._classes = 0, 0
        self._capacity = min(MOST_EXAMPLES, MOST_NUMBERS // dimensions)
        self._vectors = np.zeros((0, dimensions), np.float32)
        self._signatures = np.zeros((0, WORDS), np.uint32)
        padded = -(-dimensions // LANES) * LANES
        self._code = np.zeros(padded, np.int8)
        self.arrays = SpaceArrays(
            centre=np.zeros(dimensions),
            scale=np.ones(dimensions),
            examples=np.zeros(0, VECTOR_EXAMPLE),
            codes=np.zeros((0, padded), np.int8),
            duals=np.zeros((0, 0), np.float32),
            mass=np.zeros(0),
            sums=np.zeros((0, padded), np.float32),
            corrections=np.zeros((0, padded), np.float32),
            lengths=np.zeros(0),
            unit=np.zeros(padded, np.float32),
            cosines=np.zeros(0),
            nats=np.zeros(0),
        )
        self.resize(classes)

    def resize(self, classes: int, places: int = 0) -> None:
        """Make room for at least so many classes and examples."""
        arrays, self._classes = self.arrays, max(classes, self._classes)
        places = max(places, len(arrays.examples))
        sizes = dict.fromkeys([*_BY_CLASS, "nats"], self._classes)
        sizes |= dict.fromkeys(["examples", "codes", "cosines"], places)
        larger = {
            name: grown(array, (sizes[name], *array.shape[1:]))
            for name, array in arrays._asdict().items()
            if name in sizes
        }
        self.arrays = arrays._replace(duals=grown(arrays.duals, (places, self._classes)), **larger)
        self._vectors = grown(self._vectors, (places, self._vectors.shape[1]))
        self._signatures = grown(self._signatures, (places, WORDS))

    def score(self, numbers: Numbers, linear: Floats, votes: Floats) -> None:
        """Add each class's scores to those of the linear model and of the neighbours."""
        similarity.encode_vector(self.arrays, numbers, self._code)
        similarity.score_vector(self.arrays, self._code, self._places, linear, votes)

    def nearest(self, count: int) -> list[tuple[float, int, int]]:
        """Give the distance, key and class of the examples nearest to the latest vector scored."""
        cosines, examples = self.arrays.cosines[: self._places], self.arrays.examples
        places = [at for at in np.argsort(-cosines, kind="stable")[:count] if examples[at].weight]
        return [
            (max(1.0 - float(cosines[at]), 0.0), int(examples[at].key), int(examples[at].label))
            for at in places
        ]

    def learn(
        self,
        numbers: Numbers,
        key: int,
        label: int,
        weight: float,
        classes: int,
        signature: Signatures,
    ) -> None:
        place = self._free_place()
        self._vectors[place], self._signatures[place] = numbers, signature
        self.arrays.examples[place] = key, self.learned, weight, label
        self.learned += 1
        if self.learned & (self.learned - 1) and self.learned % _RESCALE_EVERY:
            similarity.encode_vector(self.arrays, numbers, self.arrays.codes[place])
            similarity.count_example(self.arrays, place, 1.0)
        else:
            self._rescale()
        similarity.replay(self.arrays, self.learned, self._places, classes)

    def withdraw(self, key: int) -> None:
        """Take out the latest example with this key, if it is still here."""
        examples = self.arrays.examples
        places = np.flatnonzero((examples["key"] == np.uint64(key)) & (examples["weight"] > 0))
        if len(places):
            self._remove(int(places[examples["number"][places].argmax()]))

    def forget(self, classes: Ints) -> None:
        self.arrays.duals[:, classes] = 0
        self._drop(np.isin(self.arrays.examples["label"], classes))

    def erase(self, erased: Erased) -> None:
        if (gone := erased.among_signed(self.arrays.examples["key"], self._signatures)).any():
            self._drop(gone)

    def _drop(self, gone: NDArray[np.bool_]) -> None:
        self.arrays.examples[gone] = self.arrays.duals[gone] = self._vectors[gone] = 0
        self._signatures[gone] = 0
        self._rescale()

    def _remove(self, place: int) -> None:
        similarity.count_example(self.arrays, place, -1.0)
        self.arrays.examples[place] = self.arrays.duals[place] = self._vectors[place] = 0
        self._signatures[place] = 0

    def _free_place(self) -> int:
        examples = self.arrays.examples[: self._places]
        if self._places and not examples[empty := int(examples["weight"].argmin())].weight:
            return empty
        if self._places == self._capacity:
            largest = np.flatnonzero(examples["label"] == np.bincount(examples["label"]).argmax())
            self._remove(oldest := int(largest[examples["number"][largest].argmin()]))
            return oldest
        if self._places == len(self.arrays.examples):
            self.resize(self._classes, min(2 * self._places + 1, self._capacity))
        self._places += 1
        return self._places - 1

    def _rescale(self) -> None:
        """Fit the centre and the scales to the examples, and make the model again from those."""
        arrays, places = self.arrays, self._places
        held = np.flatnonzero(arrays.examples["weight"])
        sample = self._vectors[held[:: max(len(held) // _SAMPLE, 1)]].astype(np.float64)
        arrays.centre[:], arrays.scale[:] = _centre_and_scale(sample)
        for name in _BY_CLASS:
            getattr(arrays, name)[:] = 0
        similarity.recode(arrays, self._vectors[:places])
        similarity.count_examples(arrays, places)

    @property
    def nbytes(self) -> int:
        return self._places * 4 * (self._vectors.shape[1] + self._classes + WORDS)

    def state(self) -> State:
        return State(facts={"learned": self.learned}, arrays=self._saved_arrays())

    def restore(self, state: State) -> None:
        state.require("vector space", 1)
        self.learned = int(state.facts["learned"])
        self._places = len(state.array("examples", VECTOR_EXAMPLE))
        self._capacity = max(self._capacity, self._places)
        self.resize(self._classes, self._places)
        for name, array in self._saved_arrays().items():
            state.load_into(name, array)
        check_slots(self.arrays.examples["label"], self._classes, least=0)
        similarity.recode(self.arrays, self._vectors[: self._places])

    def _saved_arrays(self) -> dict[str, np.ndarray]:
        arrays, dimensions = self.arrays, self._vectors.shape[1]
        return {
            "centre": arrays.centre,
            "scale": arrays.scale,
            "vectors": self._vectors[: self._places],
            "signatures": self._signatures[: self._places],
            "examples": arrays.examples[: self._places],
            "duals": arrays.duals[: self._places],
            "mass": arrays.mass,
            "lengths": arrays.lengths,
            "sums": arrays.sums[:, :dimensions],
            "corrections": arrays.corrections[:, :dimensions],
        }


def _centre_and_scale(sample: Floats) -> tuple[Floats, Floats]:
    """Give each dimension's mean, and one over its spread, without the outlandish vectors."""
    present, sample = ~np.isnan(sample), np.nan_to_num(sample)
    sizes = np.abs(sample).max(axis=1)
    usual = sizes <= _OUTLANDISH * np.sort(sizes)[(len(sizes) - 1) // 2 :][:1].sum()
    present, sample = present[usual], sample[usual]
    count = present.sum(axis=0)
    mean = sample.sum(axis=0) / np.maximum(count, 1)
    squares = (((sample - mean) * present) ** 2).sum(axis=0)
    typical = (
        np.median(squares / np.maximum(count, 1)) or squares.mean() / max(len(sample), 1) or 1.0
    )
    spread = np.sqrt((squares + _PRIOR_EXAMPLES * typical) / (count + _PRIOR_EXAMPLES))
    # The mean of a few examples is too close to each of them to tell their directions.
    doubt = np.clip(mean, -spread, spread) * _PRIOR_EXAMPLES / (count + _PRIOR_EXAMPLES)
    return mean - doubt, 1.0 / spread
