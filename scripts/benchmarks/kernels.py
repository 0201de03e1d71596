"""How far each hot kernel is from what this processor can do.

A kernel's limit is the time of the one resource that its method cannot do without, measured by a
bare loop in the same run. The kernel's own time is for all its work on an event.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pkgutil import resolve_name

import numpy as np
from numba import njit

from scripts.benchmarks.common import print_table
from scripts.benchmarks.steps import seconds_each, synthetic_steps
from streamclf.config import Config
from streamclf.config.models import MODELS
from streamclf.features.text.scanner import TEXT_SPAN
from streamclf.features.text.tokeniser import tokenise
from streamclf.jit import hashing, simd
from streamclf.models.ensemble.members.neighbors.example_memory import SLOTS
from streamclf.models.knn.indexes import QUANTISE_FROM
from streamclf.models.knn.window import empty_blocks

SHAPES = [(8, 2), (54, 7)]
WINDOW = 1000


@njit
def _read(memory, rounds):
    most = simd.filled(np.float32(0), 64)
    for _ in range(rounds):
        for at in range(0, len(memory) - 63, 64):
            most = simd.maximum(simd.load(memory, (at,), 64), most)
    return simd.lowest(most)


@njit
def _accumulate(start, rounds):
    sums = simd.load(start, (0,), 64)
    for _ in range(rounds):
        sums = simd.multiply_add(sums, 0.5, 1.0)
    simd.store(start, (0,), sums)


@njit(error_model="numpy")
def _divide(start, rounds):
    quotients = simd.load(start, (0,), 32)
    for _ in range(rounds):
        quotients = 1.7 / quotients
    return simd.lowest(quotients)


@njit
def _hash(data):
    return hashing.digest(hashing.SEED, data, 0, len(data))


def _best(work: Callable[[], object]) -> float:
    """Give the least processor time of several runs."""
    times = []
    for _ in range(6):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times)


def _reading(size: int) -> float:
    """Time the loading of so many bytes from whichever cache they fit in."""
    memory = empty_blocks(size // 128, 1).ravel()
    memory[:] = 1
    return _best(lambda: _read(memory, 1000)) / 1000


def _model(name: str, features: int, classes: int, rows: int, **settings: object) -> float:
    """Time one event, tested and then trained, in a warm model."""
    model = resolve_name(MODELS[name])(Config(model=name, **settings))
    model.resize(features, classes)
    runs = (synthetic_steps(rows, features, classes, seed) for seed in range(4))
    return min([seconds_each(model, steps) for steps in runs][1:])


def _rows(rows: int) -> Iterator[tuple[str, float, float, str]]:
    """Give each kernel's name, its time, its limit and what sets that."""
    multiply = _best(lambda: _accumulate(np.ones(64, np.float32), 10**6)) / 64e6
    divide = _best(lambda: _divide(np.arange(1.0, 33.0), 10**5)) / 8e5
    for features, classes in SHAPES:
        divisions = -(-features // 4) * (4 + classes)
        took = _model("nb", features, classes, rows)
        name = f"nb, {features} features, {classes} classes"
        yield name, took, divisions * divide, f"{divisions} vector divisions"
    for features, classes in SHAPES:
        for metric in ("euclidean", "manhattan", "chebyshev", "cosine", "hamming"):
            size = (
                features
                * WINDOW
                * (2 if metric == "euclidean" and features >= QUANTISE_FROM else 4)
            )
            limit = max(
                (_reading(size), f"reading {size // 1000} kB"),
                (size / 2 * multiply, f"{size // 16:,} vector operations"),
            )
            took = _model("knn", features, classes, rows, knn={"metric": metric})
            yield f"knn, {features} features, {metric}", took, *limit
    for features, classes in SHAPES:
        size = 2 * features * SLOTS
        took = _model("auto", features, classes, rows)
        yield f"auto, {features} features", took, _reading(size), f"reading {size // 1000} kB"
    yield _tokeniser(rows)


def _tokeniser(rows: int, length: int = 100) -> tuple[str, float, float, str]:
    letters = np.frombuffer(b"etaoinshrdlucmfw    ", np.uint8)
    text = np.random.default_rng(0).choice(letters, rows * length)
    spans = np.zeros(rows, TEXT_SPAN)
    spans["row"] = np.arange(rows)
    spans["begin"], spans["end"] = spans["row"] * length, (spans["row"] + 1) * length
    took, limit = _best(lambda: tokenise(text, spans, rows, True)), _best(lambda: _hash(text))
    return f"tokeniser, {length} bytes", took / rows, limit / rows, "hashing each byte"


def run(args: argparse.Namespace) -> None:
    print_table(
        ["Kernel", "ns an event", "Limit, ns", "Set by", "Times the limit"],
        (
            [name, f"{took * 1e9:,.0f}", f"{limit * 1e9:,.0f}", cause, f"{took / limit:.1f}"]
            for name, took, limit, cause in _rows(5000 if args.quick else 20_000)
        ),
    )
