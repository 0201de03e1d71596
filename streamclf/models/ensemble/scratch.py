"""The arrays in which one stage hands a run of steps to the next."""

from typing import NamedTuple

import numpy as np

from streamclf.jit import StructArray
from streamclf.models.base import STEP, VALUE
from streamclf.models.ensemble.cells import CELL
from streamclf.models.ensemble.decision import Opinions
from streamclf.models.ensemble.screen import Screened


class Handover(NamedTuple):
    screened: Screened
    cells: StructArray
    opinions: Opinions


class Scratch:
    """Keeps its arrays from run to run, so that a run of one step allocates nothing."""

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._room = self._allocate(0, 0)

    def fitting(self, head: StructArray) -> Handover:
        steps, values = len(head), int((head["last"] - head["first"]).sum())
        held = len(self._room.screened.head), len(self._room.cells)
        if steps > held[0] or values > held[1]:
            self._room = self._allocate(max(steps, held[0]), max(values, held[1]))
        (whole, active, halves, kept), cells, opinions = self._room
        screened = Screened(whole[:steps], active[:steps], halves[: 2 * steps], kept)
        return Handover(screened, cells, opinions)

    def _allocate(self, steps: int, values: int) -> Handover:
        whole, active, halves = (np.zeros(size, STEP) for size in (steps, steps, 2 * steps))
        lasting, fading = (np.zeros((size, self._classes)) for size in (2 * steps, steps))
        return Handover(
            Screened(whole, active, halves, np.zeros(values, VALUE)),
            np.zeros(values, CELL),
            Opinions(lasting, fading, np.zeros(self._classes)),
        )
