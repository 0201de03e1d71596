"""Whether an event's silence means that it was fine, or only that nobody saw it.

A comment that is hidden as spam is never reported, and a declined payment is never charged back.
Learning those as the default class would undo the very verdicts that were right. This is the
selective labels problem (Lakkaraju et al. 2017).

The service is not told what is done with its verdicts, but the reports show it. For each band of
verdict, a two-sided CUSUM test (Page 1954) weighs whether the reports that the predictions lead it
to expect are coming. Where they are not, the band is *hidden*: its silent events are censored, that
is neither learned nor scored. So that a wrong flag is still found out, a small share of a hidden
band's events are *probes*, which get the next milder verdict.
"""

import math

import numpy as np

from streamclf.jit import Floats, inline, int64
from streamclf.jit.hashing import mix
from streamclf.metrics.verdicts import DOUBTED, FLAGGED

_LIKELY, _LIKELY_RISK = FLAGGED + 1, 0.8
"""Doubted events of this risk or more have a stricter test too, which finds a partial silence.

Where people report only most of what they see, the rest would drag every flag down to a doubt.
"""
_REPORTED = 0.7  # In a partial silence, this share of the reports is taken to come.
_SHARES = ((0.0, 0.0), (0.6, 0.05), (0.85, 0.2), (1.0, _REPORTED))
"""For each test, the share of the expected reports that come if events are seen, and if hidden."""
_CERTAIN = 3.0  # The log odds stop here, so that two silent flags outweigh any past.
_CERTAIN_OF_PARTIAL = 10.0  # A partial silence is faint, and runs of reports must not hide it.
_LEAST_KEPT = 0.05  # Some silences always count, or a wrong flag would stay.
_HASHES = 2.0**64


def create() -> Floats:
    """Give the log odds, for each test, that its events are hidden."""
    return np.zeros(len(_SHARES))


@inline
def _is_likely(band: int, risk: float) -> bool:
    return band == DOUBTED and risk >= _LIKELY_RISK


@inline
def is_hidden(log_odds: Floats, band: int, risk: float) -> bool:
    return bool(log_odds[band] >= 0 or (_is_likely(band, risk) and log_odds[_LIKELY] >= 0))


@inline
def _is_partial(log_odds: Floats) -> bool:
    """Say whether flags are surely hidden, and the rest only partly reported.

    Where flags are seen, a shortfall of reports is as likely to be the model's own overconfidence.
    """
    return bool(log_odds[_LIKELY] >= _CERTAIN and log_odds[FLAGGED] >= _CERTAIN)


@inline
def distrusts_silence(log_odds: Floats, key: np.uint64, risk: float) -> bool:
    """Say whether to censor a silent event that was seen, since some reports never come.

    A silence is then learned only with the chance that it hides no report (Elkan and Noto 2008).
    The event's id draws the lot.
    """
    kept = max((1 - risk) / (1 - _REPORTED * risk), _LEAST_KEPT)
    return bool(_is_partial(log_odds) and mix(mix(key)) >= kept * _HASHES)


@inline
def weight_of_report(log_odds: Floats) -> float:
    """A report then stands also for those that never came."""
    return 1 / _REPORTED if _is_partial(log_odds) else 1.0


@inline
def _weigh(log_odds: Floats, test: int, risk: float, reported: bool) -> None:
    seen, hidden = _SHARES[test]
    ratio = hidden / seen if reported else (1 - hidden * risk) / (1 - seen * risk)
    most = _CERTAIN_OF_PARTIAL if test == _LIKELY else _CERTAIN
    log_odds[test] = max(-_CERTAIN, min(most, log_odds[test] + math.log(ratio)))


@inline
def observe(log_odds: Floats, band: int, risk: float, reported: bool) -> None:
    """Weigh whether an event was reported, which had the probability `risk` of deserving it."""
    _weigh(log_odds, band, risk, reported)
    if _is_likely(band, risk):
        _weigh(log_odds, int64(_LIKELY), risk, reported)


@inline
def bands_to_probe(log_odds: Floats, key: np.uint64, share: float) -> int:
    """Give, as bits, the bands in which the event with this id would be a probe."""
    chosen = 0
    if mix(key) < share * _HASHES:
        for band in range(DOUBTED, FLAGGED + 1):
            chosen |= (log_odds[band] >= _CERTAIN) << band
    return chosen
