"""One tracker on one video of any length, in the video's own pixels."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.drawing import overlay
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.media.video import Video, open_video
from pseudotrack.media.writing import staged, write_video
from pseudotrack.pipeline.clips.samplers import sift_points
from pseudotrack.pipeline.single_video.outputs import checked_output, read_queries, write_csv, write_npz
from pseudotrack.progress import progress
from pseudotrack.teachers.base import checked_inputs
from pseudotrack.teachers.images import grey, size_within
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import Size, Tracks, rescale

_DECODED_PIXELS = 720 * 1280  # more than any built-in tracker looks at unless it is told to
_WINDOW_BYTES = 200_000_000
_WINDOW_FRAMES = (16, 256)
_MOST_POSITIONS = 50_000_000  # frames x points, which take 1 GB


@dataclass(frozen=True)
class Points:
    """What to follow: the queries of a file, else that many SIFT points, else a square grid."""

    file: str | None = None
    sift: int | None = None
    grid: int = 20
    frame: int = 0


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
    try:
        with open_video(url) as video, ExitStack() as files:
            depth = None if geometry is None else files.enter_context(GeometryFile(geometry, depth_scale))
            model = load_tracker(tracker, **options)
            size = _decoded_size(video.size, options.get("resolution"))
            length = _window_length(model, size)
            frames = NumberedFrames(video, size, keep=length)
            if depth is not None:
                depth.check_fits(len(frames), video.size)
            queries = _checked_queries(queries, points, frames, video.size)
            # Opened first, so that a place that cannot be written costs no tracking.
            path = None if suffix == ".ply" else files.enter_context(staged(out))
            tracks = _follow(model, frames, depth, queries, video.size, length)
            if path is None:
                write_point_clouds(out, [tracks], _colours(frames, queries, video.size))
            elif suffix == ".mp4":
                _write_overlay(path, video, tracks, queries, trail)
            elif suffix == ".csv":
                write_csv(path, tracks, frames.timestamps)
            else:
                write_npz(path, tracks, queries, frames.timestamps)
    except BadVideo as error:
        raise UsageError(f"Cannot use {storage.redact(url)}: {error}.") from None
    return {
        "out": storage.redact(out),
        "frames": len(frames),
        "height": video.size[0],
        "width": video.size[1],
        "points": len(queries),
        "visible_share": float(tracks.visible.mean()),
    }


def _decoded_size(size: Size, resolution: Any) -> Size:
    """Large frames are shrunk as they are decoded, but not below a resolution that the user asked for."""
    asked = size if resolution == "native" else resolution
    pixels = max(_DECODED_PIXELS, math.prod(asked) if isinstance(asked, list | tuple) else 0)
    return size if math.prod(size) <= pixels else size_within(size, pixels)


def _window_length(tracker: Any, size: Size) -> int:
    length = int(np.clip(_WINDOW_BYTES // (3 * size[0] * size[1]), *_WINDOW_FRAMES))
    return min(length, getattr(tracker, "max_frames", None) or length)


def _checked_queries(
    queries: np.ndarray | None, points: Points, frames: NumberedFrames, size: Size
) -> np.ndarray:
    if points.frame >= len(frames):
        raise UsageError(f"There is no frame {points.frame}: the video's are 0 to {len(frames) - 1}.")
    count = (points.sift or points.grid**2) if queries is None else len(queries)
    if count * len(frames) > _MOST_POSITIONS:
        most = _MOST_POSITIONS // len(frames)
        raise UsageError(f"{count:,} points are too many for {len(frames):,} frames. The limit is {most:,}.")
    if queries is None:
        xy = _sift(frames, points, size) if points.sift else _grid(points.grid, size)
        queries = np.column_stack([np.full(len(xy), points.frame), xy])
    return checked_inputs(np.broadcast_to(np.uint8(0), (len(frames), *size, 3)), queries)[1]


def _grid(side: int, size: Size) -> np.ndarray:
    """The centres of `side` x `side` equal cells, row by row."""
    return rescale(np.indices((side, side))[::-1].reshape(2, -1).T, (side, side), size)


def _sift(frames: NumberedFrames, points: Points, size: Size) -> np.ndarray:
    xy = sift_points(grey(frames.one(points.frame), frames.size))[: points.sift]
    if not len(xy):
        raise UsageError(f"SIFT finds no point in frame {points.frame}. Try another --frame, or --grid.")
    return rescale(xy, frames.size, size)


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
    is_online = hasattr(tracker, "stream") and getattr(getattr(tracker, "network", None), "causal", False)
    if is_online and len(frames) > length and depth is None and not queries[:, 0].any():
        return _streamed(tracker, frames, queries)
    return _windowed(tracker, frames, depth, queries, length)


def _streamed(tracker: Any, frames: NumberedFrames, queries: np.ndarray) -> Tracks:
    """An online model that need not look back has no use for our windows."""
    parts = []
    with progress("Tracking", len(frames), "frames") as advance:
        for part in tracker.stream(map(frames.one, range(len(frames))), queries):
            parts.append((part.xy, part.visibility, part.confidence, part.visible, part.valid))
            advance(len(part.xy))
    return Tracks(*map(np.concatenate, zip(*parts, strict=True)))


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


def _write_overlay(path: Path, video: Video, tracks: Tracks, queries: np.ndarray, trail: int) -> None:
    with progress("Drawing", len(tracks.xy), "frames") as advance:

        def frames() -> Iterator[np.ndarray]:
            for _, frame in video.frames():
                yield frame
                advance()

        write_video(path, overlay(frames(), tracks, queries, trail), video.fps)
