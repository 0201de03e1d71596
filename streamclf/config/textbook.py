"""The settings of the two textbook models."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from streamclf.config.section import Section


class NbConfig(Section):
    alpha: NonNegativeFloat = 1.0


class KnnConfig(Section):
    k: PositiveInt = 5
    window: PositiveInt = 1000
    metric: Literal["euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "hamming"] = (
        "euclidean"
    )
    vote: Literal["majority", "inverse", "inverse_square"] = "majority"
    scale: Literal["standard", "minmax", "none"] = "standard"
