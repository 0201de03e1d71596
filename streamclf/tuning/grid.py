"""Which settings to try."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamclf.config import Config
from streamclf.config.sources import validate
from streamclf.errors import UserError
from streamclf.models.base import Steps

_WINDOWS = (100, 300, 1000, 3000, 10_000)
_PLAIN_METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "hamming")


def asked_for(config: Config, lists: Mapping[str, Sequence[str]]) -> dict[str, list[Any]]:
    """The values that the user has listed for a key, or has set it to."""
    if config.model == "auto":
        raise UserError("model auto has no settings to tune; use --model knn or --model nb")
    section = getattr(config, config.model)
    given = section.model_dump(exclude_unset=True)
    asked = {key: [value] for key, value in given.items()}
    for key, values in lists.items():
        # k and the window limit each other, and neither's default need be tried.
        loose = {"k": 1, "window": 10_000} if config.model == "knn" else {}
        configs = (validate({"model": config.model, "knn": loose | given | {key: value}})
                   for value in values)  # fmt: skip
        asked[key] = list(dict.fromkeys(getattr(each.knn, key) for each in configs))
    return asked


def grid_for(
    config: Config, asked: Mapping[str, list[Any]], examples: Steps, as_stream: bool
) -> dict[str, list[Any]]:
    """In order of preference, so that a tie goes to what is closest to the defaults."""
    usual = _for_knn if config.model == "knn" else _for_bayes
    grid = {
        key: asked.get(key, values) for key, values in usual(asked, examples, as_stream).items()
    }
    if config.model == "knn" and min(grid["k"]) > max(grid["window"]):
        raise UserError("every k is larger than every window; lower --k or raise --window")
    return grid


def _for_knn(asked: Mapping[str, Any], examples: Steps, as_stream: bool) -> dict[str, list[Any]]:
    size = len(examples.head)
    windows = [window for window in _WINDOWS if window < size] if as_stream else []
    if not as_stream or size <= _WINDOWS[-1]:
        windows.append(max(size, 1000))
    return {
        "metric": list(_PLAIN_METRICS),
        "vote": ["majority", "inverse", "inverse_square"],
        "window": sorted(windows, key=lambda window: abs(window - 1000)),
        "k": sorted(range(1, min(size, 25) + 1), key=lambda k: abs(k - 5.1)),
    }


def _for_bayes(asked: Mapping[str, Any], examples: Steps, as_stream: bool) -> dict[str, list[Any]]:
    has_text = len(examples.tokens) > 0
    counts = has_text or examples.values["categorical"].any()
    styles = ["multinomial", "complement"] + ([] if any(asked.get("fading", ())) else ["bernoulli"])
    # Bernoulli text cannot fade.
    can_fade = as_stream and not has_text and asked.get("text") != ["bernoulli"]
    return {
        "alpha": [1.0, 0.3, 3.0, 0.1, 0.01] if counts else [1.0],
        "text": styles if has_text else styles[:1],
        "fading": [0.0, 0.001, 0.003, 0.01, 0.03, 0.1] if can_fade else [0.0],
    }
