"""A recipe as plain data that is safe to store and to publish."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from pseudotrack import storage

_HIDDEN = "(hidden)"
_HASHED = re.compile(r"sha256:[0-9a-f]{12}")
_SECRET_NAME = re.compile(
    r"((^|[^a-z])(key|pass|pin|pwd|auth)|(api|access|secret)key|token|secret|password|passwd|authorization"
    r"|credentials?|signature)$",
    re.IGNORECASE,
)
# The built-in trackers' options that take text.
_SAFE_OPTIONS = {
    "device",
    "mode",
    "pool",
    "precision",
    "protocol",
    "resolution",
    "sampling",
    "size",
    "weights",
}


def public_form(value: Any, hide_folders: bool = False) -> Any:
    """A recipe, or a part of one, without credentials and, if asked, with files' names in place of paths.

    A tracker's option may hold anything. One that is named like a secret is hidden, so it may also change.
    Other text that is not known to be safe becomes a hash, which still shows a change.
    """
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {
            key: public_form(_safe_option("", item) if key == "options" else item, hide_folders)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [public_form(item, hide_folders) for item in value]
    if not isinstance(value, str | os.PathLike):
        return value
    text = storage.redact(value)
    if hide_folders and text.startswith(("/", "~", "file://")):
        return Path(text).name if Path(text).suffix else "(folder)"
    return text


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """The values that `public_form` hides altogether, in plain data."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, name if _SECRET_NAME.search(name) else str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, str) and value and _SECRET_NAME.search(name):
        yield value


def _safe_option(name: str, value: Any) -> Any:
    if value is None or name in _SAFE_OPTIONS:
        return value
    if _SECRET_NAME.search(name):
        return _HIDDEN
    if isinstance(value, Mapping):
        return {key: _safe_option(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_safe_option(name, item) for item in value]
    if isinstance(value, int | float) or _HASHED.fullmatch(text := storage.redact(str(value))):
        return value
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
