"""Numbers, weights and times near the ends of what floats hold."""

import json

import numpy as np
import pytest

from tests.engine.streams import reopened
from tests.support import batch_of, engine_with, feed, predictions

_SCALES = 5e-324, 1e-310, 1e-300, 1e-160, 1e-100, 1e-40, 1e-20, 1.0, 1e15, 1e19, 1e27


def _extreme_column(rng, size):
    """Draw numbers whose scale may jump."""
    shape = [rng.normal(size=size), rng.integers(-3, 20, size), np.arange(size) % 900]
    scales = rng.choice(_SCALES, 2)[(rng.random(size) < rng.choice([0, 0.01, 0.5])).astype(int)]
    scales = np.sort(scales)[:: rng.choice([1, -1])] if rng.random() < 0.5 else scales
    return (shape[rng.integers(3)] * scales + rng.choice([0, 0, 0, 1e15])).tolist()


@pytest.mark.parametrize("seed", [1, 2, 3, 90])
@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
def test_they_spoil_no_answer_and_no_saved_model(model, seed):
    rng, size = np.random.default_rng(seed), 700
    options = {"fields.weight": "w", "fields.time": "t", "fields.tenant": "g", "fields.vector": "v"}
    options |= {"verdicts.rate": 0.1, "fields.keys": ["k", "x0"], "metrics.by": "g"}
    settings = {key: value for key, value in options.items() if rng.random() < 0.4}
    engine = engine_with(settings | {"verdicts.positive": "1"}, model=model)
    columns = {name: _extreme_column(rng, size) for name in ("x0", "x1", "x2", "x3", "t", "w")}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for record, key in zip(records, rng.integers(20, size=size).tolist(), strict=True):
        label = key % 3 if rng.random() < 0.8 else int(rng.integers(3))
        record |= {"k": f"k{key}", "g": key % 2, "w": abs(record["w"]), "label": label}
        record["v"] = [record["x1"], record["x2"]]
    answers = feed(engine, records[: size // 2])
    engine = reopened(engine)
    answers += feed(engine, records[size // 2 :])
    answers += predictions(engine.predict(batch_of(records[:20]), explain=True))
    for answer in answers:
        assert not answer["proba"] or sum(answer["proba"].values()) == pytest.approx(1), settings
    json.dumps([engine.charts(), reopened(engine).describe()], allow_nan=False)


def test_a_range_too_narrow_for_bins_beside_a_vast_one(rng):
    records = [
        {"x": 1e30 * x, "y": 1e-300 * y, "z": 5e-324 * (n % 3), "k": f"k{n % 20}", "label": x > 0.5}
        for n, (x, y) in enumerate(rng.random((3000, 2)).tolist())
    ]
    engine = engine_with(model="auto")
    feed(engine, records)
    assert engine.metrics()["accuracy"] > 0.95
