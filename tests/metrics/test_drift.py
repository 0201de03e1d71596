"""The drift detector, against River's ADWIN."""

import numpy as np
import pytest
from river import drift

from streamclf.metrics.drift import DriftDetector
from streamclf.persist.format1.metrics import _migrate_drift
from streamclf.persist.snapshot import Snapshot


def rises_by_river(errors):
    adwin, rises, start = drift.ADWIN(), [], 0
    for scored, error in enumerate(errors.tolist(), 1):
        adwin.update(error)
        if adwin.drift_detected:
            rises += [scored] * (adwin.estimation > errors[start:scored].mean()).item()
            start = scored
    return rises


def reopened(detector):
    fresh = DriftDetector()
    fresh.restore(Snapshot.decode(Snapshot({}, detector.state()).encode()).state)
    return fresh


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_the_rises_that_river_finds(seed):
    rng = np.random.default_rng(seed)
    rates = np.repeat(rng.uniform(0, 0.6, 20), rng.integers(100, 3000, 20))
    errors = (rng.random(len(rates)) < rates).astype(np.uint8)
    detector = DriftDetector()
    for begin in range(0, len(errors), 450):
        part = errors[begin : begin + 450]
        detector.update(part, begin + len(part))
        detector = reopened(detector)
    assert detector.at == rises_by_river(errors) != []


def test_a_restore_changes_no_report_however_long_the_calm_before_it():
    found = 0
    for seed in range(8):
        errors = np.random.default_rng(seed).random(500_000) < np.repeat(
            [0.1, 0.11], [300_000, 200_000]
        )
        whole, halves = DriftDetector(), DriftDetector()
        whole.update(errors.view(np.uint8), 500_000)
        halves.update(errors[:300_000].view(np.uint8), 300_000)
        halves = reopened(halves)
        halves.update(errors[300_000:].view(np.uint8), 500_000)
        assert halves.report() == whole.report()
        found += whole.count
    assert found >= 4


@pytest.mark.parametrize("count", [0, 3, 5, 6, 7, 1000, 4097])
def test_the_errors_of_format_1_fall_into_the_same_buckets(count):
    errors, detector = (np.arange(count) % 7 == 0).astype(np.uint8), DriftDetector()
    detector.update(errors, count)
    migrated = DriftDetector()
    migrated.restore(_migrate_drift({"marks": np.array([0]), "errors": errors}))
    ours, theirs = detector.state().arrays, migrated.state().arrays
    in_use = np.arange(ours["errors"].shape[1]) < ours["buckets"][:, None]
    assert ours["buckets"].tolist() == theirs["buckets"].tolist()
    assert ours["errors"][in_use].tolist() == theirs["errors"][in_use].tolist()
