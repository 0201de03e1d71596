"""Texts as spans and steps, and a small made-up corpus."""

import numpy as np

from streamclf.config import Config
from streamclf.features.text.tokeniser import tokenise
from streamclf.models.base import LEARN, PREDICT, STEP, VALUE, Answers, Steps
from streamclf.models.text import TextModel
from tests.features.text.support import spans_of


def corpus(rng, count, classes=2, length=12):
    """Give texts and their classes. A third of the words are from the class's own vocabulary."""
    labels = rng.integers(classes, size=count)
    ranks, own = rng.zipf(1.3, (count, length)) % 300, rng.random((count, length)) < 1 / 3
    return [
        " ".join(f"c{label}w{n}" if mine else f"w{n}" for n, mine in zip(row, mask, strict=True))
        for label, row, mask in zip(labels, ranks, own, strict=True)
    ], labels


def model_for(classes=2):
    model = TextModel(Config())
    model.resize(0, classes)
    return model


def steps_of(texts, labels=0, action=PREDICT | LEARN, classes=2, mail=False, **columns):
    starts, tokens = tokenise(*spans_of(texts, mail), len(texts), True)
    head = np.zeros(len(texts), STEP)
    head["weight"] = head["previous_weight"] = 1
    head["first_token"], head["last_token"] = starts[:-1], starts[1:]
    columns = {"label": labels, "action": action, "classes": classes, "origin": -1} | columns
    for name, column in columns.items():
        head[name] = column
    return Steps(head, np.zeros(0, VALUE), tokens)


def answers_for(steps):
    shape = len(steps.head), steps.head["classes"].max()
    return Answers(np.zeros(shape), np.zeros((*shape, len(TextModel.logit_names)), np.int16))


def run(model, steps):
    answers = answers_for(steps)
    model.run(steps, answers)
    return answers.proba


def teach(model, texts, labels, **more):
    return run(model, steps_of(texts, labels, **more))


def ask(model, *texts, **more):
    return run(model, steps_of(texts, action=PREDICT, **more))


def letter(text, subject="hello", extra=""):
    return f"From: a@example.org\nSubject: {subject}\n{extra}\n{text}\n".encode()
