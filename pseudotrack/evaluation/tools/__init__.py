"""The files of the pose tools that labs already use."""

from importlib import import_module
from types import ModuleType

from pseudotrack.errors import UsageError


def from_pose_extra(module: str, needed_for: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise UsageError(f"{needed_for} needs the pose extra: pip install 'pseudotrack[pose]'.") from None
