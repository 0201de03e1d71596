"""These settings turn probabilities into cautious verdicts on one class."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from streamclf.config.section import Section


class VerdictsConfig(Section):
    """These are the `verdicts.*` settings."""

    positive: str = "spam"
    """The class that it is costly to name by mistake."""
    above: float = Field(0.99, gt=0, le=1)
    """The verdict is the positive class from this probability up."""
    rate: float | None = Field(None, gt=0, lt=1)
    """In place of `above`, flag about this share of the events, the likeliest first."""
    below: float = Field(0.2, ge=0, lt=1)
    """The verdict is the likeliest other class from this probability down."""
    min_examples: NonNegativeInt = 20
    """It is `unsure` until the positive class and the rest have each been learned so often."""
    explore: float = Field(0.02, ge=0, le=1)
    """The share of hidden events that get a milder verdict, so that a wrong flag is found out."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.below >= self.above:
            raise ValueError("verdicts.below must be less than verdicts.above")
        return self
