"""The default model as the engine sees it: this class owns the arrays and runs the stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.jit.arrays import adopt, grown, named
from streamclf.models.base import LEARN, PREDICT, Answers, Model, NameLookup, Steps
from streamclf.models.bayes import NaiveBayes
from streamclf.models.ensemble import census, insight, memory, metric, network
from streamclf.models.ensemble.decision import Stackers, decide, new_stackers
from streamclf.models.ensemble.habits import HABIT
from streamclf.models.ensemble.members import MEMBERS, MEMO_WIDTH, SOURCES
from streamclf.models.ensemble.neighbours import consult_neighbours
from streamclf.models.ensemble.scratch import Scratch
from streamclf.models.ensemble.screen import PACE, Screen, screen_steps
from streamclf.models.ensemble.search import new_search
from streamclf.models.stacker import standings
from streamclf.models.text.memory import MEMBERS as TEXT_MEMBERS
from streamclf.persist.state import State

_FADING = 0.05
_VARIANCE_FLOOR = 1e-3
_PARTS = ("screen", "memory", "metric", "network", "census")


def _with_slack(size: int) -> int:
    """`size` rounded up by an eighth at most, so that a new name rarely costs a copy."""
    step = 1 << max(int(size).bit_length() - 4, 0)
    return -(-size // step) * step


class Ensemble(Model):
    """Each member takes a whole run of steps and leaves its evidence in the memos; the stacker,
    last, turns that into answers. Text has a model of its own, made when text is first learned.
    """

    rich_tokens = reports_drift = learns_from_answers = True
    logit_names = (*(f"text_{name}" for name in TEXT_MEMBERS), *MEMBERS, *SOURCES)
    recent_ids = 4 * memory.SLOTS

    def __init__(self, config: Config) -> None:
        self._config = config
        self._screen = Screen(np.zeros(0, HABIT), np.zeros(1, PACE), config.kafka.shards > 1)
        self._memory = memory.empty_memory()
        self._metric = metric.empty_metric()
        self._network = network.empty_network()
        self._census = census.empty_census()
        self._stackers = new_stackers()
        self._lasting = NaiveBayes(config, floor=_VARIANCE_FLOOR)
        self._fading = NaiveBayes(config, fading=_FADING, floor=_VARIANCE_FLOOR)
        self._text: Model | None = None
        self._set_size(0, 0)

    def resize(self, columns: int, classes: int) -> None:
        size = max(_with_slack(columns), self._size[0]), max(_with_slack(classes), self._size[1])
        if size != self._size:
            self._set_size(*size)

    def _set_size(self, columns: int, classes: int) -> None:
        self._size = columns, classes
        self._screen = self._screen._replace(habits=grown(self._screen.habits, (columns,)))
        self._memory = memory.resized_memory(self._memory, columns, classes)
        self._metric = metric.resized_metric(self._metric, columns)
        self._network = network.resized_network(self._network, columns, classes)
        self._census = census.resized_census(self._census, classes)
        self._passes = network.new_passes(columns, classes)
        self._search = new_search(columns, classes)
        self._scratch = Scratch(classes)
        for model in self._models().values():
            model.resize(columns, classes)

    def _models(self) -> dict[str, Model]:
        models: dict[str, Model] = {"lasting": self._lasting, "fading": self._fading}
        return models | ({"text": self._text} if self._text else {})

    def bind_names(self, names: NameLookup) -> None:
        """No setting of this model names a field or a class."""

    def run(self, steps: Steps, answers: Answers) -> None:
        head = steps.head
        if self._text is None and len(steps.tokens):
            texts = (head["action"] & LEARN > 0) & (head["first_token"] < head["last_token"])
            if texts.any():
                start = int(texts.argmax())
                self._take_part(steps, answers, slice(start))
                self._start_text()
                return self._take_part(steps, answers, slice(start, None))
        self._take(steps, answers)

    def _take_part(self, steps: Steps, answers: Answers, part: slice) -> None:
        head = np.zeros_like(steps.head)  # Rows keep their numbers, which `origin` refers to.
        head[part] = steps.head[part]
        self._take(steps._replace(head=head), answers)
        steps.head[part] = head[part]

    def _start_text(self) -> None:
        from streamclf.models.text import TextModel

        self._text = TextModel(self._config)
        self._text.resize(*self._size)

    def _take(self, steps: Steps, answers: Answers) -> None:
        screened, cells, opinions = self._scratch.fitting(steps.head)
        if screen_steps(steps.head, steps.values, answers.logits, self._screen, screened):
            head, values, logits = screened.head, screened.values, answers.logits
            halves = Steps(screened.halves, values, steps.tokens)
            self._lasting.run(halves, Answers(opinions.lasting, logits))
            consult_neighbours(
                head, values, cells, logits, self._memory, self._metric, self._search
            )
            network.consult_network(head, cells, logits, self._network, self._passes)
            self._fading.run(Steps(head, values, steps.tokens), Answers(opinions.fading, logits))
        if self._text:
            self._text.run(steps._replace(head=screened.whole), answers)
        has_text = self._text is not None
        decide(steps.head, screened, *answers, has_text, self._census, self._stackers, opinions)

    def forget(self, columns: Sequence[int], classes: Sequence[int]) -> None:
        fields, labels = np.array(columns, np.int64), np.array(classes, np.int64)
        self._screen.habits[fields] = 0
        memory.forget_examples(self._memory, fields, labels)
        self._metric.fields[fields] = metric.NEUTRAL
        network.forget_weights(self._network, fields, labels)
        self._census.counts[labels] = self._census.recent[labels] = 0
        self._census.order["labels"] = self._census.counts.sum()
        for model in self._models().values():
            model.forget(columns, classes)

    def explain(self, steps: Steps, index: int, names: NameLookup) -> dict[str, Any]:
        head = steps.head[index : index + 1].copy()
        head["action"] = PREDICT
        step = head[0]
        explanation: dict[str, Any] = {"neighbors": [], "features": [], "words": []}
        if step["first"] < step["last"]:
            screened, cells, _ = self._scratch.fitting(head)
            logits = np.zeros((1, self._size[1], MEMO_WIDTH), np.int16)
            screen_steps(head, steps.values, logits, self._screen, screened)
            event = Steps(screened.head, screened.values, steps.tokens)
            explanation |= self._lasting.explain(event, 0, names)
            consult_neighbours(*event[:2], cells, logits, self._memory, self._metric, self._search)
            explanation["neighbors"] = insight.neighbours(self._memory, self._search, names)
        if self._text and step["first_token"] < step["last_token"]:
            return insight.with_words(explanation, self._text.explain(steps, index, names))
        return explanation

    def describe(self, names: NameLookup) -> dict[str, Any]:
        described = self._lasting.describe(names)
        weights = insight.field_weights(self._screen, self._memory, self._metric, names)
        for name, field in described["fields"].items():
            field |= weights.get(name, {})
        text = self._text.describe(names) if self._text else {}
        fields = text.get("fields", {}) | described["fields"]
        return text | described | {"fields": fields} | self.report()

    def report(self) -> dict[str, Any]:
        members, sources = self._stackers
        text = self._text.report().get("members", {}) if self._text else {}
        if text and not self._memory.cursor["stored"][0]:
            return {"members": text}
        table = standings(members, MEMBERS)
        if text:
            table |= standings(sources, SOURCES) | {f"text_{name}": text[name] for name in text}
        return {"members": table}

    @property
    def nbytes(self) -> int:
        return self.state().nbytes

    def state(self) -> State:
        return State(arrays=self._arrays())

    def restore(self, state: State) -> None:
        self._adopt_arrays(state.arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        state: dict[str, NDArray[Any]] = {}
        for part in _PARTS:
            state |= named(part, getattr(self, f"_{part}"))
        state |= named("members", self._stackers.members) | named("sources", self._stackers.sources)
        for prefix, model in self._models().items():
            state |= {f"{prefix}.{name}": array for name, array in model.state().arrays.items()}
        return state

    def _adopt_arrays(self, state: Mapping[str, NDArray[Any]]) -> None:
        for part in _PARTS:
            setattr(self, f"_{part}", adopt(part, getattr(self, f"_{part}"), state))
        self._memory = memory.resized_memory(self._memory, *self._size)  # Aligns it.
        labels = self._memory.labels
        if labels.min() < memory.VACANT or labels.max() >= len(self._memory.classes):
            raise ValueError("memory.labels has a class out of range")
        members, sources = self._stackers
        self._stackers = Stackers(
            adopt("members", members, state), adopt("sources", sources, state)
        )
        if any(name.startswith("text.") for name in state):
            self._start_text()
        for prefix, model in self._models().items():
            own = (name for name in state if name.startswith(f"{prefix}."))
            model.restore(
                State(arrays={name.removeprefix(f"{prefix}."): state[name] for name in own})
            )
