"""A stand-in for a model that keeps the examples an engine hands it, to be run many times."""

import numpy as np

from streamclf.jit import StructArray
from streamclf.models.base import CORRECT, LEARN, STEP, VALUE, Answers, NameLookup, Steps


class Sample:
    """Has as much of `Model` as an engine needs to process records."""

    logit_names = ()
    recent_ids = 0
    rich_tokens = reports_drift = False

    def __init__(self) -> None:
        self.columns = self.classes = self.size = 0
        self._heads = [np.zeros(0, STEP)]
        self._values = [np.zeros(0, VALUE)]
        self._tokens = [np.zeros(0, np.uint32)]
        self._value_count = self._token_count = 0

    def resize(self, columns: int, classes: int) -> None:
        self.columns, self.classes = columns, classes

    def bind_names(self, names: NameLookup) -> None:
        pass

    def report(self) -> dict[str, object]:
        return {}

    def run(self, steps: Steps, answers: Answers) -> None:
        steps.head["choice"], answers.proba[:] = -1, 0
        head = steps.head[steps.head["action"] & (LEARN | CORRECT) > 0]
        values = _take(steps.values, head, "first", "last", self._value_count)
        tokens = _take(steps.tokens, head, "first_token", "last_token", self._token_count)
        self._heads.append(head)
        self._values.append(values)
        self._tokens.append(tokens)
        self._value_count += len(values)
        self._token_count += len(tokens)
        self.size += int(np.count_nonzero(head["action"] & LEARN))

    def forget(self, columns: list[int], classes: list[int]) -> None:
        for values in self._values:
            values["column"][np.isin(values["column"], columns)] = -1
        for head in self._heads:
            head["label"][np.isin(head["label"], classes)] = -1

    def examples(self) -> Steps:
        """In the order learned, each with its final label."""
        head, values = np.concatenate(self._heads), np.concatenate(self._values)
        for at in np.flatnonzero(head["action"] & CORRECT):
            same = (head["key"][:at] == head["key"][at]) & (head["action"][:at] & LEARN > 0)
            head["label"][np.flatnonzero(same)[-1:]] = head["label"][at]
        head = head[(head["action"] & LEARN > 0) & (head["label"] >= 0)]
        kept = values["column"] >= 0
        places = np.concatenate([[0], np.cumsum(kept)])
        head["first"], head["last"] = places[head["first"]], places[head["last"]]
        head["classes"] = self.classes
        return Steps(head, values[kept], np.concatenate(self._tokens))


def _take(items: StructArray, head: StructArray, first: str, last: str, offset: int) -> StructArray:
    """Copy the steps' items end to end, and point `head` at where they will be after `offset`."""
    sizes = head[last] - head[first]
    ends = np.cumsum(sizes)
    taken: StructArray = items[np.arange(sizes.sum()) + np.repeat(head[last] - ends, sizes)]
    head[first], head[last] = offset + ends - sizes, offset + ends
    return taken
