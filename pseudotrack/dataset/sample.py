"""One clip with its queries and labels, and the way back to the video it was cut from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.tracks import Size, Tracks, rescale


@dataclass(frozen=True)
class Placement:
    """The source frames were resized from `source_size` to `resized_size`, then cropped."""

    source_size: Size  # as a player shows them: upright, with square pixels
    resized_size: Size
    top: int
    left: int

    def to_source(self, xy: np.ndarray) -> np.ndarray:
        """Positions (..., 2) in the clip, as positions in the source video."""
        return rescale(xy + np.array([self.left, self.top]), self.resized_size, self.source_size)


@dataclass(frozen=True)
class Sample:
    key: str
    source: str  # the video's path within the folder that was given, or its URL without credentials
    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    timestamps: np.ndarray  # (T,) float64: seconds from the first frame of the episode or video
    placement: Placement
    queries: np.ndarray  # (N, 3) float32 as t, x, y
    labels: dict[str, Tracks] = field(default_factory=dict)  # by teacher name
    # By teacher name, (N,) pixels by which tracking back from the far end misses the query, or NaN.
    cycle_errors: dict[str, np.ndarray] = field(default_factory=dict)
    geometry: Geometry | None = None  # depth is stored only on request
    frame_numbers: np.ndarray | None = None  # (T,) in the episode or video; release 0.2.0 stored none
    episode: int | str | None = None
    # Only in clips around a user's marks, through which every teacher's tracks of those points pass.
    keyframes: np.ndarray | None = None  # (T, N, 2) float32, NaN where not marked
    hidden: np.ndarray | None = None  # (T, N) bool: marked as hidden, or outside the clip

    @property
    def marked(self) -> np.ndarray:
        """(T, N) bool: where a user has marked a point as visible."""
        if self.keyframes is None:
            return np.zeros((len(self.frames), len(self.queries)), bool)
        return np.isfinite(self.keyframes[..., 0])

    @cached_property
    def fused(self) -> Tracks:
        """The consensus of the clip's teachers, worked out on first use."""
        from pseudotrack.teachers.consensus.fusion import fuse

        return fuse(self.frames, self.queries, self.labels, self.cycle_errors)
