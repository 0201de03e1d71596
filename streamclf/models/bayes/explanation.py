"""Why naive Bayes answered as it did: its score is a sum over features, so each is scored alone."""

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.jit.arrays import spans
from streamclf.models.base import STEP, Steps
from streamclf.models.bayes.inspection import Run, scores_of
from streamclf.models.bayes.steps import LOG_LIKELIHOOD
from streamclf.models.explainable import (
    Predictions,
    Reasons,
    WordReason,
    by_owner,
    name_features,
    name_rivals,
    strongest,
)

_HEAVIEST = 230.0  # This is what an impossibility weighs. A far outlier could weigh trillions.


def explain(made: Predictions, run: Run, repeats_count: bool) -> list[Reasons]:
    """List the features and words that most set each winner apart from its runner-up.

    A weight is the natural logarithm of a likelihood ratio; a positive one favours the winner.
    """
    (head, values, tokens), names = made.steps, made.names
    rivals, classes = _rivals(made, run), int(head["classes"].max())

    def weigh(first: str, last: str, owners: Ints, places: Ints) -> Floats:
        alone = np.zeros(len(places), STEP)
        alone["action"], alone["classes"] = LOG_LIKELIHOOD, classes
        alone[first], alone[last] = places, places + 1
        scores = scores_of(Steps(alone, values, tokens), classes, run)
        winner, second = np.take_along_axis(scores, rivals[owners], axis=1).T
        return np.array(winner - second)

    owners, places = spans(head["first"], head["last"])
    weights = weigh("first", "last", owners, places)
    top = strongest(owners, weights)
    listed = name_features(values[places[top]], _capped(weights[top]), names[0])
    features = by_owner(listed, owners[top], len(head))

    owners, places = spans(head["first_token"], head["last_token"])
    distinct = owners << 32 | tokens[places]
    _, firsts, repeats = np.unique(distinct, return_index=True, return_counts=True)
    owners, places = owners[firsts], places[firsts]
    weights = weigh("first_token", "last_token", owners, places) * (repeats if repeats_count else 1)
    top = strongest(owners, weights)
    columns = owners[top].tolist(), tokens[places[top]].tolist(), _capped(weights[top]).tolist()
    spelled = [
        WordReason(names[owner].word(token), weight)
        for owner, token, weight in zip(*columns, strict=True)
    ]
    words = by_owner(spelled, owners[top], len(head))

    explained = name_rivals(rivals, names[0])
    for reasons, own_features, own_words in zip(explained, features, words, strict=True):
        reasons["features"], reasons["words"] = own_features, own_words
    return explained


def _rivals(made: Predictions, run: Run) -> Ints:
    """Where the losers' probabilities have underflowed, their likelihoods name the runner-up."""
    rivals = made.rivals()
    if len(certain := np.flatnonzero(rivals[:, 1] < 0)):
        head = made.steps.head[certain]
        head["action"] = LOG_LIKELIHOOD
        scores = scores_of(made.steps._replace(head=head), int(head["classes"].max()), run)
        scores[np.arange(len(head)), head["choice"]] = -np.inf
        rivals[certain, 1] = scores.argmax(axis=1)
    return rivals


def _capped(weights: Floats) -> Floats:
    return weights.clip(-_HEAVIEST, _HEAVIEST)
