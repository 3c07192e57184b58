"""The architectures of this family and their named sizes. `debug` is for tests: it cannot track."""

from dataclasses import replace
from typing import Any

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.cotracker.config import CoTrackerConfig
from pseudotrack.networks.cotracker.cotracker2 import CoTracker2
from pseudotrack.networks.cotracker.cotracker3 import CoTracker3Offline, CoTracker3Online
from pseudotrack.networks.tiny.network import TinyConfig, TinyNetwork


def _with_debug(full: CoTrackerConfig) -> dict[str, CoTrackerConfig]:
    debug = replace(full, stages=(8, 8, 8, 8), channels=8, width=16, heads=2, layers=1, virtual_tracks=4)
    return {"full": full, "debug": debug}


ARCHITECTURES: dict[str, tuple[type[TrackingNetwork], dict[str, Any]]] = {
    "tiny": (TinyNetwork, {"full": TinyConfig(), "debug": TinyConfig((8, 8, 8), (8, 8), 16, 2, 1)}),
    "cotracker3_offline": (CoTracker3Offline, _with_debug(CoTrackerConfig(window=60))),
    "cotracker3_online": (CoTracker3Online, _with_debug(CoTrackerConfig(window=16))),
    "cotracker2": (CoTracker2, _with_debug(CoTrackerConfig(window=16, layers=6))),
}


def named_size(architecture: str, size: str | None = None) -> Any:
    sizes = ARCHITECTURES[architecture][1]
    if size not in (None, *sizes):
        raise UsageError(f"size must be one of {', '.join(sizes)}, not {size!r}.")
    return sizes[size or "full"]


def build_network(architecture: str, size: str | None = None) -> TrackingNetwork:
    """A network to train, with weights drawn from torch's global generator."""
    trainable = {name: network for name, (network, _) in ARCHITECTURES.items() if network.trainable}
    if architecture not in trainable:
        raise UsageError(f"Cannot train a network called {architecture!r}. Use {', '.join(trainable)}.")
    return trainable[architecture](named_size(architecture, size))
