"""Chosen points through one video of any length, in the video's own pixels."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.progress import progress
from pseudotrack.teachers.images import size_within
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.protocol import declared_info
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracking.inputs import Points, checked_queries, opened, read_queries
from pseudotrack.tracking.outputs import (
    checked_output,
    describe,
    write_csv,
    write_npz,
    write_overlay,
)
from pseudotrack.tracks import Size, Tracks, rescale

_DECODED_PIXELS = 720 * 1280  # more than any built-in tracker looks at unless it is told to
_WINDOW_BYTES = 200_000_000
_WINDOW_FRAMES = (16, 256)


def track_video(
    url: storage.Url,
    out: storage.Url,
    tracker: str,
    options: Mapping[str, Any],
    points: Points,
    trail: int = 12,
    geometry: storage.Url | None = None,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Write the tracks to `out`, whose suffix chooses the format."""
    suffix = checked_output(out, [url, points.file, geometry, options.get("weights")])
    if suffix == ".ply" and geometry is None:
        raise UsageError("Point clouds need depth and cameras: give --geometry.")
    queries = read_queries(points.file, points.frame) if points.file else None
    with opened(url, geometry, depth_scale) as (video, depth):
        model = load_tracker(tracker, **options)
        size = _decoded_size(video.size, options.get("resolution"))
        length = _window_length(model, size)
        frames = NumberedFrames(video, size, keep=length)
        if depth is not None:
            depth.check_fits(len(frames), video.size)
        queries = checked_queries(queries, points, frames, video.size)
        with nullcontext() if suffix == ".ply" else storage.staged(out) as path:
            if path:
                path.touch()  # so that a place that cannot be written costs no tracking
            tracks = _follow(model, frames, depth, queries, video.size, length)
            if path is None:
                write_point_clouds(out, [tracks], _colours(frames, queries, video.size))
            elif suffix == ".mp4":
                write_overlay(path, video, tracks, queries, frames.timestamps, trail)
            elif suffix == ".csv":
                write_csv(path, tracks, frames.timestamps)
            else:
                write_npz(path, tracks, queries, frames.timestamps)
    return describe(out, len(frames), video.size, len(queries)) | {
        "visible_share": float(tracks.visible.mean())
    }


def _decoded_size(size: Size, resolution: Any) -> Size:
    """Large frames are shrunk as they are decoded, but not below a resolution that the user asked for."""
    asked = size if resolution == "native" else resolution
    pixels = max(_DECODED_PIXELS, math.prod(asked) if isinstance(asked, list | tuple) else 0)
    return size if math.prod(size) <= pixels else size_within(size, pixels)


def _window_length(tracker: Any, size: Size) -> int:
    length = int(np.clip(_WINDOW_BYTES // (3 * size[0] * size[1]), *_WINDOW_FRAMES))
    return min(length, declared_info(tracker).max_frames or length)


def _follow(
    tracker: Any,
    frames: NumberedFrames,
    depth: GeometryFile | None,
    queries: np.ndarray,
    size: Size,
    length: int,
) -> Tracks:
    """Queries and tracks are in the pixels of a video of `size`, from which `frames` may have been shrunk."""
    if frames.size != size:
        shrunk = np.column_stack([queries[:, 0], rescale(queries[:, 1:], size, frames.size)])
        tracks = _follow(tracker, frames, depth, shrunk, frames.size, length)
        xy = rescale(tracks.xy, frames.size, size)
        xy[queries[:, 0].astype(int), np.arange(len(queries))] = queries[:, 1:]
        return replace(tracks, xy=xy)
    is_online = tracker.info.streams and tracker.info.causal
    if is_online and len(frames) > length and depth is None and not queries[:, 0].any():
        return _streamed(tracker, frames, queries)
    return _windowed(tracker, frames, depth, queries, length)


def _streamed(tracker: Any, frames: NumberedFrames, queries: np.ndarray) -> Tracks:
    """An online model that need not look back has no use for our windows."""
    parts = []
    with progress("Tracking", len(frames), "frames") as advance:
        for part in tracker.stream(map(frames.one, range(len(frames))), queries):
            parts.append(part)
            advance(len(part.xy))
    return Tracks.concatenate(parts)


def _windowed(
    tracker: Any, frames: NumberedFrames, depth: GeometryFile | None, queries: np.ndarray, length: int
) -> Tracks:
    # The frames between the first query and the last are swept in both directions.
    work = len(frames) + (int(np.ptp(queries[:, 0])) if len(frames) > length else 0)
    previous = np.empty(0, int)
    with progress("Tracking", work, "frames") as advance:

        def track(numbers: np.ndarray, part: np.ndarray) -> Tracks:
            nonlocal previous
            geometry = None if depth is None else depth.read(numbers, frames.size)
            tracks = track_with_geometry(tracker, frames[numbers], part, geometry)
            advance(len(np.setdiff1d(numbers, previous)))
            previous = numbers
            return tracks

        return track_in_windows(track, len(frames), frames.size, queries, length)


def _colours(frames: NumberedFrames, queries: np.ndarray, size: Size) -> np.ndarray:
    colours = np.empty((len(queries), 3), np.uint8)
    xy = rescale(queries[:, 1:], size, frames.size)
    for t in np.unique(queries[:, 0]):
        own = queries[:, 0] == t
        colours[own] = colours_at(frames.one(int(t))[None], np.pad(xy[own], ((0, 0), (1, 0))))
    return colours
