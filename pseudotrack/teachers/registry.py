"""From a name to a tracker: built in, a trained student's file, an entry point or an import path."""

import inspect
import os
import pkgutil
import re
from importlib.metadata import entry_points
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import UsageError

BUILT_IN = {
    "flow_warp": "pseudotrack.teachers.flow_warp:FlowWarp",
    "lucas_kanade": "pseudotrack.teachers.lucas_kanade:LucasKanade",
    "tiny": "pseudotrack.teachers.cotracker:Tiny",
    "cotracker3_offline": "pseudotrack.teachers.cotracker:CoTracker3Offline",
    "cotracker3_online": "pseudotrack.teachers.cotracker:CoTracker3Online",
    "cotracker2": "pseudotrack.teachers.cotracker:CoTracker2",
    "tapir": "pseudotrack.teachers.tapir:Tapir",
    "bootstapir": "pseudotrack.teachers.tapir:BootsTapir",
    "cowtracker": "pseudotrack.teachers.cowtracker:CowTracker",
    "trackeverything": "pseudotrack.teachers.trackeverything:TrackEverything",
    "consensus": "pseudotrack.teachers.consensus:Consensus",
}
ENTRY_POINT_GROUP = "pseudotrack.trackers"

_TRAINED_STUDENT = "pseudotrack.teachers.cotracker:TrainedStudent"
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
# Any tracker may be given these. One that has no use for them goes without.
_COMMON_OPTIONS = {"device", "precision", "iterations", "resolution", "support_points", "size"}


def load_tracker(name: storage.Url, weights: storage.Url | None = None, **options: Any) -> Any:
    """A frozen tracker, by name or from a trained student's file or run folder.

    Common options: `device`, `precision`, `iterations`, `resolution`, `support_points` and `size`.
    """
    tracker_class, student_file = resolve(os.fspath(name))
    given = {"weights": weights or student_file, **options}
    parameters = inspect.signature(tracker_class).parameters
    takes_anything = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for option, value in given.items():
        if value is not None and (option in parameters or takes_anything):
            arguments[option] = value
        elif value is not None and option not in _COMMON_OPTIONS:
            known = ", ".join(parameters) or "none"
            raise UsageError(f"{storage.redact(name)} has no option {option!r}. Its options: {known}.")
    return tracker_class(**arguments)


def resolve(name: str) -> tuple[type, str | None]:
    """The class behind a name and, if the name is a trained student, its weights file."""
    plug_ins = (
        {} if name in BUILT_IN else {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)}
    )
    target = (BUILT_IN | plug_ins).get(name) or (name if _IMPORT_PATH.fullmatch(name) else None)
    if target:
        try:
            return pkgutil.resolve_name(target), None
        except (ImportError, AttributeError) as error:
            raise UsageError(f"Cannot import the tracker {name}: {error}") from None
    found = storage.info(name)
    if found is None:
        names = ", ".join([*BUILT_IN, *plug_ins])
        raise UsageError(
            f"Unknown tracker {storage.redact(name)}. "
            f"Give a trained student's file, module:Class or one of {names}."
        )
    file = (
        storage.join(name, "student.safetensors") if found["type"] == "directory" else storage.absolute(name)
    )
    return pkgutil.resolve_name(_TRAINED_STUDENT), file
