"""A setting carries its own help and limits, so that checks and the reference page cannot drift apart."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import Field, field, fields, is_dataclass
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
            # Written with `not`, so that NaN fails too.
            if least is not None and not item >= least:
                raise UsageError(f"{key} must be at least {least:g}, not {item}.")
            if most is not None and not item <= most:
                raise UsageError(f"{key} must be at most {most:g}, not {item}.")
            if choices and item not in choices:
                raise UsageError(f"{key} must be one of {', '.join(choices)}, not {item!r}.")
