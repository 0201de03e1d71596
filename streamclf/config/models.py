"""The registry of models, and the settings of those that have any."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from streamclf.config.section import Section

MODELS = {
    "auto": "streamclf.models.ensemble.model:Ensemble",
    "nb": "streamclf.models.bayes.model:BayesModel",
    "knn": "streamclf.models.knn.model:Knn",
}
"""Where each model's class is. Only the chosen one is imported.

A model's settings, if it has any, are the section of `Config` that has its name.
"""

STRUCTURAL = object()
"""It marks a setting that shapes what a model stores, so that not even `--load` may change it."""

Metric = Literal["euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "hamming"]
Vote = Literal["majority", "inverse", "inverse_square"]
Weight = Annotated[float, Field(ge=0, le=1e6)]


class NbConfig(Section):
    """These are the settings of naive Bayes."""

    alpha: float = Field(1.0, ge=0, le=1e9)
    """This is added to the count of each category and word."""
    text: Annotated[Literal["multinomial", "bernoulli", "complement"], STRUCTURAL] = "multinomial"
    """The model of texts."""
    priors: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)
    """Fixed probabilities by class, as `nb.priors.fraud=0.002`; the others share the rest."""
    uniform_priors: bool = False
    """Give every class the same prior."""
    fading: Annotated[float, STRUCTURAL] = Field(0.0, ge=0, le=0.5)
    """The share of a class's memory that each new example of it erases."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(self.priors.values()) > 1.001:
            raise ValueError("the priors add up to more than 1; give each class's probability")
        if self.priors and self.uniform_priors:
            raise ValueError("nb.priors and nb.uniform_priors contradict each other; set one")
        if self.fading and self.text == "bernoulli":
            raise ValueError("Bernoulli text cannot fade; remove nb.fading or change nb.text")
        return self


class KnnConfig(Section):
    """These are the settings of k nearest neighbours."""

    k: int = Field(5, ge=1, le=10_000)
    """How many neighbours vote."""
    window: Annotated[int, STRUCTURAL] = Field(1000, ge=1, le=100_000_000)
    """How many of the latest examples are kept."""
    metric: Metric = "euclidean"
    """The distance."""
    p: float = Field(2.0, ge=1, le=100)
    """The power for `minkowski`."""
    vote: Vote = "majority"
    """How a neighbour's vote depends on its distance."""
    scale: Literal["standard", "minmax", "none"] = "standard"
    """Numbers are divided by their sample standard deviation, their range, or nothing."""
    weights: dict[str, Weight] = Field(default_factory=dict)
    """Factors for fields' differences, as `knn.weights.amount=2`; 0 leaves a field out."""
    text_weight: Weight = 1.0
    """The same for the event's text."""
    weigh_words: bool = False
    """Texts are nearer for sharing words that are rare, and that tell the classes apart."""
    search: Literal["auto", "scan"] = "auto"
    """`scan` never builds trees; the neighbours are the same."""

    @field_validator("weights", mode="before")
    @classmethod
    def _dotted(cls, weights: Any) -> Any:
        """Flatten the table in a table that TOML makes of a nested field's unquoted name."""
        while isinstance(weights, dict) and any(isinstance(w, dict) for w in weights.values()):
            flat: dict[str, Any] = {}
            for name, weight in weights.items():
                nested = isinstance(weight, dict)
                flat |= {f"{name}.{k}": w for k, w in weight.items()} if nested else {name: weight}
            weights = flat
        return weights

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.p != 2 and self.metric != "minkowski":
            raise ValueError("knn.p needs knn.metric=minkowski; set that or remove knn.p")
        if self.k > self.window:
            raise ValueError(f"a window of {self.window} has no {self.k} neighbours; lower knn.k")
        return self
