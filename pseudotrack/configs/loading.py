"""From a recipe name, a YAML file or a mapping, plus overrides, to a checked `Recipe`."""

import difflib
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pseudotrack import storage
from pseudotrack.configs.fields import check_limits, walk
from pseudotrack.configs.public import public_form as public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.errors import UsageError

Config = Recipe | Mapping[str, Any] | storage.Url | None

_BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.yaml"))}


def load_recipe(config: Config = None, overrides: Sequence[str] = ()) -> Recipe:
    """Resolve `config` over the defaults, then apply `key=value` overrides.

    A file or mapping may name another recipe under `extends`. Keys may be nested or dotted.
    """
    merged = OmegaConf.structured(Recipe)
    for key, value in [*_settings(config), *map(_parse_override, overrides)]:
        _assign(merged, key, value)
    try:
        recipe = cast(Recipe, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        raise UsageError(f"Wrong value for {error.full_key}: {_first_line(error)}") from None
    check_limits(recipe)
    recipe.teachers.parsed_pool()
    return recipe


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """`key: old -> new` for each value of two nested mappings that differs. Keys of only one are ignored."""
    before, after = dict(_flatten(old)), dict(_flatten(new))
    return [
        f"{key}: {before[key]} -> {after[key]}" for key in after if before.get(key, after[key]) != after[key]
    ]


def parse_value(key: str, text: str) -> Any:
    """YAML as recipes have it, in which `5e-1` is a number."""
    try:
        return cast(dict, OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"])))["value"]
    except (yaml.YAMLError, OmegaConfBaseException):
        raise UsageError(f"Wrong value for {key}: {text!r} is not valid YAML.") from None


def _settings(config: Config, parents: tuple[str, ...] = ()) -> list[tuple[str, Any]]:
    if isinstance(config, Recipe):
        return [(key, value) for key, value, _ in walk(config)]
    if isinstance(config, Mapping):
        values = dict(config)
    elif not isinstance(config, str | os.PathLike | None):
        raise UsageError(f"A recipe is a name, a YAML file or a mapping, not {type(config).__name__}.")
    else:
        name = os.fspath(config or "builtin")
        if name in parents:
            raise UsageError(f"The recipe {storage.redact(name)} extends itself.")
        values, parents = _read(name), (*parents, name)
    base = values.pop("extends", None)
    if (
        isinstance(base, str)
        and parents
        and base not in _BUNDLED
        and storage.is_local(base)
        and not Path(base).is_absolute()
    ):
        base = storage.join(storage.absolute(parents[-1]).rpartition("/")[0], base)
        base = storage.absolute(base)
    return [*(_settings(base, parents) if base else []), *_flatten(values)]


def _read(name: str) -> dict[str, Any]:
    shown = storage.redact(name)
    try:
        content = storage.read_bytes(_BUNDLED.get(name, name))
    except OSError:
        raise UsageError(f"No recipe {shown}: give a YAML file or one of {', '.join(_BUNDLED)}.") from None
    try:
        # Given bytes, the YAML parser itself honours a byte-order mark, UTF-16 included.
        values = OmegaConf.to_container(OmegaConf.load(io.BytesIO(content)))
    except (OSError, OmegaConfBaseException):
        values = None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{shown} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise UsageError(f"{shown} must hold `key: value` lines.")
    return {str(key): value for key, value in values.items()}


def _flatten(values: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    pairs: list[tuple[str, Any]] = []
    for key, value in values.items():
        pairs += (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
        )
    return pairs


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise UsageError(f"--set takes key=value, not {override!r}.")
    return key.strip(), parse_value(key, text)


def _assign(merged: DictConfig, key: str, value: Any) -> None:
    known = [name for name, _, _ in walk(Recipe())]
    if any(name.startswith(f"{key}.") for name in known):
        if not isinstance(value, Mapping | None):
            raise UsageError(f"{key} is a section: set one of its keys.")
        for inner_key, inner_value in _flatten(value or {}, f"{key}."):
            _assign(merged, inner_key, inner_value)
        return
    if not any(key == name or key.startswith(f"{name}.") for name in known):
        close = difflib.get_close_matches(key.lower(), known, n=1)
        raise UsageError(f"Unknown setting {key}." + (f" Did you mean {close[0]}?" if close else ""))
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    try:
        OmegaConf.update(merged, _in_pool(merged, key), value, merge=False)
    except (OmegaConfBaseException, ValueError, TypeError) as error:
        raise UsageError(f"Wrong value for {key}: {_first_line(error)}") from None


def _in_pool(merged: DictConfig, key: str) -> str:
    """`teachers.pool.NAME.KEY` with that teacher's place for its name. One that the pool lacks is added."""
    match key.split(".", 3):
        case "teachers", "pool", name, inner_key:
            pool = merged.teachers.pool
            names = [each.get("name") if isinstance(each, Mapping) else each for each in pool]
            if name.isdigit():
                place = int(name)
            elif name in names:
                place = names.index(name)
            else:
                place = len(pool)
                pool.append(name)
            if isinstance(pool[place], str):
                pool[place] = {"name": pool[place]}
            return f"teachers.pool.{place}.{inner_key}"
    return key


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0]
