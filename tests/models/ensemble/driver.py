"""Drives the ensemble directly, on tables of floats in which NaN is missing."""

import numpy as np

from streamclf.config import Config
from streamclf.models.base import LEARN, NO_LABELS, PREDICT, STEP, VALUE, Answers, Steps
from streamclf.models.ensemble import Ensemble


def steps_of(table, labels, classes, action=PREDICT | LEARN, categorical=()):
    present = ~np.isnan(table)
    values = np.zeros(present.sum(), VALUE)
    values["value"], values["column"] = table[present], np.nonzero(present)[1]
    values["categorical"] = np.isin(values["column"], categorical)
    values["value"] += values["categorical"] * (values["column"] + 1) * 2.0**32
    head = np.zeros(len(table), STEP)
    head["weight"] = head["previous_weight"] = 1
    head["last"] = present.sum(axis=1).cumsum()
    head["first"] = head["last"] - present.sum(axis=1)
    head["label"], head["classes"], head["action"] = labels, classes, action
    head["key"] = np.arange(len(table))
    head["origin"] = np.where(head["action"] & PREDICT, np.arange(len(table)), -1)
    return Steps(head, values, np.zeros(0, np.uint32))


def run(model, steps):
    """Give the probabilities. The answers start dirty, as the engine's do."""
    shape = len(steps.head), int(steps.head["classes"].max())
    answers = Answers(
        np.full(shape, np.nan), np.full((*shape, len(model.logit_names)), 77, np.int16)
    )
    model.run(steps, answers)
    return answers.proba


def new_ensemble(columns, classes):
    model = Ensemble(Config())
    model.resize(columns, classes)
    return model


def saved_member(model, name):
    return model.state().parts["members"].parts[name]


class Trained:
    """An ensemble that has been through a table, test then train."""

    def __init__(self, table, labels, categorical=()):
        self.classes, self.categorical = int(labels.max()) + 1, categorical
        self.model = new_ensemble(table.shape[1], self.classes)
        steps = steps_of(table, labels, self.classes, categorical=categorical)
        self.proba = run(self.model, steps)
        self.right = steps.head["choice"] == labels
        self.accuracy = self.right.mean()

    def ask(self, table, since_label=NO_LABELS):
        steps = steps_of(np.array(table, float), 0, self.classes, PREDICT, self.categorical)
        steps.head["since_label"] = since_label
        return run(self.model, steps)

    def score(self, table, labels, since_label=NO_LABELS):
        return (self.ask(table, since_label).argmax(axis=1) == labels).mean()


def clusters(rng, rows, columns=4, classes=3, spread=0.12):
    """Draw from three clusters to a class, the same ones on every call."""
    centres = np.random.default_rng(1).random((3 * classes, columns))
    cluster = rng.integers(len(centres), size=rows)
    return centres[cluster] + rng.normal(0, spread, (rows, columns)), cluster % classes
