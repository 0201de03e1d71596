"""Room for plans."""

import numpy as np

from streamclf import limits
from streamclf.config import Config
from streamclf.config.section import milliseconds
from streamclf.engine.learner import Learner
from streamclf.engine.plan import CURSOR, ROUTE, TOKENS, VALUES, Plan
from streamclf.features import events
from streamclf.jit import StructArray
from streamclf.models.base import STEP, VALUE, Answers, Steps

_TURNS = 4096
_ANSWER_SLOTS = 1 << 17  # Many classes make for shorter plans, whose answers stay in the cache.
_LESSONS_A_TURN = 3
_NEVER = 1 << 62


class Planner:
    """What an `Outcome` keeps is new in every plan; the rest is used again."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._values, self._tokens = np.zeros(VALUES, VALUE), np.empty(TOKENS, np.uint32)
        self._entry_steps, self._unmatched = np.empty((2, _TURNS), np.int64)
        lessons = _TURNS * _LESSONS_A_TURN
        self._lessons = events.allocate(lessons, VALUES, TOKENS, lessons * 2 * limits.ID_BYTES)

    def begin(
        self, cursors: StructArray, counts: StructArray, row: int, end: int, single: bool = False
    ) -> Plan:
        """An empty plan for some of the rows from `row` to `end`, or for a `single` turn."""
        learner, cursor = self._learner, cursors[0]
        classes = len(learner.classes.names)
        turns = 1 if single else min(_TURNS, _ANSWER_SLOTS // max(classes, 1), end - row + 64)
        cursor.classes, cursor.turns, cursor.wanted = classes, turns, -1
        cursor.row, cursor.stop = row, min(end, row + turns)
        cursor.steps = cursor.values = cursor.tokens = cursor.unmatched = 0
        cursor.last_event = cursor.first_entry = _NEVER
        self._lessons.used[0] = 0
        steps = 2 * turns
        logits = np.empty((steps, classes, len(learner.model.logit_names)), np.int16)
        return Plan(
            Steps(np.empty(steps, STEP), self._values, self._tokens),
            Answers(np.empty((steps, classes)), logits),
            np.empty(steps, ROUTE),
            cursors,
            counts,
            learner.columns,
            learner.ids,
            self._lessons,
            self._entry_steps,
            self._unmatched,
        )


def new_cursor(config: Config) -> StructArray:
    cursor, after = np.zeros(1, CURSOR), config.labels.after
    cursor["after_ms"] = milliseconds(after) if isinstance(after, str) else -1
    cursor["after_events"] = after if isinstance(after, int) else -1
    cursor["default"] = -1
    cursor["patience_ms"] = milliseconds(config.labels.patience)
    cursor["shards"] = config.kafka.shards if config.kafka.bootstrap_servers else 1
    cursor["teach"] = cursor["shards"] > 1
    return cursor
