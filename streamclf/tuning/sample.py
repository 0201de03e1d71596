"""A model that only keeps the examples an engine hands it, so that they can be run many times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamclf.jit import StructArray
from streamclf.models.base import CORRECT, LEARN, STEP, VALUE, Answers, Model, NameLookup, Steps
from streamclf.persist.state import State

_VERSION = 1
_FORGOTTEN = -1  # Stands for a column or a class that the engine has taken back.


class Sample(Model):
    """Records each example and correction, and abstains from every prediction."""

    def __init__(self) -> None:
        self.columns = self.classes = 0
        self.size = 0
        """How many examples have come."""
        # The runs of steps, which point into all the runs' values and tokens laid end to end.
        self._runs = [Steps(np.zeros(0, STEP), np.zeros(0, VALUE), np.zeros(0, np.uint32))]
        self._value_count = self._token_count = 0

    def resize(self, columns: int, classes: int) -> None:
        self.columns, self.classes = max(self.columns, columns), max(self.classes, classes)

    def run(self, steps: Steps, answers: Answers) -> None:
        steps.head["choice"], answers.proba[:] = -1, 0
        self._append(steps)

    def _append(self, steps: Steps) -> None:
        head = steps.head[steps.head["action"] & (LEARN | CORRECT) > 0]
        values = _compact(steps.values, head, "first", "last", self._value_count)
        tokens = _compact(steps.tokens, head, "first_token", "last_token", self._token_count)
        self._runs.append(Steps(head, values, tokens))
        self._value_count += len(values)
        self._token_count += len(tokens)
        self.size += int(np.count_nonzero(head["action"] & LEARN))

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        for head, values, _ in self._runs:
            values["column"][np.isin(values["column"], columns)] = _FORGOTTEN
            head["label"][np.isin(head["label"], classes)] = _FORGOTTEN

    def examples(self) -> Steps:
        """Give the examples in the order learned, each with its final label."""
        head, values, tokens = map(np.concatenate, zip(*self._runs, strict=True))
        for at in np.flatnonzero(head["action"] & CORRECT):
            same = (head["key"][:at] == head["key"][at]) & (head["action"][:at] & LEARN > 0)
            head["label"][np.flatnonzero(same)[-1:]] = head["label"][at]
        head = head[(head["action"] & LEARN > 0) & (head["label"] != _FORGOTTEN)]
        kept = values["column"] != _FORGOTTEN
        places = np.concatenate([[0], np.cumsum(kept)])
        head["first"], head["last"] = places[head["first"]], places[head["last"]]
        head["classes"] = self.classes
        return Steps(head, values[kept], tokens)

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        """An abstention has no reasons."""
        return {}

    def describe(self, names: NameLookup) -> dict[str, Any]:
        values, fields = self.examples().values, dict[str, Any]()
        for column, categorical in np.unique(values[["column", "categorical"]]).tolist():
            kind, name = "categorical" if categorical else "numeric", names.field(column)
            fields[name] = {"kind": "mixed" if name in fields else kind}
        return {"fields": fields}

    @property
    def nbytes(self) -> int:
        return (
            self.size * STEP.itemsize + self._value_count * VALUE.itemsize + 4 * self._token_count
        )

    def state(self) -> State:
        return State(_VERSION, arrays=self.examples()._asdict())

    def restore(self, state: State) -> None:
        state.require("sample", _VERSION)
        head, values = state.array("head", STEP), state.array("values", VALUE)
        for slots, end in (head["label"], self.classes), (values["column"], self.columns):
            if ((slots < 0) | (slots >= end)).any():
                raise ValueError("the sample has a label or a column out of range")
        self._append(Steps(head, values, state.array("tokens", np.uint32)))


def _compact(
    items: StructArray, head: StructArray, first: str, last: str, offset: int
) -> StructArray:
    """Copy the steps' items end to end, and point `head` at where they will be after `offset`."""
    sizes = head[last] - head[first]
    ends = np.cumsum(sizes)
    copies: StructArray = items[np.arange(sizes.sum()) + np.repeat(head[last] - ends, sizes)]
    head[first], head[last] = offset + ends - sizes, offset + ends
    return copies
