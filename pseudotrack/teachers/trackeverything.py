"""TrackEverything as a teacher: 3D tracks from depth and cameras, for queries or for every cell."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from pseudotrack.configs.fields import checked_choice, checked_count
from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.networks.precision import exact_float32
from pseudotrack.networks.trackeverything.clip import Clip, prepare_clip
from pseudotrack.networks.trackeverything.recovery import (
    Stretch,
    distinct_points,
    follow_cells,
    follow_queries,
    joined,
)
from pseudotrack.networks.trackeverything.weights import load_network
from pseudotrack.networks.trackeverything.window import Window
from pseudotrack.storage import Url
from pseudotrack.teachers.base import Resolution, checked_inputs, checked_resolution, working_size
from pseudotrack.teachers.neural import NeuralTracker
from pseudotrack.teachers.weights import OfficialWeights
from pseudotrack.tracks import TrackerInfo, Tracks, rescale

_MULTIPLE = 32
_NEEDS_GEOMETRY = "trackeverything needs the video's depth and cameras: give it geometry."


class TrackEverything(NeuralTracker):
    """`mode="sparse"` gives paths to the queries alone. It is quicker, and moves their tracks a little."""

    info = TrackerInfo(
        "CC BY-NC 4.0, and the DINOv3 License",
        commercial_use=False,
        tracks_backwards=False,
        trusts_occluded=True,
        takes_geometry=True,
        needs_geometry=True,
        uses_gpu=True,
    )
    official_weights = OfficialWeights("hf://katefgroup/TrackEverything/model.pth")

    def __init__(
        self,
        weights: Url | None = None,
        device: str | None = None,
        precision: str = "auto",
        iterations: int = 3,
        resolution: Resolution | None = None,
        mode: str = "dense",
        compile: bool = False,
    ) -> None:
        self.iterations = checked_count("iterations", iterations)
        self.mode = checked_choice("mode", mode, ("dense", "sparse"))
        if resolution is not None:
            checked_resolution(resolution, _MULTIPLE, _MULTIPLE)
        super().__init__(weights, device, precision, compile)
        self.network = load_network(self.weights_path).requires_grad_(False).to(self.device)
        # The two steps keep float32 weights, because some of their layers read and write positions.
        self._frozen(self.network.encoder)
        self.resolution = resolution or self.network.settings.resolution

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        raise UsageError(_NEEDS_GEOMETRY)

    @exact_float32()
    def track(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None = None) -> Tracks:
        frames, queries = checked_inputs(frames, queries, geometry)
        if geometry is None or not len(queries):
            return super().track(frames, queries, geometry)
        clip = self._prepare(frames, queries, geometry)
        windows = self.network(clip, self.iterations, dense=self.mode == "dense")
        tracks = _tracks(joined(follow_queries(windows, len(queries))), clip.query_frames, clip, geometry)
        return self._pinned(tracks, queries)

    @exact_float32()
    def track_dense(
        self,
        frames: np.ndarray,
        geometry: Geometry,
        queries: np.ndarray | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> "DenseTracks":
        """Track every cell of every frame, and any queries with them. `advance` is told of frames done."""
        if geometry is None:
            raise UsageError(_NEEDS_GEOMETRY)
        if not self.network.settings.keeps_memory:
            raise UsageError("These weights forget the scene after each window, so they track only queries.")
        frames, queries = checked_inputs(frames, np.empty((0, 3)) if queries is None else queries, geometry)
        clip = self._prepare(frames, queries, geometry)
        windows = []
        for window in self.network(clip, self.iterations):
            windows.append(window)
            advance(window.frames.stop - window.frames.start)
        return DenseTracks(windows, clip, geometry, self.network.settings.cell_offsets)

    def _prepare(self, frames: np.ndarray, queries: np.ndarray, geometry: Geometry) -> Clip:
        size = working_size(self.resolution, frames, _MULTIPLE, _MULTIPLE)
        return prepare_clip(frames, queries, geometry, size)


class DenseTracks:
    """The tracks of all cells, which are the 4 x 4 blocks of the frames at the working size.

    They are kept as the merged cloud, and spelled out when asked for. A track starts in its own frame, and
    one whose cell has no usable depth is not valid anywhere.
    """

    def __init__(self, windows: list[Window], clip: Clip, geometry: Geometry, offsets: bool) -> None:
        self._windows, self._clip, self._geometry, self._offsets = windows, clip, geometry, offsets
        self._usable = np.concatenate([clip.point_maps(window.frames)[1] for window in windows])
        self._first_cells, cell_to_point = distinct_points(windows)
        self.cell_to_point = cell_to_point.numpy().reshape(self._usable.shape)  # (T, h, w)
        self.token_counts = [window.counts for window in windows]

    def cells(self, frame: int) -> Tracks:
        """The h * w tracks that start in this frame, row by row."""
        count, per_frame = len(self._usable), self._usable[0].size
        if not 0 <= frame < count:
            raise UsageError(f"There is no frame {frame}: the video has {count}.")
        cells = frame * per_frame + torch.arange(per_frame)
        stretch = joined(follow_cells(self._windows, cells, self._offsets))
        return _tracks(stretch, self._starts(cells), self._clip, self._geometry)

    def points(self) -> Tracks:
        """One track for each distinct point, however many frames saw it. `cell_to_point` indexes these."""
        stretch = joined(follow_cells(self._windows, self._first_cells, offsets=False))
        return _tracks(stretch, self._starts(self._first_cells), self._clip, self._geometry)

    def points_by_window(self) -> Iterator[Tracks]:
        """`points()` a few frames at a time, for videos whose tracks would not fit in memory."""
        starts = self._starts(self._first_cells)
        stretches = follow_cells(self._windows, self._first_cells, offsets=False)
        for window, stretch in zip(self._windows, stretches, strict=True):
            yield _tracks(stretch, starts - window.frames.start, self._clip, self._geometry[window.frames])

    def queries(self) -> Tracks:
        stretch = joined(follow_queries(self._windows, len(self._clip.query_frames)))
        return _tracks(stretch, self._clip.query_frames, self._clip, self._geometry)

    @property
    def origins(self) -> np.ndarray:
        """(P, 3): t, x, y of the place where each point was first seen, like a query."""
        t, row, column = np.unravel_index(self._first_cells.numpy(), self._usable.shape)
        xy = rescale(np.column_stack([column, row]), self._usable.shape[1:], self._geometry.size)
        return np.column_stack([t, xy]).astype(np.float32)

    def _starts(self, cells: torch.Tensor) -> np.ndarray:
        numbers = cells.numpy()
        return np.where(self._usable.flat[numbers], numbers // self._usable[0].size, len(self._usable))


def _tracks(stretch: Stretch, starts: np.ndarray, clip: Clip, geometry: Geometry) -> Tracks:
    """In the caller's world and pixels. Before its start, and behind the camera, a track has no position."""
    begun = np.arange(len(stretch.xyz))[:, None] >= starts
    xyz = np.where(begun[..., None], clip.to_world(stretch.xyz.numpy()), np.nan)
    xy, depth = geometry.project(xyz)
    valid = depth > 0
    return TrackEverything.info.rule.tracks(
        np.where(valid[..., None], xy, 0),
        np.where(valid, stretch.visibility.sigmoid().numpy(), 0),
        valid=valid,
        xyz=xyz.astype(np.float32),
        dynamic=begun & (stretch.dynamic.numpy() > 0),
    )
