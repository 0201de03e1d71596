"""How alike events are, as a kernel: the cosine of their words, and a Gaussian of their fields."""

from collections.abc import Sequence

import numpy as np

from streamclf.features import events
from streamclf.jit import Floats, Ints, StructArray
from streamclf.runtime.review.traits import Traits, own_features, sketch, token_sets

_WORD_BITS = 11  # A cosine from sketches of this size is within about 0.02.
_FEW_WORDS = 4  # A text with so few is only half like itself.
_FIELDS_SHARE = 0.25  # Beside texts, fields count for at least this.
_BANDWIDTH = 0.25  # Likeness falls to 1/e at this share of the median squared distance.
_FARTHEST = 3  # In standard deviations: how far out a number can put an event.
_TOGETHER, _TOGETHER_SHARE = 30, 0.3
"""Classes come in runs, so events that came so many apart are 1/e of this share more alike."""


def likeness(all_traits: Sequence[Traits], serials: Ints) -> Floats:
    """Give [event, event]. Their `serials` are their places in the stream."""
    count, (tokens, token_rows) = len(all_traits), token_sets(all_traits)
    alike = np.zeros((count, count))
    if len(tokens):
        words = sketch(tokens, token_rows, count, bits=_WORD_BITS)
        words /= np.sqrt(np.square(words).sum(axis=1, keepdims=True) + _FEW_WORDS)
        alike += words @ words.T
    features, rows = own_features(all_traits)
    if len(features):
        is_number = features["key"] & events.TYPE_BITS == events.NUMBER
        codes = np.where(is_number, 0, features["value"]).astype(np.int64).view(np.uint64)
        amounts = np.where(is_number, np.clip(_standard_scores(features), -_FARTHEST, _FARTHEST), 1)
        points = sketch(features["key"] ^ codes, rows, count, amounts).astype(np.float64)
        distances = squared_distances(points)
        share = max(1 - np.diag(alike).mean(), _FIELDS_SHARE)
        alike += share * np.exp(-distances / (_BANDWIDTH * np.median(distances) + 1e-9))
        alike += share * _TOGETHER_SHARE * np.exp(-np.abs(serials[:, None] - serials) / _TOGETHER)
    return alike


def oddness(all_traits: Sequence[Traits]) -> Floats:
    """Say how extreme each event is, by how far out its numbers are and by its count of words."""
    count, (features, rows) = len(all_traits), own_features(all_traits)
    is_number = features["key"] & events.TYPE_BITS == events.NUMBER
    by_numbers = np.bincount(rows, np.square(_standard_scores(features)) * is_number, count)
    return np.add(by_numbers, np.bincount(token_sets(all_traits)[1], minlength=count), dtype=float)


def squared_distances(points: Floats) -> Floats:
    products = points @ points.T
    distances: Floats = np.diag(products)[:, None] + np.diag(products) - 2 * products
    return np.maximum(distances, 0)


def _standard_scores(features: StructArray) -> Floats:
    """Measure each value against the others of its field."""
    _, fields, sizes = np.unique(features["key"], return_inverse=True, return_counts=True)
    gaps = features["value"] - (np.bincount(fields, features["value"]) / sizes)[fields]
    deviations = np.sqrt(np.bincount(fields, np.square(gaps)) / sizes)[fields]
    scores: Floats = gaps / np.where(deviations > 0, deviations, 1)
    return scores
