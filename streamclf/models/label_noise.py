"""How far to believe a label that the model is sure is wrong."""

from streamclf.jit import inline

_SLIPS = 0.02  # The share of labels that are taken to be mistakes.
_LEAST_CREDENCE = 0.03  # Some of a label always counts, or a sure model could never change.
_NOVICE_EXAMPLES = 300.0  # With no more, a surprise is likelier the model's fault than the label's.


@inline
def credence(probability: float, classes: int, examples: int) -> float:
    """Give the share of its weight that a label keeps: roughly the chance that it is no slip.

    The model gave the label this `probability`, and had learned so many `examples`.
    """
    posterior = probability / (probability + _SLIPS / max(classes - 1, 1))
    inexperience = min(_NOVICE_EXAMPLES / (examples + 1), 1.0)
    return max(posterior, inexperience * inexperience, _LEAST_CREDENCE)
