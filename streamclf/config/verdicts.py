"""These settings turn the probabilities of a two-class stream into cautious verdicts."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from streamclf.config.section import Section


class VerdictsConfig(Section):
    """These are the `verdicts.*` settings.

    The verdict is the `positive` class from the probability `above` up, and the other class from
    `below` down. In between, and until each class has `min_examples`, it is unsure.
    """

    positive: str = "spam"
    above: float = Field(0.99, gt=0, le=1)
    below: float = Field(0.2, ge=0, lt=1)
    min_examples: NonNegativeInt = 20
    explore: float = Field(0.02, ge=0, le=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.below >= self.above:
            raise ValueError("verdicts.below must be less than verdicts.above")
        return self
