"""The configuration: small, frozen and strict."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from streamclf.config.files import FilesConfig
from streamclf.config.http import HttpConfig, LogConfig, StateConfig
from streamclf.config.kafka import KafkaConfig
from streamclf.config.models import MODELS, KnnConfig, NbConfig
from streamclf.config.records import RecordsConfig, ResultsConfig
from streamclf.config.section import Section
from streamclf.config.spamd import SpamdConfig
from streamclf.config.stream import FieldsConfig, LabelsConfig, MetricsConfig
from streamclf.config.text import TextConfig
from streamclf.config.verdicts import VerdictsConfig


class Config(Section):
    """Every setting. `model` is a key of `MODELS`, and a section of the same name is its own."""

    name: str = Field("streamclf", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """It names a service's consumer group, transactional ids, topics and state directory."""
    model: str = "auto"
    """`auto`, `nb` or `knn`."""
    explain: bool = False
    """Add an explanation to every prediction of `replay` and `serve`."""
    records: RecordsConfig = RecordsConfig()
    fields: FieldsConfig = FieldsConfig()
    text: TextConfig = TextConfig()
    nb: NbConfig = NbConfig()
    knn: KnnConfig = KnnConfig()
    labels: LabelsConfig = LabelsConfig()
    verdicts: VerdictsConfig = VerdictsConfig()
    results: ResultsConfig = ResultsConfig()
    metrics: MetricsConfig = MetricsConfig()
    files: FilesConfig = FilesConfig()
    kafka: KafkaConfig = KafkaConfig()
    http: HttpConfig = HttpConfig()
    spamd: SpamdConfig = SpamdConfig()
    state: StateConfig = StateConfig()
    log: LogConfig = LogConfig()

    @classmethod
    def model_sections(cls) -> list[str]:
        """List the models that have a section of settings."""
        return [model for model in MODELS if model in cls.model_fields]

    @field_validator("model", mode="before")
    @classmethod
    def _registered(cls, model: Any) -> Any:
        if not isinstance(model, str) or model not in MODELS:
            *others, last = map(repr, MODELS)
            raise ValueError(f"should be {', '.join(others)} or {last}")
        return model

    @model_validator(mode="after")
    def _nothing_ignored(self) -> Self:
        if self.text.encoder and self.model != "auto":
            raise ValueError(f"text.encoder has no effect on model {self.model}; use --model auto")
        for model in self.model_sections():
            given = getattr(self, model).model_fields_set
            if given and model != self.model:
                raise ValueError(
                    f"{model}.{min(given)} has no effect on model {self.model}; "
                    f"add --model {model} or remove it"
                )
        return self
