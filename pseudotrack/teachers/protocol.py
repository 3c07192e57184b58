"""What a tracker must offer. A user's own teacher needs nothing but this."""

from typing import Protocol

import numpy as np

from pseudotrack.tracks import TrackerInfo, Tracks


class Tracker(Protocol):
    @property
    def info(self) -> TrackerInfo: ...

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        """Follow queries (N, 3) as t, x, y through frames (T, H, W, 3) uint8 RGB."""
        ...
