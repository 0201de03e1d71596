"""Validation schemes. Each gives a list of rounds, and a round is the steps for one new model."""

import numpy as np

from streamclf.jit import StructArray
from streamclf.models.base import LEARN, PREDICT

Rounds = list[StructArray]


def _as(head: StructArray, action: int) -> StructArray:
    """Copy the steps, with this action."""
    head = head.copy()
    head["action"] = action
    return head


def prequential(head: StructArray) -> Rounds:
    """Predict each example, then learn it."""
    return [_as(head, PREDICT | LEARN)]


def cross_validation(head: StructArray, folds: int) -> Rounds:
    """Split into stratified folds, and predict each with a model of the others."""
    shuffled = np.random.default_rng(0).permutation(len(head))
    fold = np.empty(len(head), np.int64)
    fold[shuffled[np.argsort(head["label"][shuffled], kind="stable")]] = (
        np.arange(len(head)) % folds
    )
    return [
        np.concatenate([_as(head[fold != held], LEARN), _as(head[fold == held], PREDICT)])
        for held in range(folds)
    ]


def resubstitution(head: StructArray, window: int) -> Rounds:
    """Learn every example, then predict the last `window` of them."""
    return [np.concatenate([_as(head, LEARN), _as(head[-window:], PREDICT)])]
