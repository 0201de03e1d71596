"""The configuration: small, frozen and strict."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamclf.config.files import FilesConfig
from streamclf.config.http import HttpConfig, LogConfig, StateConfig
from streamclf.config.kafka import KafkaConfig
from streamclf.config.models import KnnConfig, NbConfig
from streamclf.config.section import Section
from streamclf.config.stream import FieldsConfig, LabelsConfig, MetricsConfig
from streamclf.config.verdicts import VerdictsConfig


class Config(Section):
    name: str = Field("streamclf", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    model: Literal["auto", "nb", "knn"] = "auto"
    explain: bool = False
    fields: FieldsConfig = FieldsConfig()
    nb: NbConfig = NbConfig()
    knn: KnnConfig = KnnConfig()
    labels: LabelsConfig = LabelsConfig()
    verdicts: VerdictsConfig = VerdictsConfig()
    metrics: MetricsConfig = MetricsConfig()
    files: FilesConfig = FilesConfig()
    kafka: KafkaConfig = KafkaConfig()
    http: HttpConfig = HttpConfig()
    state: StateConfig = StateConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="after")
    def _nothing_ignored(self) -> Self:
        for model, section in (("nb", self.nb), ("knn", self.knn)):
            if model != self.model and section.model_fields_set:
                key = f"{model}.{min(section.model_fields_set)}"
                raise ValueError(
                    f"{key} has no effect on model {self.model}; add --model {model} or remove it"
                )
        return self
