"""A setting carries its own help and limits, so that checks and the reference page cannot drift apart.

Trackers check their options with the same functions.
"""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import Field, field, fields, is_dataclass
from numbers import Integral, Real
from typing import Any

from pseudotrack.errors import UsageError


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    most: float | None = None,
    choices: Sequence[str] | None = None,
) -> Any:
    metadata = {"help": help, "least": least, "most": most, "choices": choices}
    if isinstance(default, list | dict):
        return field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def walk(section: Any, prefix: str = "") -> Iterator[tuple[str, Any, Field]]:
    """Every setting under a section, as its dotted key, its value and its field."""
    for entry in fields(section):
        value = getattr(section, entry.name)
        if is_dataclass(value):
            yield from walk(value, f"{prefix}{entry.name}.")
        else:
            yield f"{prefix}{entry.name}", value, entry


def check_limits(section: Any) -> None:
    for key, value, entry in walk(section):
        least, most, choices = (entry.metadata[name] for name in ("least", "most", "choices"))
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            if choices:
                checked_choice(key, item, choices)
            _check_range(key, item, least, most)


def checked_count(option: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise UsageError(f"{option} must be a whole number of at least {least}, not {value!r}.")
    _check_range(option, value, least, None)
    return int(value)


def checked_positive(option: str, value: float, most: float | None = None) -> float:
    if not isinstance(value, Real) or not 0 < value < math.inf:
        raise UsageError(f"{option} must be a number above 0, not {value!r}.")
    _check_range(option, value, None, most)
    return float(value)


def checked_switch(option: str, value: bool) -> bool:
    if value not in (True, False):
        raise UsageError(f"{option} must be true or false, not {value!r}.")
    return bool(value)


def checked_choice(option: str, value: str, choices: Collection[str]) -> str:
    if value not in tuple(choices):
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def _check_range(option: str, value: float, least: float | None, most: float | None) -> None:
    # Written with `not`, so that NaN fails too.
    if least is not None and not value >= least:
        raise UsageError(f"{option} must be at least {least:g}, not {value}.")
    if most is not None and not value <= most:
        raise UsageError(f"{option} must be at most {most:g}, not {value}.")
