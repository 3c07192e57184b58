"""The sizes of a CoTracker network. The defaults are CoTracker3's."""

from dataclasses import dataclass

STRIDE = 4  # pixels in a cell of the finest level
LEVELS = 4
RADIUS = 3
PATCH = (2 * RADIUS + 1) ** 2
TRAINING_SIZE = (384, 512)


@dataclass(frozen=True)
class CoTrackerConfig:
    window: int  # frames in a sliding window, and rows in the table of time codes
    stages: tuple[int, int, int, int] = (64, 96, 128, 128)
    channels: int = 128
    width: int = 384
    heads: int = 8
    layers: int = 3
    virtual_tracks: int = 64
