"""The outcome of a grid search, as a record and as a settings file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tomli_w

from streamclf.errors import printable
from streamclf.models.tunable import Grid
from streamclf.tuning.grid_search import GridSearch, GroupChoices, Trial

_WIDEST_MATRIX = 20  # With more classes than this, the comments leave the confusion matrices out.
Confusion = dict[str, dict[str, int]]


def compare(search: GridSearch, grid: Grid) -> dict[str, Any]:
    """Search the grid, and give the record that `tune --json` prints."""
    config, classes, folds = search.config, search.names.classes, search.folds
    trials = search.rank(grid)
    best = trials[0]
    held_out = search.held_out([best.settings])
    settings = config.model_dump(mode="json", include={"fields", config.model}, exclude_unset=True)
    settings[config.model] = settings.get(config.model, {}) | best.settings
    return {
        "method": f"{folds}-fold cross-validation" if folds else "prequential",
        "examples": len(held_out.labels),
        "config": {"model": config.model} | settings,
        "best": _record(best)
        | {
            "confusion": _confusion(held_out, classes),
            "resubstitution_confusion": _confusion(search.resubstituted([best.settings]), classes),
        },
        "trials": [_record(trial) for trial in trials],
    }


def _record(trial: Trial) -> dict[str, Any]:
    scores = {"accuracy": 1 - trial.error, "error": trial.error}
    return trial.settings | scores | {"resubstitution_error": trial.resubstitution_error}


def _confusion(results: GroupChoices, classes: Sequence[str]) -> Confusion:
    """Count by true class and then by predicted class, leaving out the abstentions."""
    chosen = results.choices[0]
    matrix = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(matrix, (results.labels[chosen >= 0], chosen[chosen >= 0]), 1)
    order = sorted(range(len(classes)), key=classes.__getitem__)
    return {classes[t]: {classes[p]: int(matrix[t, p]) for p in order} for t in order}


def as_toml(found: dict[str, Any], grid: Grid) -> str:
    """Write the best settings, under the comparison as comments."""
    comments = "".join(f"# {line}".rstrip() + "\n" for line in _comparison(found, grid))
    return f"{comments}\n{tomli_w.dumps(found['config'])}"


def _comparison(found: dict[str, Any], grid: Grid) -> Iterator[str]:
    """Give the lines of the comments."""
    trials, best = found["trials"], found["best"]
    yield f"{len(trials):,} combinations on {found['examples']:,} examples, {found['method']}."
    yield "The best that was found with each value of each setting:"
    yield ""
    keys = list(grid)[::-1]
    shown: set[tuple[str, Any]] = set()
    rows = [[*keys, "error", "resubstitution error"]]
    for trial in trials:
        values = {(key, trial[key]) for key in keys}
        if not values <= shown:
            shown |= values
            errors = (f"{trial[score]:.4f}" for score in ("error", "resubstitution_error"))
            rows.append([*(str(trial[key]) for key in keys), *errors])
    yield from _aligned(rows)
    if len(best["confusion"]) <= _WIDEST_MATRIX:
        for title, key in ("held out", "confusion"), ("resubstituted", "resubstitution_confusion"):
            yield ""
            yield f"Confusion of the best, {title}; a row is a true class:"
            counts = [[name, *map(str, row.values())] for name, row in best[key].items()]
            yield from _aligned([["", *best[key]], *counts])


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    """Give the lines of a table whose columns are aligned to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
