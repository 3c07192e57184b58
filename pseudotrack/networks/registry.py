"""From a name to a student's architecture: built in, an entry point, or module:Class."""

import pkgutil

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import DEFINED, StudentNetwork
from pseudotrack.plugins import IMPORT_PATH, NETWORKS, import_object, installed

BUILT_IN = {
    "tiny": "pseudotrack.networks.tiny.network:TinyNetwork",
    "small": "pseudotrack.networks.tiny.network:SmallNetwork",
    "cotracker3_offline": "pseudotrack.networks.cotracker.cotracker3:CoTracker3Offline",
    "cotracker3_online": "pseudotrack.networks.cotracker.cotracker3:CoTracker3Online",
    "cotracker2": "pseudotrack.networks.cotracker.cotracker2:CoTracker2",
    "tapir": "pseudotrack.networks.tapir.model:TapirNetwork",
    "bootstapir": "pseudotrack.networks.tapir.model:BootsTapirNetwork",
    "tapnext": "pseudotrack.networks.tapnext.model:TapNextNetwork",
}
# By the names in students' files, where `tiny` will always mean the network of 0.2.0.
STORED = BUILT_IN | {
    "tiny": "pseudotrack.networks.first_tiny.network:FirstTinyNetwork",
    "recurrent_tiny": BUILT_IN["tiny"],
}


def named_architecture(name: str) -> type[StudentNetwork]:
    """The class that the user means by this name."""
    known = {**installed(NETWORKS), **BUILT_IN}
    if name not in known and not IMPORT_PATH.fullmatch(name):
        raise UsageError(f"Unknown network {name!r}. Give module:Class or one of {', '.join(known)}.")
    found = import_object(known.get(name, name))
    if not isinstance(found, type) or not issubclass(found, StudentNetwork):
        raise UsageError(f"{name} is not a subclass of pseudotrack.StudentNetwork.")
    return found


def stored_architecture(name: str) -> type[StudentNetwork] | None:
    """The class of a name found in a file, which must never choose what is imported."""
    if name in STORED:
        return pkgutil.resolve_name(STORED[name])
    if name not in DEFINED:
        for plug_in in installed(NETWORKS):
            named_architecture(plug_in)
    return DEFINED.get(name)
