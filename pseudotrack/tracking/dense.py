"""Every point of one video in 3D: `pseudotrack track --dense`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.media.video import MAX_BYTES, Video
from pseudotrack.progress import progress, say
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.tracking.inputs import MAX_POSITIONS, check_frame, grid_points, opened
from pseudotrack.tracking.outputs import checked_output, describe, write_npz
from pseudotrack.tracks import Size, rescale

_BYTES_PER_PIXEL = 7  # colour and depth


def track_densely(
    url: storage.Url,
    out: storage.Url,
    tracker: str,
    options: Mapping[str, Any],
    geometry: storage.Url | None,
    depth_scale: float | None = None,
    frame: int | None = None,
) -> dict[str, Any]:
    """Write a track for each distinct point of the video, or each cell of `frame`, as .npz or .ply files."""
    suffix = checked_output(out, [url, geometry, options.get("weights")])
    if suffix not in (".npz", ".ply"):
        raise UsageError("--dense writes an .npz, or a .ply for each frame.")
    if geometry is None or tracker != "trackeverything":
        raise UsageError(
            "--dense needs --tracker trackeverything and --geometry. Otherwise use a fine --grid."
        )
    with opened(url, geometry, depth_scale) as (video, depth):
        assert depth is not None
        depth.check_fits(len(video.frame_times()), video.size)
        check_frame(frame or 0, len(depth))
        model = load_tracker(tracker, **options)
        size = video.size
        if model.resolution != "native":
            size = min(size, tuple(model.resolution), key=math.prod)
        frames, timestamps, clip_geometry = _read(video, depth, size)
    with progress("Tracking", len(frames), "frames") as advance:
        dense = model.track_dense(frames, clip_geometry, advance=advance)
    origins = dense.origins
    if frame is not None:
        xy = grid_points(dense.cell_to_point.shape[1:], size)
        origins = np.pad(xy, ((0, 0), (1, 0)), constant_values=frame).astype(np.float32)
    if suffix == ".npz" and len(origins) * len(frames) > MAX_POSITIONS:
        suffix, out = ".ply", storage.absolute(out).rpartition(".")[0] + ".ply"
        say(f"{len(origins):,} points are too many for one .npz. Writing a .ply for each frame instead.")
    if suffix == ".ply":
        pieces = dense.points_by_window() if frame is None else [dense.cells(frame)]
        write_point_clouds(out, pieces, colours_at(frames, origins))
    else:
        tracks = dense.points() if frame is None else dense.cells(frame)
        for xy in (tracks.xy, origins[:, 1:]):
            xy[:] = rescale(xy, size, video.size)
        with storage.staged(out) as path:
            write_npz(path, tracks, origins, timestamps)
    return describe(out, len(frames), video.size, len(origins))


def _read(video: Video, depth: GeometryFile, size: Size) -> tuple[np.ndarray, np.ndarray, Geometry]:
    """The frames, their times and their geometry, all at `size`."""
    most = MAX_BYTES // (_BYTES_PER_PIXEL * math.prod(size))
    if len(depth) > most:
        raise UsageError(
            f"--dense holds the whole video in memory, and takes {most:,} frames of this size, not "
            f"{len(depth):,}. Cut the video, or lower --option resolution."
        )
    timestamps, frames = zip(*video.frames(size), strict=True)
    return np.stack(frames), np.array(timestamps), depth.read(np.arange(len(depth)), size)
