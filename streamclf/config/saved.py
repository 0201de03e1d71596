"""Which settings are saved with an engine, and which of those may change afterwards."""

import re
from collections.abc import Iterator
from typing import Any

from streamclf.config import Config
from streamclf.config.sources import put, validate
from streamclf.errors import UserError
from streamclf.records.labels import canonical

_SAVED = ("model", "fields", "nb", "knn", "labels", "verdicts", "metrics")
_FREE = re.compile(r"labels\.(after|patience|memory_mb)|(verdicts|metrics)\..*")
# A model file may meet tables with other columns, and be asked its questions in another way.
_FIXED_IN_FILES = re.compile(
    r"model|fields\.(numeric|categorical|text)|nb\.(text|fading)|knn\.window"
)


def saved(config: Config) -> dict[str, Any]:
    """The settings that the user gave, and the values that the rest had."""
    sections = set(_SAVED)
    return {
        "given": config.model_dump(mode="json", include=sections, exclude_unset=True),
        "all": config.model_dump(mode="json", include=sections),
    }


def _flat(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, section in settings.items():
        if isinstance(section, dict):
            yield from ((f"{name}.{key}", value) for key, value in section.items())
        else:
            yield name, section


def adopted(settings: dict[str, Any], config: Config) -> Config:
    """`config`, with the saved value of each setting that it leaves unset."""
    merged: dict[str, Any] = {}
    for key, value in [*_flat(settings["given"]), *_flat(saved(config)["given"])]:
        put(merged, key, value)
    ignored = [*settings["all"]["fields"]["ignore"], *config.fields.ignore]
    chosen = {merged.get("fields", {}).get(role, role) for role in ("id", "label")}
    put(merged, "fields.ignore", [name for name in dict.fromkeys(ignored) if name not in chosen])
    if "model" in config.model_fields_set:
        _same("model", settings["all"]["model"], config.model)
    complete = validate(merged)
    return config.model_copy(update={name: getattr(complete, name) for name in _SAVED})


def check(settings: dict[str, Any], config: Config, from_file: bool) -> None:
    """Refuse settings that would not mean what has been learned."""
    now = dict(_flat(saved(config)["all"]))
    for key, value in _flat(settings["all"]):
        if _FIXED_IN_FILES.fullmatch(key) if from_file else not _FREE.fullmatch(key):
            _same(key, value, now[key])


def _same(key: str, before: Any, now: Any) -> None:
    def plain(value: Any) -> Any:
        if key == "labels.default" and value:
            return canonical(value)
        return sorted(value) if isinstance(value, list) else value

    if plain(before) != plain(now):
        raise UserError(
            f"the saved model was learned with {key} = {before!r}, not {now!r}; "
            "put that setting back, or start a new model"
        )
