"""Settings come from a file, then the environment, then the command line. The last one wins."""

import argparse
import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from streamclf.config import Config
from streamclf.errors import UserError

_PREFIX = "STREAMCLF_"
_SHAPE = {"records": {"envelope"}, "fields": {"id", "label", "time"}, "labels": {"id", "value"}}


def from_command_line(args: argparse.Namespace) -> Config:
    """Gather the settings from all three sources, and validate them."""
    return validate(_overridden(_read(args.config) if args.config else {}, args))


def variant(args: argparse.Namespace, path: Path, base: Config) -> Config:
    """Give the settings of another file, on top of the environment and the command line.

    Unless it says otherwise, the records have the shape that `base` gives them.
    """
    shape = base.model_dump(include=_SHAPE, exclude_unset=True)
    settings, other = _overridden(shape, args), _read(path)
    for model in Config.model_sections():
        if model != other.get("model", settings.get("model")):
            settings.pop(model, None)
    for name, value in other.items():
        mergeable = isinstance(value, dict) and name in settings
        settings[name] = settings[name] | value if mergeable else value
    try:
        return validate(settings)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None


def _overridden(settings: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    """Put the settings of the environment and the command line into those of a file."""
    for key, value in _environment():
        put(settings, key, _parse(value))
    for pair in args.set:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--set {pair} has no value; write --set {pair}=VALUE")
        put(settings, key.strip(), _parse(value))
    for key, value in {
        "model": args.model,
        "fields.label": args.label,
        "fields.id": args.id,
    }.items():
        if value is not None:
            put(settings, key, value)
    if args.ignore:
        ignored = validate(settings).fields.ignore
        put(settings, "fields.ignore", list(dict.fromkeys([*ignored, *args.ignore])))
    return settings


def validate(settings: Mapping[str, Any]) -> Config:
    """Make a `Config`, or raise a `UserError` that names the first key at fault."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        if isinstance(first["input"], dict) and first["input"]:
            key += f".{next(iter(first['input']))}"
        close = difflib.get_close_matches(key, list(keys()), n=1)
        cure = f"did you mean {close[0]}?" if close else "docs/configuration.md lists them all"
        raise UserError(f"unknown setting {key}; {cure}")
    reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    raise UserError(f"{key}: {reason}" if key else reason)


def keys(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    """Yield every dotted key."""
    for name, info in section.model_fields.items():
        if isinstance(info.default, BaseModel):
            yield from keys(type(info.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def put(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. What follows the second dot is a field's name, dots and all."""
    *sections, last = key.split(".", 2)
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    settings[last] = value


def _environment() -> Iterator[tuple[str, str]]:
    """Yield the settings that variables give, where STREAMCLF_HTTP__PORT is `http.port`."""
    for variable, value in sorted(os.environ.items()):
        key = variable.removeprefix(_PREFIX).lower().replace("__", ".")
        # Kubernetes sets STREAMCLF_PORT and the like for a Service of that name.
        if variable.startswith(_PREFIX) and value and ("." in key or key in Config.model_fields):
            yield key, value


def _parse(value: str) -> Any:
    """Read a TOML list, table or quoted string. Pydantic reads other text by the key's type."""
    if value.startswith(("[", "{", '"')):
        try:
            return tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            pass
    return value
