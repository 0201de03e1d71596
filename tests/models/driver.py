"""Drives any registered model directly, with events written as dictionaries.

A float is a number, a string is a category, and the list of words under "text" is the text.
"""

import zlib
from operator import itemgetter
from pkgutil import resolve_name
from typing import NamedTuple

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.config.models import MODELS
from streamclf.models.base import CORRECT, LEARN, PREDICT, STEP, VALUE, Answers, Steps
from streamclf.persist.snapshot import Snapshot


class Row(NamedTuple):
    """One step. Without an `origin`, an example has been predicted by its own step or by none."""

    action: int
    event: dict
    label: int = 0
    previous: int = 0
    key: int = 0
    origin: int | None = None
    since_label: int = 0
    weight: float = 1.0
    previous_weight: float = 1.0


def code(text):
    return zlib.crc32(text.encode())


class Driver:
    """Also the model's `NameLookup`. Labels are class slots, named "c0", "c1" and so on."""

    def __init__(self, model, classes=2, slack=0, **settings):
        self.config = Config(model=model, **({model: settings} if settings else {}))
        self.model = resolve_name(MODELS[model])(self.config)
        self.classes = [f"c{slot}" for slot in range(classes)]
        self.slack = slack
        self.fields, self.category_names, self.words = {}, {}, {}
        self.examples = []
        self.choices = None

    def field(self, column):
        return list(self.fields)[column][0]

    source = field

    def superseded(self):
        return []

    def columns(self, field):
        return [column for (name, _), column in self.fields.items() if name == field]

    def slot(self, label):
        return self.classes.index(label) if label in self.classes else None

    def categories(self, column):
        return self.category_names.get(column, {})

    def word(self, token):
        return self.words.get(token)

    def events(self, keys):
        return list(map(str, keys))

    def steps(self, rows):
        """Encode `Row`s, or tuples of their fields, and make room for them in the model."""
        rows = [Row(*row) for row in rows]
        values, tokens, value_ends, token_ends = [], [], [0], [0]
        for row in rows:
            own = (self._value(*pair) for pair in row.event.items() if pair[0] != "text")
            values += sorted(own, key=itemgetter(1))
            self.words |= {code(word): word for word in row.event.get("text", [])}
            tokens += map(code, row.event.get("text", []))
            value_ends.append(len(values))
            token_ends.append(len(tokens))
        head = np.zeros(len(rows), STEP)
        head["first"], head["last"] = value_ends[:-1], value_ends[1:]
        head["first_token"], head["last_token"] = token_ends[:-1], token_ends[1:]
        head["classes"] = len(self.classes)
        for name in (
            "action",
            "label",
            "previous",
            "key",
            "since_label",
            "weight",
            "previous_weight",
        ):
            head[name] = [getattr(row, name) for row in rows]
        head["origin"] = [
            (at if row.action & PREDICT else -1) if row.origin is None else row.origin
            for at, row in enumerate(rows)
        ]
        self.resize()
        return Steps(head, np.array(values, VALUE), np.array(tokens, np.uint32))

    def resize(self):
        self.model.resize(len(self.fields) + self.slack, len(self.classes) + self.slack)
        self.model.bind_names(self)

    def _value(self, name, value):
        categorical = isinstance(value, str)
        column = self.fields.setdefault((name, categorical), len(self.fields))
        if categorical:
            spelling, value = value, float(column << 32 | code(value))
            self.category_names.setdefault(column, {})[value] = spelling
        return value, column, categorical

    def run(self, rows):
        """Give the probabilities. The answers start dirty, as the engine's do."""
        steps = self.steps(rows)
        proba = np.full((len(steps.head), len(self.classes) + self.slack), -1.0)
        logits = np.full((*proba.shape, len(self.model.logit_names)), 77, np.int16)
        self.model.run(steps, Answers(proba, logits))
        self.choices = steps.head["choice"].tolist()
        return proba[:, : len(self.classes)]

    def learn(self, examples, action=LEARN):
        """Examples are numbered from zero, and the number is the key."""
        first = len(self.examples)
        self.examples += examples
        numbered = enumerate(self.examples[first:], first)
        return self.run([(action, event, label, 0, key) for key, (event, label) in numbered])

    def stream(self, examples):
        return self.learn(examples, PREDICT | LEARN)

    def correct(self, key, label):
        event, previous = self.examples[key]
        self.examples[key] = event, label
        self.run([(CORRECT, event, label, previous, key)])

    def predict(self, *events):
        return self.run([(PREDICT, event, 0, 0, 0) for event in events])

    def choose(self, event):
        self.predict(event)
        return self.choices[0]

    def explain(self, event):
        steps = self.steps([(PREDICT, event, 0, 0, 0)])
        return msgspec.to_builtins(self.model.explain(steps, 0, self))

    def encoded(self):
        """Give the model's state as the bytes of a snapshot."""
        return Snapshot({}, self.model.state()).encode()

    def state(self):
        """Give the model's state as it is read back from those bytes."""
        return Snapshot.decode(self.encoded()).state

    def reopen(self, state=None):
        """Go on with a new model that has this state, or else the present model's."""
        state = state or self.state()
        self.model = type(self.model)(self.config)
        self.model.resize(len(self.fields) + self.slack, len(self.classes) + self.slack)
        self.model.restore(state)
        self.model.bind_names(self)


def rows_of(table):
    return [{f"x{j}": value for j, value in enumerate(row)} for row in np.asarray(table).tolist()]


def blobs(rng, count, features=4, classes=3):
    """A table of overlapping Gaussian classes, and its labels."""
    labels = rng.integers(classes, size=count)
    table = rng.normal(size=(classes, features))[labels] + rng.normal(size=(count, features))
    return table * rng.uniform(0.1, 100, features), labels


def examples_of(table, labels):
    return list(zip(rows_of(table), labels.tolist(), strict=True))


def mixed(rng, count, classes=3, text=True):
    """Examples with numbers, a coarse one that forces ties, categories and text, some missing."""
    examples = []
    for label in rng.integers(classes, size=count).tolist():
        event = {
            "size": rng.normal(label, 1.0),
            "stamp": 1e12 + rng.normal(label, 3.0),
            "grade": float(rng.integers(3)),
            "colour": f"k{rng.integers(3) + label}",
            "text": [f"w{n}" for n in rng.integers(3 * label, 3 * label + 20, 6 if text else 0)],
        }
        kept = {name: value for name, value in event.items() if rng.random() < 0.85}
        examples.append((kept, label))
    return examples
