"""The settings that are saved with an engine, and which of them may change afterwards.

A saved engine keeps the values that it was trained with, whatever the defaults become. A setting
that it was saved without takes today's default, and one that this release lacks is passed over.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from streamclf.config import Config
from streamclf.config.models import MODELS, STRUCTURAL
from streamclf.config.sources import keys, put, validate
from streamclf.errors import UserError
from streamclf.persist.state import IncompatibleStateError
from streamclf.records.labels import canonical

SavedSettings = dict[str, Any]
"""Two nested mappings: "all" has every value, and "given" has those that the user chose."""

_MODEL_SECTIONS = [name for name in MODELS if name in Config.model_fields]
_SECTIONS = ["records", "fields", "text", *_MODEL_SECTIONS, "labels", "verdicts", "metrics"]
_SAVED = {"model", *_SECTIONS}
# A sentence encoder may move, since it is known by its fingerprint.
_FREE_IN_SERVICES = re.compile(
    r"labels\.(?!default).*|(records|text|verdicts|metrics)\..*|fields\.(labeller|keys.*)"
)
# A model file may meet tables with other columns, and be asked its questions in another way.
_FIXED_IN_FILES = {"model", *(f"fields.{k}" for k in ("numeric", "categorical", "text", "vector"))}
_FIXED_IN_FILES |= {
    f"{section}.{key}"
    for section in _MODEL_SECTIONS
    for key, info in type(Config.model_fields[section].default).model_fields.items()
    if STRUCTURAL in info.metadata
}


def saved(config: Config) -> SavedSettings:
    """Give the settings to save with an engine."""
    return {
        "given": config.model_dump(mode="json", include=_SAVED, exclude_unset=True),
        "all": config.model_dump(mode="json", include=_SAVED),
    }


def restored(settings: SavedSettings, config: Config) -> Config:
    """Give `config` with exactly the saved settings, as the saved engine ran with them."""
    try:
        return _with_values(config, _dotted(settings["all"]), _dotted(settings["given"]))
    except UserError as error:
        cause = str(error).partition(";")[0]
        raise IncompatibleStateError(f"its settings are not allowed here ({cause})") from None


def adopted(settings: SavedSettings, config: Config) -> Config:
    """Give `config` with the saved value of each setting that it leaves unset."""
    before, given = restored(settings, config), _dotted(saved(config)["given"])
    _require_same("model", before.model, given.get("model", before.model))
    values = _dotted(saved(before)["all"]) | given
    ignored = dict.fromkeys([*before.fields.ignore, *config.fields.ignore])
    roles = values["fields.id"], values["fields.label"]
    values["fields.ignore"] = [name for name in ignored if name not in roles]
    chosen = {*_SAVED, *_dotted(settings["given"]), *given, "fields.ignore"}
    return _with_values(config, values, chosen)


def resumed(settings: SavedSettings, config: Config) -> Config:
    """Give `config` with the saved value of each setting that the user has never chosen.

    This suits a service that starts again: a setting that is taken out of its file goes back to
    the default, but a default that has changed meanwhile changes nothing.
    """
    now, before = saved(config), saved(restored(settings, config))
    given, given_before = _dotted(now["given"]), _dotted(before["given"])
    kept = {key: value for key, value in _dotted(before["all"]).items() if key not in given_before}
    return _with_values(config, _dotted(now["all"]) | kept | given, given)


def check(settings: SavedSettings, config: Config, from_file: bool) -> None:
    """Refuse settings that would change the meaning of what has been learned."""
    now = _dotted(saved(config)["all"])
    for key, before in _dotted(settings["all"]).items():
        if key in _FIXED_IN_FILES if from_file else not _FREE_IN_SERVICES.fullmatch(key):
            _require_same(key, before, now[key])


def _dotted(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings that this release has, by dotted key."""
    flat = {name: value for name, value in nested.items() if not isinstance(value, dict)}
    for name in nested.keys() - flat.keys():
        flat |= {f"{name}.{key}": value for key, value in nested[name].items()}
    return {key: flat[key] for key in keys() if key in flat}


def _with_values(config: Config, values: Mapping[str, Any], given: Collection[str]) -> Config:
    """Replace the saved part of `config`. Only the keys in `given` count as the user's choice."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        put(nested, key, value)
    parts: dict[str, Any] = dict(config) | {"model": validate({"model": nested["model"]}).model}
    for name in _SECTIONS:
        # A model's section is valid only beside that model, but other models may build on it.
        alone = {name: nested.get(name, {})} | ({"model": name} if name in MODELS else {})
        section = getattr(validate(alone), name)
        chosen = {key for key in type(section).model_fields if f"{name}.{key}" in given}
        parts[name] = section.model_construct(chosen, **vars(section))
    chosen = config.model_fields_set - _SAVED | {key.partition(".")[0] for key in given}
    return Config.model_construct(chosen, **parts)


def _require_same(key: str, before: Any, now: Any) -> None:
    def normalised(value: Any) -> Any:
        if key == "labels.default" and value:
            return canonical(value)
        return sorted(value) if isinstance(value, list) else value

    if normalised(before) != normalised(now):
        raise UserError(
            f"the saved model was learned with {key} = {before!r}, not {now!r}; "
            "put that setting back, or start a new model"
        )
