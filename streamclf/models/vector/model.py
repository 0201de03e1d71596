"""The vector model gives each vector of a step to its space, and adds up their scores."""

import numpy as np
from numpy.typing import NDArray

from streamclf.features.vectors import Vector, signature_in, unpack
from streamclf.jit import Ints, Struct
from streamclf.models.base import CORRECT, LEARN, NO_DOUBT, PREDICT, NameLookup, Steps
from streamclf.models.erased import Erased
from streamclf.models.explainable import NearExample
from streamclf.models.opinions import write_opinion
from streamclf.models.vector.space import VectorSpace
from streamclf.persist.state import State

MOST_SPACES = 8
"""A new space then takes the place of the one that has learned least."""

_EXPLAINED = 5  # How many neighbours an explanation lists.
_HALF_TRUST_EXAMPLES = 2.0  # With so many examples, scores count half.


class VectorModel:
    """Writes the logits of the linear model to one column, and the neighbours' to the next.

    Vectors of another field or length are another space, so no odd record can spoil one.
    """

    def __init__(self, first_column: int) -> None:
        self._first_column, self._classes = first_column, 0
        self.spaces: dict[tuple[int, int], VectorSpace] = {}
        """These go by the vectors' key and length."""

    def resize(self, classes: int) -> None:
        self._classes = classes
        for space in self.spaces.values():
            space.resize(classes)

    def run(self, steps: Steps, logits: NDArray[np.int16]) -> None:
        for index in np.flatnonzero(steps.head["vectors"]).tolist():
            step = steps.head[index]
            packed = _packed(steps, step)
            action, vectors = int(step["action"]), list(unpack(packed))
            if action & PREDICT:
                self._answer(step, vectors, logits[index])
            for vector in vectors if action & (LEARN | CORRECT) else ():
                space, key = self._space_for(vector), int(step["key"])
                if action & CORRECT:
                    space.withdraw(key)
                example = int(step["label"]), float(step["weight"]), int(step["classes"])
                space.learn(vector.numbers, key, *example, signature_in(packed))

    def _answer(self, step: Struct, vectors: list[Vector], logits: NDArray[np.int16]) -> None:
        classes, learned = int(step["classes"]), 0
        linear, votes, mass = np.zeros((3, classes))
        for vector in vectors:
            if space := self.spaces.get((vector.key, len(vector.numbers))):
                space.score(vector.numbers, linear, votes)
                mass += space.arrays.mass[:classes]
                learned = max(learned, space.learned)
                if vector.key & 1:  # A field's vector is as good as any known field.
                    step["doubt"] = NO_DOUBT
        trust = learned / (learned + _HALF_TRUST_EXAMPLES)
        for column, nats in enumerate((linear, votes), self._first_column):
            write_opinion(trust * nats, mass, classes, logits, column)

    def _space_for(self, vector: Vector) -> VectorSpace:
        name = vector.key, len(vector.numbers)
        if name not in self.spaces:
            if len(self.spaces) >= MOST_SPACES:
                del self.spaces[min(self.spaces, key=lambda other: self.spaces[other].learned)]
            self.spaces[name] = VectorSpace(len(vector.numbers), self._classes)
        return self.spaces[name]

    def neighbors(self, steps: Steps, names: NameLookup) -> list[NearExample]:
        """List the nearest examples to the one step that has just been predicted."""
        known = ((v.key, len(v.numbers)) for v in unpack(_packed(steps, steps.head[0])))
        spaces = [self.spaces[name] for name in known if name in self.spaces]
        nearest = sorted(example for space in spaces for example in space.nearest(_EXPLAINED))
        return [
            NearExample(names.events([key])[0], distance, names.classes[label])
            for distance, key, label in nearest[:_EXPLAINED]
        ]

    def forget(self, classes: Ints) -> None:
        for space in self.spaces.values():
            space.forget(classes)

    def erase(self, erased: Erased) -> None:
        for space in self.spaces.values():
            space.erase(erased)

    @property
    def nbytes(self) -> int:
        return sum(space.nbytes for space in self.spaces.values())

    def state(self) -> State:
        parts = {str(at): space.state() for at, space in enumerate(self.spaces.values())}
        return State(facts={"spaces": [list(name) for name in self.spaces]}, parts=parts)

    def restore(self, state: State) -> None:
        state.require("vector model", 1)
        for at, (key, length) in enumerate(state.facts["spaces"]):
            saved = state.parts[str(at)]
            if not 0 < length == len(saved.array("centre", np.float64)):
                raise ValueError("a vector space has the wrong length")
            self.spaces[key, length] = space = VectorSpace(length, self._classes)
            space.restore(saved)


def _packed(steps: Steps, step: Struct) -> NDArray[np.uint32]:
    first = int(step["last_token"]) + int(step["spelling"])
    return steps.tokens[first : first + int(step["vectors"])]
