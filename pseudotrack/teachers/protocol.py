"""What a tracker must offer. A user's own teacher needs nothing but this."""

import inspect
from dataclasses import replace
from typing import Protocol

import numpy as np

from pseudotrack.tracks import TrackerInfo, Tracks


class Tracker(Protocol):
    @property
    def info(self) -> TrackerInfo: ...

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        """Follow queries (N, 3) as t, x, y through frames (T, H, W, 3) uint8 RGB."""
        ...


def declared_info(tracker: Tracker) -> TrackerInfo:
    """Its `info`. A user's class may also declare an ability by its parameters or by an attribute."""
    info = tracker.info
    return replace(
        info,
        max_frames=info.max_frames or getattr(tracker, "max_frames", None),
        takes_geometry=info.takes_geometry or "geometry" in inspect.signature(tracker.track).parameters,
        needs_geometry=info.needs_geometry or getattr(tracker, "needs_geometry", False),
        uses_gpu=info.uses_gpu or "device" in inspect.signature(type(tracker)).parameters,
    )
