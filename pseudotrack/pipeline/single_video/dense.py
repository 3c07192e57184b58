"""Every point of one video in 3D: `pseudotrack track --dense`."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.geometry import Geometry
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.media.video import open_video
from pseudotrack.media.writing import staged
from pseudotrack.pipeline.single_video.outputs import checked_output, write_npz
from pseudotrack.progress import progress, say
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.tracks import Size, rescale

_MOST_POSITIONS = 50_000_000  # frames x points in an .npz, which take 1.6 GB


def track_densely(
    url: storage.Url,
    out: storage.Url,
    tracker: str,
    options: Mapping[str, Any],
    geometry: storage.Url | None,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Write one track for each distinct point that any frame shows, as an .npz or a series of .ply files."""
    suffix = checked_output(out, [url, geometry, options.get("weights")])
    if suffix not in (".npz", ".ply"):
        raise UsageError("--dense writes an .npz, or a .ply for each frame.")
    if geometry is None or tracker != "trackeverything":
        raise UsageError(
            "--dense needs --tracker trackeverything and --geometry. Otherwise use a fine --grid."
        )
    with ExitStack() as files:
        stored = files.enter_context(GeometryFile(geometry, depth_scale))
        model = load_tracker(tracker, **options)
        size = (
            stored.size
            if model.resolution == "native"
            else min(stored.size, tuple(model.resolution), key=np.prod)
        )
        frames, timestamps, clip_geometry = _read(url, stored, size)
        with progress("Tracking", len(frames), "frames") as advance:
            dense = model.track_dense(frames, clip_geometry, advance=advance)
        origins = dense.origins
        if suffix == ".npz" and len(origins) * len(frames) > _MOST_POSITIONS:
            suffix, out = ".ply", storage.absolute(out).rpartition(".")[0] + ".ply"
            say(f"{len(origins):,} points are too many for one .npz. Writing a .ply for each frame instead.")
        if suffix == ".ply":
            write_point_clouds(out, dense.points_by_window(), colours_at(frames, origins))
        else:
            tracks = dense.points()
            for xy in (tracks.xy, origins[:, 1:]):
                xy[:] = rescale(xy, size, stored.size)
            write_npz(files.enter_context(staged(out)), tracks, origins, timestamps)
    height, width = stored.size
    return {
        "out": storage.redact(out),
        "frames": len(frames),
        "height": height,
        "width": width,
        "points": len(origins),
    }


def _read(url: storage.Url, stored: GeometryFile, size: Size) -> tuple[np.ndarray, np.ndarray, Geometry]:
    """The frames, their times and their geometry, all at `size`."""
    try:
        with open_video(url) as video:
            stored.check_fits(len(video.frame_times()), video.size)
            timestamps, frames = zip(*video.frames(size), strict=True)
    except BadVideo as error:
        raise UsageError(f"Cannot use {storage.redact(url)}: {error}.") from None
    return np.stack(frames), np.array(timestamps), stored.read(np.arange(len(stored)), size)
