"""The table of corrections, against a dictionary."""

import math
from collections import defaultdict

import numpy as np
import pytest

from streamclf.jit import kernel
from streamclf.models.base import STEP, VALUE, Steps
from streamclf.models.tenants import correction


@kernel
def score_and_learn(own, steps, owner, label, error, scores):
    count = correction.extract(own, steps, steps.head[0], owner, label - 3)
    correction.add_scores(own, count, owner, scores)
    correction.update(own, count, owner, label, error)


def test_each_tenant_gets_adagrad_on_its_own_labels_while_the_table_grows(rng):
    own, head = correction.create(), np.zeros(1, STEP)
    head["last_token"] = 4
    weights, errors = defaultdict(float), defaultdict(int)
    for number in range(300):
        tokens = rng.choice(8, 4, replace=False).astype(np.uint32)
        owner, label, error = int(rng.integers(1, 9)), int(rng.integers(2)), rng.uniform(-1, 1)
        scores = np.zeros(2)
        score_and_learn(own, Steps(head, np.zeros(0, VALUE), tokens), owner, label, error, scores)
        expected = [sum(weights[owner, token, c] / 2 for token in tokens) for c in range(2)]
        assert scores == pytest.approx(expected, abs=1e-4)
        for cell in ((owner, token, label) for token in tokens):
            weights[cell] += 3 * error / 2 / math.sqrt(1 + errors[cell] / 64)
            errors[cell] += int(64 * error * error)
        if number == 150:
            own.totals["written"] = correction.FIRST_CELLS
            own = correction.tidied(own)
            assert len(own.cells) > correction.FIRST_CELLS
