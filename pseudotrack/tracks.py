"""Tracks and the coordinate convention.

Frames are (T, H, W, 3) uint8 RGB. Queries are (N, 3) float32 as t, x, y. Positions are x, y in pixels of
the frames passed in, with pixel centres on whole numbers. Sizes are (height, width).
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

Size = tuple[int, int]


@dataclass(frozen=True)
class Tracks:
    """Where N points are in each of T frames, and how far that can be believed."""

    xy: np.ndarray  # (T, N, 2) float32
    visibility: np.ndarray  # (T, N) float32: probability that the point can be seen
    confidence: np.ndarray  # (T, N) float32: probability that `xy` is right; 1 if the tracker cannot tell
    visible: np.ndarray  # (T, N) bool: the tracker's own verdict
    valid: np.ndarray  # (T, N) bool: where the tracker has an answer at all
    xyz: np.ndarray | None = None  # (T, N, 3) float32 in the caller's world frame; NaN where unknown
    dynamic: np.ndarray | None = None  # (T, N) bool: the point moves in the world frame

    def __getitem__(self, index: object) -> "Tracks":
        """Select frames and points as in NumPy: `tracks[::-1]`, `tracks[:, :10]`."""
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        return Tracks(**{name: array[index] for name, array in arrays.items() if array is not None})

    @staticmethod
    def concatenate(parts: Iterable["Tracks"], axis: int = 0) -> "Tracks":
        """Join along time, or with `axis=1` along the points."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Tracks(*(None if each[0] is None else np.concatenate(each, axis) for each in columns))  # type: ignore[arg-type]


@dataclass(frozen=True)
class VisibilityRule:
    """How a tracker's probabilities become its verdict. Stored with a dataset and applied on reading."""

    threshold: float = 0.5
    times_confidence: bool = False

    def tracks(
        self,
        xy: np.ndarray,
        visibility: np.ndarray,
        confidence: np.ndarray | None = None,
        valid: np.ndarray | None = None,
        xyz: np.ndarray | None = None,
        dynamic: np.ndarray | None = None,
    ) -> Tracks:
        """Complete a tracker's raw answer. Confidence defaults to 1, and every entry to valid."""
        visibility = np.asarray(visibility, np.float32)
        confidence = np.ones_like(visibility) if confidence is None else np.asarray(confidence, np.float32)
        valid = np.ones(visibility.shape, bool) if valid is None else np.asarray(valid, bool)
        score = visibility * confidence if self.times_confidence else visibility
        visible = valid & (score > self.threshold)
        return Tracks(np.asarray(xy, np.float32), visibility, confidence, visible, valid, xyz, dynamic)


@dataclass(frozen=True)
class TrackerInfo:
    """What must be known about a tracker to use its labels, and what it can do."""

    licence: str
    commercial_use: bool = True
    tracks_backwards: bool = True  # it answers for frames before the query
    trusts_occluded: bool = False  # its positions of hidden points are worth learning from
    rule: VisibilityRule = VisibilityRule()

    # These say how to call it, so a dataset does not store them.
    max_frames: int | None = field(default=None, compare=False)  # longer videos are tracked in windows
    max_points: int | None = field(default=None, compare=False)  # more are tracked in groups
    streams: bool = field(default=False, compare=False)  # it has `stream`
    causal: bool = field(default=False, compare=False)  # `stream` answers as well as `track` does
    takes_geometry: bool = field(default=False, compare=False)  # `track` has a `geometry` parameter
    needs_geometry: bool = field(default=False, compare=False)  # and cannot do without it
    uses_gpu: bool = field(default=False, compare=False)  # its constructor takes a `device`

    def stored(self) -> dict[str, Any]:
        values = asdict(self)
        return {each.name: values[each.name] for each in fields(self) if each.compare}


def rescale(xy: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Where positions (..., 2) land when an image is resized edge to edge, as OpenCV and FFmpeg do."""
    factor = np.array([target[1] / source[1], target[0] / source[0]])
    return ((xy + 0.5) * factor - 0.5).astype(np.float32)


def inside(xy: np.ndarray, size: Size, slack: float = 0) -> np.ndarray:
    """Whether positions (..., 2) lie on the image, or within `slack` pixels of it."""
    x, y, low = xy[..., 0], xy[..., 1], -0.5 - slack
    return (x >= low) & (x <= size[1] - 0.5 + slack) & (y >= low) & (y <= size[0] - 0.5 + slack)
