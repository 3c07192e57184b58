"""What all built-in trackers do alike around their own algorithm."""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.teachers.lifting import lift
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import Size, TrackerInfo, Tracks

Resolution = Size | Literal["native"]


class BaseTracker(ABC):
    info: TrackerInfo
    inherits_doubt = True  # a window is no surer of a point than the one before

    @property
    def max_frames(self) -> int | None:
        return self.info.max_frames

    def __repr__(self) -> str:
        return f"<{type(self).__name__} tracker, {self.info.licence}>"

    @abstractmethod
    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        """Track at least one checked query through at least two frames, in the pixels of `frames`."""

    def track(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None = None) -> Tracks:
        """Follow queries (N, 3) as t, x, y through frames (T, H, W, 3) uint8 RGB; given geometry, in 3D."""
        frames, queries = checked_inputs(frames, queries, geometry)
        if len(frames) == 1 or not len(queries):
            xy = np.broadcast_to(queries[:, 1:], (len(frames), len(queries), 2))
            tracks = self.info.rule.tracks(xy, np.ones(xy.shape[:2]))
        elif self.max_frames and len(frames) > self.max_frames:
            tracks = track_in_windows(
                lambda numbers, part: self._track(frames[numbers], part),
                len(frames),
                frames.shape[1:3],
                queries,
                self.max_frames,
                self.inherits_doubt,
            )
        else:
            tracks = self._track(frames, queries)
        tracks = self._pinned(tracks, queries)
        return tracks if geometry is None else lift(tracks, queries, geometry)

    def _pinned(self, tracks: Tracks, queries: np.ndarray) -> Tracks:
        """In its own frame a query is where it was put, and visible."""
        own = np.arange(len(tracks.xy))[:, None] == queries[:, 0]
        return self.info.rule.tracks(
            np.where(own[..., None], queries[:, 1:], tracks.xy),
            np.where(own, 1, tracks.visibility),
            np.where(own, 1, tracks.confidence),
            tracks.valid | own,
            tracks.xyz,
            tracks.dynamic,
        )


def checked_inputs(
    frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None = None
) -> tuple[np.ndarray, np.ndarray]:
    frames, queries = np.asarray(frames), np.asarray(queries, np.float32)
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise UsageError(f"frames must be (T, H, W, 3) uint8 RGB, not {frames.shape} {frames.dtype}.")
    if queries.ndim != 2 or queries.shape[1] != 3:
        raise UsageError(f"queries must be (N, 3) as t, x, y, not {queries.shape}.")
    count, height, width, _ = frames.shape
    t, x, y = queries.T
    in_time = (t == np.round(t)) & (t >= 0) & (t < count)
    # Half a pixel of slack beyond the image's edge admits raster coordinates, which end at W and H.
    inside = (x >= -1) & (x <= width) & (y >= -1) & (y <= height)
    for index in np.flatnonzero(~(in_time & inside)):
        raise UsageError(
            f"Query {index} (t={t[index]:g}, x={x[index]:g}, y={y[index]:g}) is not in the video: "
            f"t is a whole number below {count}, and the frames are {width} wide and {height} high."
        )
    if geometry is not None:
        if not isinstance(geometry, Geometry):
            raise UsageError(f"geometry must be a pseudotrack.Geometry, not {type(geometry).__name__}.")
        geometry.check_fits(frames)
    return frames, queries


def working_size(resolution: Resolution, frames: np.ndarray, multiple: int = 1, least: int = 1) -> Size:
    """The size at which to run. `native` is the frames' own, moved to the nearest that the tracker takes."""
    if resolution == "native":
        height, width = (max(least, round(side / multiple) * multiple) for side in frames.shape[1:3])
        return height, width
    return checked_resolution(resolution, multiple, least)  # type: ignore[return-value]


def checked_resolution(resolution: Resolution, multiple: int = 1, least: int = 1) -> Resolution:
    match resolution:
        case "native":
            return "native"
        case (int(height), int(width)) if (
            min(height, width) >= least and height % multiple == width % multiple == 0
        ):
            return height, width
    sides = f"at least {least}" + (f" and a multiple of {multiple}" if multiple > 1 else "")
    raise UsageError(f"resolution must be 'native' or [height, width] with each {sides}, not {resolution!r}.")
