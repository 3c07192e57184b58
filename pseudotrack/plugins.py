"""Finding the classes that users add: by entry point, or as module:Class."""

import pkgutil
import re
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pseudotrack.errors import UsageError

TRACKERS, NETWORKS = "pseudotrack.trackers", "pseudotrack.networks"  # groups of entry points
IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def installed(group: str) -> dict[str, str]:
    return {each.name: f"{each.module}:{each.attr}" for each in entry_points(group=group)}


def import_object(import_path: str) -> Any:
    """Check what it is before calling it, or a recipe could call any function with any arguments."""
    # An installed command does not look in the current folder. Last in line, it shadows nothing.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Cannot import {import_path}: {error}") from None
