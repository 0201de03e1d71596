"""The network's kernel against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from streamclf.config import Config
from streamclf.models.base import LEARN, PREDICT, STEP
from streamclf.models.ensemble.members import network
from streamclf.models.ensemble.members.encoded_values import ENCODED_VALUE, KNOWN_CATEGORY
from streamclf.models.stacker import LOGIT_UNIT


def test_the_network_descends_its_gradient(rng):
    member = network.NetworkMember(Config(), first_column=0)
    member.resize(2, 5)
    net, buffers = member.weights, member.buffers
    net.rows[:], net.output[:] = rng.normal(size=net.rows.shape), rng.normal(0, 0.2, (5, 34))
    # These are so large that every weight has nearly the same rate.
    net.squared_gradients[:] = net.output[:, -1] = 1e4
    rows, output = net.rows.astype(float), net.output.astype(float)
    head = np.zeros(1, STEP)
    head["weight"] = 1
    head["last"], head["classes"], head["label"], head["action"] = 2, 5, 3, PREDICT | LEARN
    event = np.zeros(2, ENCODED_VALUE)
    event["gate"], event["code"][0], event["kind"][1], event["slot"][1] = 1, 999, KNOWN_CATEGORY, 42
    logits = np.zeros((1, 5, 4), np.int16)
    network.run_network(head, event, logits, 1, net, member.recent, buffers)

    picked = buffers.inputs[:5]
    assert picked["amount"][picked["kind"] == network.BIN].sum() == pytest.approx(1)
    sums = picked["amount"] @ rows[picked["row"]] * np.sqrt(3 / 7)
    hidden = np.maximum(sums[:32], 0)
    scores = np.array([output[:, :32] @ hidden + output[:, 32], sums[32:42:2], sums[33:42:2]])
    expected = np.maximum(scores - scores.max(axis=1, keepdims=True) + 8, 0) / 2
    assert_allclose(logits[0, :, 1:].T / LOGIT_UNIT, expected, atol=2e-3)

    errors = softmax(scores, axis=1) - np.eye(5)[3]
    assert_allclose(
        output[:, :32] - net.output[:, :32], 5e-4 * np.outer(errors[0], hidden), 0.01, 1e-6
    )
    for row, amount, kind in picked.tolist():
        direct = errors[1:].T * [1, kind != network.BIN]
        gradient = amount * np.concatenate([errors[0] @ output[:, :32] * (hidden > 0), direct.flat])
        assert_allclose((rows - net.rows)[row, :42], 4.5e-3 * gradient, 0.01, 1e-6)
