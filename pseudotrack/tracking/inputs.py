"""What `track` is given: a video, perhaps its geometry, and the points to follow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.names import suffix
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.video import Video, open_video
from pseudotrack.pipeline.catalog.lists import LIST_SUFFIXES
from pseudotrack.pipeline.clips.samplers import sift_points
from pseudotrack.teachers.images import grey
from pseudotrack.tracks import Size, rescale

MAX_POSITIONS = 50_000_000  # frames x points, which take 1 GB, or 1.6 GB in 3D


@dataclass(frozen=True)
class Points:
    """What to follow: the queries of a file, else that many SIFT points, else a square grid."""

    file: str | None = None
    sift: int | None = None
    grid: int = 20
    frame: int | None = None  # where points without one start; by default in the first that is tracked
    first_frame: int = 0  # the number that the file gives to the video's first frame


@contextmanager
def opened(
    url: storage.Url, geometry: storage.Url | None, depth_scale: float | None, channel: int = 0
) -> Iterator[tuple[Video, GeometryFile | None]]:
    """The video and its geometry. A fault of the video, whenever it shows, is a wrong call that names it."""
    if geometry is None and depth_scale is not None:
        raise UsageError("--depth-scale is the scale of --geometry, which is not given.")
    try:
        with (
            open_video(url, channel=channel) as video,
            nullcontext() if geometry is None else GeometryFile(geometry, depth_scale) as depth,
        ):
            yield video, depth
    except BadVideo as error:
        shown = storage.redact(url)
        may_be_many = "*" in shown or "a folder without" in str(error) or suffix(shown) in LIST_SUFFIXES
        advice = " To track many videos, give a folder as --out." if may_be_many else ""
        raise UsageError(f"Cannot use {shown}: {error}.{advice}") from None


def checked_queries(
    queries: np.ndarray | None, points: Points, frames: NumberedFrames, size: Size, start: int = 0
) -> np.ndarray:
    """Queries (N, 3) that lie in a video of `size`: those that were read, or else the points asked for.

    `start` is the number that the first of `frames` has in the video.
    """
    frame = start if points.frame is None else points.frame
    check_frame(frame, len(frames), start)
    count = (points.sift or points.grid**2) if queries is None else len(queries)
    if count * len(frames) > MAX_POSITIONS:
        most = MAX_POSITIONS // len(frames)
        raise UsageError(f"{count:,} points are too many for {len(frames):,} frames. The limit is {most:,}.")
    if queries is None:
        cells = points.grid, points.grid
        xy = _sift(frames, frame - start, points.sift, size) if points.sift else grid_points(cells, size)
        return np.column_stack([np.full(len(xy), frame - start), xy]).astype(np.float32)
    return on_the_frame(queries, size)


def on_the_frame(queries: np.ndarray, size: Size) -> np.ndarray:
    """A click may miss the image by a little more than a tracker allows."""
    return np.column_stack([queries[:, 0], queries[:, 1:].clip(-1, size[::-1])]).astype(np.float32)


def check_frame(frame: int, count: int, start: int = 0) -> None:
    if not start <= frame < start + count:
        raise UsageError(f"There is no frame {frame}: those to track are {start} to {start + count - 1}.")


def parse_frames(text: str | None) -> slice:
    """`START:STOP` as in Python, either of which may be left out or count from the end."""
    if not (bounds := re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*", text or ":")):
        raise UsageError(f"--frames takes START:STOP, such as 100:200 or 100:, not {text!r}.")
    return slice(*(None if each is None else int(each) for each in bounds.groups()))


def grid_points(cells: Size, size: Size) -> np.ndarray:
    """The centres of rows x columns equal cells, row by row."""
    return rescale(np.indices(cells)[::-1].reshape(2, -1).T, cells, size)


def _sift(frames: NumberedFrames, frame: int, count: int, size: Size) -> np.ndarray:
    xy = sift_points(grey(frames.one(frame), frames.size))[:count]
    if not len(xy):
        raise UsageError("SIFT finds no point in that frame. Try another --frame, or --grid.")
    return rescale(xy, frames.size, size)
