"""How far to believe a label that the model is sure is wrong."""

from streamclf.jit import Floats, inline

_SLIPS = 0.02  # The share of labels that are taken to be mistakes.
_LEAST_CREDENCE = 0.03  # Some of a label always counts, or a sure model could never change.
_NOVICE_EXAMPLES = 300.0  # With no more, a surprise is likelier the model's fault than the label's.


@inline
def credence(proba: Floats, classes: int, label: int, examples: int) -> float:
    """Give the share of its weight that a label keeps: roughly the chance that it is no slip.

    The model answered `proba`, and had learned so many `examples`.
    """
    rivals = -1
    for c in range(classes):
        rivals += proba[c] > 0  # A class slot with nothing learned in it must change nothing.
    posterior = proba[label] / (proba[label] + _SLIPS / max(rivals, 1))
    inexperience = min(_NOVICE_EXAMPLES / (examples + 1), 1.0)
    return max(float(posterior), inexperience * inexperience, _LEAST_CREDENCE)
