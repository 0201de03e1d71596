"""The answers that a Python program has been given, until their labels come.

Its calls carry no ids, so an event is known by a checksum. A late label then teaches the stacker
from what the members said at the time, as it does after a join.
"""

import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, struct_dtype
from streamclf.persist.state import State, by_name
from streamclf.records.decode import quick_pack

_MOST_ROWS = 1 << 17
"""An answer takes one more row than it has classes. Past so many, the oldest answers go."""
_SAVED_ANSWER = struct_dtype(serial=np.int64, checksum=np.int64, choice=np.int16, classes=np.int16)


class PendingAnswer(NamedTuple):
    serial: int  # how many events had been asked about, this one included
    checksum: int
    choice: int
    proba: Floats  # [class]
    logits: NDArray[np.int16]  # [class, logit]


def checksum_of(record: Any) -> int:
    """Give -1 for a record of types that only the encoder can read, or refuse."""
    try:
        return zlib.crc32(quick_pack(record))
    except (TypeError, ValueError, OverflowError, RecursionError):
        return -1


class PendingAnswers:
    def __init__(self, logit_names: Sequence[str]) -> None:
        self._logit_names = logit_names
        self.asked = 0
        self._by_serial: OrderedDict[int, PendingAnswer] = OrderedDict()
        self._serials: defaultdict[int, list[int]] = defaultdict(list)
        """By checksum, the oldest first."""
        self._rows = 0

    def add(self, checksum: int, choice: int, proba: Floats, logits: NDArray[np.int16]) -> None:
        """Keep a copy of an answer."""
        if checksum >= 0:
            self.asked += 1
            self._keep(PendingAnswer(self.asked, checksum, choice, proba.copy(), logits.copy()))

    def take_late(self, checksum: int) -> PendingAnswer | None:
        """Drop an event's answer, and give it unless no other event has been asked about since."""
        if checksum not in self._serials:
            return None
        is_prompt = self.is_latest(checksum)
        answer = self._take(checksum, -1 if is_prompt else 0)
        return None if is_prompt else answer

    def is_latest(self, checksum: int) -> bool:
        """Say whether the latest question was about this event, and its answer is pending."""
        latest = self._by_serial.get(self.asked)
        return latest is not None and latest.checksum == checksum

    def _keep(self, answer: PendingAnswer) -> None:
        self._by_serial[answer.serial] = answer
        self._serials[answer.checksum].append(answer.serial)
        self._rows += 1 + len(answer.proba)
        while self._rows > _MOST_ROWS:
            self._take(next(iter(self._by_serial.values())).checksum, 0)

    def _take(self, checksum: int, place: int) -> PendingAnswer:
        answer = self._by_serial.pop(self._serials[checksum].pop(place))
        if not self._serials[checksum]:
            del self._serials[checksum]
        self._rows -= 1 + len(answer.proba)
        return answer

    def state(self) -> State:
        answers, no_logits = self._by_serial.values(), np.zeros((0, len(self._logit_names)), "i2")
        return State(
            parameters={"logit_names": list(self._logit_names)},
            facts={"asked": self.asked},
            arrays={
                "answers": np.array([(*a[:3], len(a.proba)) for a in answers], _SAVED_ANSWER),
                "proba": np.concatenate([np.zeros(0), *(a.proba for a in answers)]),
                "logits": np.concatenate([no_logits, *(a.logits for a in answers)]),
            },
        )

    def restore(self, saved: State) -> None:
        saved.require("list of pending answers", 1)
        self.asked, proba = int(saved.facts["asked"]), saved.array("proba", np.float64)
        logits = saved.array("logits", np.int16, (len(proba), None))
        logits = by_name(logits, saved.parameters["logit_names"], self._logit_names)
        end = 0
        for serial, checksum, choice, classes in saved.array("answers", _SAVED_ANSWER).tolist():
            rows, end = slice(end, end + classes), end + classes
            self._keep(PendingAnswer(serial, checksum, choice, proba[rows], logits[rows]))
