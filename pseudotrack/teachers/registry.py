"""From a name to a tracker: built in, a trained student's file, an entry point or an import path."""

import inspect
import os
import pkgutil
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.plugins import IMPORT_PATH, NETWORKS, TRACKERS, import_object, installed
from pseudotrack.teachers.weights import HUB, fetch_weights

BUILT_IN = {
    "flow_warp": "pseudotrack.teachers.flow_warp.tracker:FlowWarp",
    "lucas_kanade": "pseudotrack.teachers.lucas_kanade:LucasKanade",
    "tiny": "pseudotrack.teachers.bundled:Tiny",
    "small": "pseudotrack.teachers.bundled:Small",
    "cotracker3_offline": "pseudotrack.teachers.cotracker:CoTracker3Offline",
    "cotracker3_online": "pseudotrack.teachers.cotracker:CoTracker3Online",
    "cotracker2": "pseudotrack.teachers.cotracker:CoTracker2",
    "tapir": "pseudotrack.teachers.tapir:Tapir",
    "bootstapir": "pseudotrack.teachers.tapir:BootsTapir",
    "tapnext": "pseudotrack.teachers.tapnext:TapNext",
    "alltracker": "pseudotrack.teachers.alltracker:AllTracker",
    "cowtracker": "pseudotrack.teachers.cowtracker:CowTracker",
    "trackeverything": "pseudotrack.teachers.trackeverything:TrackEverything",
    "consensus": "pseudotrack.teachers.consensus.fusion:Consensus",
}

_TRAINED_STUDENT = "pseudotrack.teachers.student:StudentTracker"
# Any tracker may be given these. One that has no use for them goes without.
_COMMON_OPTIONS = {"device", "precision", "iterations", "resolution", "support_points", "size", "compile"}


def load_tracker(name: storage.Url, weights: storage.Url | None = None, **options: Any) -> Any:
    """A frozen tracker, by name or from a trained student's file or run folder.

    Common options: `device`, `precision`, `iterations`, `resolution`, `support_points`, `size`, `compile`.
    """
    tracker_class, student_file = resolve(os.fspath(name))
    given = {"weights": weights or student_file, **options}
    arguments = _arguments(storage.redact(name), tracker_class, given)
    # Our own trackers fetch their weights once their options are checked. A user's class gets a local file.
    if "weights" in arguments and not hasattr(tracker_class, "official_weights"):
        arguments["weights"] = fetch_weights(arguments["weights"])
    return tracker_class(**arguments)


def resolve(name: str) -> tuple[type, str | None]:
    """The class behind a name and, if the name is a trained student, its weights file."""
    if name in BUILT_IN:
        return pkgutil.resolve_name(BUILT_IN[name]), None
    plug_ins = installed(NETWORKS) | installed(TRACKERS)
    if name in plug_ins:
        return _users_class(plug_ins[name]), None
    if name.startswith(HUB):
        return pkgutil.resolve_name(_TRAINED_STUDENT), name
    if storage.info(name):
        return pkgutil.resolve_name(_TRAINED_STUDENT), find_student(name)
    if IMPORT_PATH.fullmatch(name):
        return _users_class(name), None
    raise UsageError(
        f"Unknown tracker {storage.redact(name)}. "
        f"Give a trained student's file, module:Class or one of {', '.join([*BUILT_IN, *plug_ins])}."
    )


def find_student(url: storage.Url) -> str:
    """A student's file, given itself, the folder of `train` or `pretrain`, or that of `run`."""
    for place in ((), ("student.safetensors",), ("student", "student.safetensors")):
        file = storage.join(url, *place)
        if (storage.info(file) or {}).get("type") == "file":
            return file
    raise UsageError(
        f"{storage.redact(url)} is neither a student's file nor the folder of a finished training run."
    )


def _users_class(import_path: str) -> type:
    found = import_object(import_path)
    if isinstance(found, type):
        if callable(getattr(found, "track", None)):
            return found
        from pseudotrack.teachers.student import StudentNetwork, tracker_class_for  # which imports torch

        if issubclass(found, StudentNetwork):
            return tracker_class_for(found)
    raise UsageError(
        f"{import_path} is not a tracker: that is a class with a `track` method, or a StudentNetwork."
    )


def _arguments(name: str, tracker_class: type, given: dict[str, Any]) -> dict[str, Any]:
    """The options that the class takes, of those that were given a value."""
    signature = inspect.signature(tracker_class)
    takes_anything = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    arguments = {option: value for option, value in given.items() if value is not None}
    for option in sorted(() if takes_anything else arguments.keys() - signature.parameters.keys()):
        if option not in _COMMON_OPTIONS:
            known = ", ".join(signature.parameters) or "none"
            raise UsageError(f"{name} has no option {option!r}. Its options: {known}.")
        del arguments[option]
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UsageError(f"Cannot load {name}: {error}.") from None
    return arguments
