"""Steps made straight from arrays, for timing a model without the engine around it."""

import time

import numpy as np

from scripts.benchmarks.common import synthetic
from streamclf.models.base import LEARN, PREDICT, STEP, VALUE, Answers, Model, Steps


def steps_of(table: np.ndarray, labels: np.ndarray, action: int = PREDICT | LEARN) -> Steps:
    """Make one step for each row of a table of numbers."""
    rows, columns = table.shape
    head, values = np.zeros(rows, STEP), np.zeros(table.size, VALUE)
    head["first"] = np.arange(rows) * columns
    head["last"] = head["first"] + columns
    head["label"], head["classes"], head["action"] = labels, labels.max() + 1, action
    head["weight"] = 1
    head["key"] = head["origin"] = np.arange(rows)
    values["value"], values["column"] = table.ravel(), np.tile(np.arange(columns), rows)
    return Steps(head, values, np.zeros(0, np.uint32))


def synthetic_steps(rows: int, features: int, classes: int, seed: int = 0) -> Steps:
    """Make the steps of the benchmarks' synthetic table."""
    frame = synthetic(rows, features, classes, seed)
    labels = frame["label"].str.slice(1).cast(int).to_numpy()
    return steps_of(frame.drop("label").to_numpy(), labels)


def seconds_each(model: Model, steps: Steps) -> float:
    """Run the steps, and return the processor time that one took."""
    shape = len(steps.head), int(steps.head["classes"].max())
    answers = Answers(np.ones(shape), np.ones((*shape, len(model.logit_names)), np.int16))
    start = time.thread_time()
    model.run(steps, answers)
    return (time.thread_time() - start) / len(steps.head)
