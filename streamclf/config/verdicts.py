"""Cautious three-way verdicts on a two-class stream."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from streamclf.config.section import Section


class VerdictsConfig(Section):
    positive: str = "spam"
    above: float = Field(0.99, gt=0, le=1)
    below: float = Field(0.2, ge=0, lt=1)
    min_examples: NonNegativeInt = 20

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.below >= self.above:
            raise ValueError("verdicts.below must be less than verdicts.above")
        return self
