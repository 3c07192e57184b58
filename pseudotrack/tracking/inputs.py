"""What `track` is given: a video, perhaps its geometry, and the points to follow."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from pseudotrack import storage
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.numbered import NumberedFrames
from pseudotrack.media.video import Video, open_video
from pseudotrack.pipeline.clips.samplers import sift_points
from pseudotrack.tables import FRAME_NAMES, read_table
from pseudotrack.teachers.base import checked_inputs
from pseudotrack.teachers.images import grey
from pseudotrack.tracks import Size, rescale

MAX_POSITIONS = 50_000_000  # frames x points, which take 1 GB, or 1.6 GB in 3D


@dataclass(frozen=True)
class Points:
    """What to follow: the queries of a file, else that many SIFT points, else a square grid."""

    file: str | None = None
    sift: int | None = None
    grid: int = 20
    frame: int = 0


@contextmanager
def opened(
    url: storage.Url, geometry: storage.Url | None, depth_scale: float | None
) -> Iterator[tuple[Video, GeometryFile | None]]:
    """The video and its geometry. A fault of the video, whenever it shows, is a wrong call that names it."""
    if geometry is None and depth_scale is not None:
        raise UsageError("--depth-scale is the scale of --geometry, which is not given.")
    try:
        with (
            open_video(url) as video,
            nullcontext() if geometry is None else GeometryFile(geometry, depth_scale) as depth,
        ):
            yield video, depth
    except BadVideo as error:
        raise UsageError(f"Cannot use {storage.redact(url)}: {error}.") from None


def read_queries(url: storage.Url, frame: int) -> np.ndarray:
    """Queries (N, 3) from a table or a NumPy file. Where it gives only x and y, they are in `frame`."""
    if storage.redact(url).lower().endswith((".npy", ".npz")):
        points = _read_array(url)
    else:
        table = read_table(url, ("x", "y"), optional={"t": FRAME_NAMES, "time": ("seconds", "timestamp")})
        if "time" in table and "t" not in table:
            raise UsageError(
                f"{table.name} gives times. Give each point's frame number in a column called frame."
            )
        points = np.column_stack([table.numbers(name) for name in ("t", "x", "y") if name in table])
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points):
        raise UsageError(f"{storage.redact(url)} must hold one or more rows of t, x, y or of x, y.")
    return np.pad(points, ((0, 0), (3 - points.shape[1], 0)), constant_values=frame).astype(np.float32)


def checked_queries(
    queries: np.ndarray | None, points: Points, frames: NumberedFrames, size: Size
) -> np.ndarray:
    """Queries (N, 3) that lie in a video of `size`: those that were read, or else the points asked for."""
    check_frame(points.frame, len(frames))
    count = (points.sift or points.grid**2) if queries is None else len(queries)
    if count * len(frames) > MAX_POSITIONS:
        most = MAX_POSITIONS // len(frames)
        raise UsageError(f"{count:,} points are too many for {len(frames):,} frames. The limit is {most:,}.")
    if queries is None:
        xy = _sift(frames, points, size) if points.sift else grid_points((points.grid, points.grid), size)
        queries = np.column_stack([np.full(len(xy), points.frame), xy])
    return checked_inputs(np.broadcast_to(np.uint8(0), (len(frames), *size, 3)), queries)[1]


def check_frame(frame: int, count: int) -> None:
    if frame >= count:
        raise UsageError(f"There is no frame {frame}: the video's are 0 to {count - 1}.")


def grid_points(cells: Size, size: Size) -> np.ndarray:
    """The centres of rows x columns equal cells, row by row."""
    return rescale(np.indices(cells)[::-1].reshape(2, -1).T, cells, size)


def _sift(frames: NumberedFrames, points: Points, size: Size) -> np.ndarray:
    xy = sift_points(grey(frames.one(points.frame), frames.size))[: points.sift]
    if not len(xy):
        raise UsageError(f"SIFT finds no point in frame {points.frame}. Try another --frame, or --grid.")
    return rescale(xy, frames.size, size)


def _read_array(url: storage.Url) -> np.ndarray:
    try:
        loaded = np.load(io.BytesIO(storage.read_bytes(url)))
        return np.asarray(loaded if isinstance(loaded, np.ndarray) else loaded["queries"], np.float32)
    except OSError as error:
        raise UsageError(f"Cannot read {storage.redact(url)}: {error.strerror or 'no such file'}.") from None
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{storage.redact(url)} must be an .npy file of numbers, or an .npz with the array `queries`."
        ) from None
