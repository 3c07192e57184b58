"""The file of `track --queries`: an array of points, or any annotations that `evaluate` reads."""

import io
import zipfile
import zlib
from dataclasses import replace

import numpy as np

from pseudotrack import storage, tables
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.annotated import AnnotationFile
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.readers import marks_for, read_marks
from pseudotrack.evaluation.tools.locating import stem
from pseudotrack.progress import counted, say


def read_queries(url: storage.Url, video: storage.Url, frame: int = 0, first_frame: int = 0) -> Marks:
    """This video's points. Those that the file gives no frame are in `frame`. Call `fitted` on them."""
    shown = storage.redact(url)
    if shown.lower().endswith((".npy", ".npz")) and (marks := _read_array(url, frame)):
        return marks
    marked = read_marks(url, first_frame, frame)
    if own := marks_for(storage.absolute(video), marked):
        return own
    if len(marked) > 1:
        raise UsageError(
            f"{shown} has no marks for {stem(storage.absolute(video))}, only for "
            f"{', '.join(marks.name for marks in marked[:5])}{' and others' * (len(marked) > 5)}."
        )
    if marked[0].video_name and marked[0].name != stem(storage.absolute(video)):
        say(f"The marks in {shown} were made for a video called {marked[0].name}.")
    return marked[0]


def marks_of_named_videos(url: storage.Url, frame: int, first_frame: int) -> list[Marks] | None:
    """None for a file that does not say whose its points are, and so serves any video."""
    if storage.redact(url).lower().endswith((".npy", ".npz")) and _read_array(url, 0):
        return None
    marked = read_marks(url, first_frame, frame)
    is_one_file = marked[0].file.url == storage.absolute(url)
    return None if is_one_file and not any(marks.video_name for marks in marked) else marked


def within(marks: Marks, start: int, count: int, is_last: bool) -> Marks:
    """The marks on `count` frames from `start`, counted from there. With `is_last` the video ends there."""
    if is_last and marks.frame.max() >= start + count:
        raise marks.past_the_end(f"the video, of {start + count:,} frames,")
    own = marks.select((marks.frame >= start) & (marks.frame < start + count))
    kept = np.unique(own.track[own.visible])
    if not len(kept):
        raise marks.file.error(f"no point is marked as visible in frames {start} to {start + count - 1}")
    if left_out := len(marks.names) - len(kept):
        say(f"Left out: {counted(left_out, 'track')} without a visible mark in these frames.")
    own = own.select(np.isin(own.track, kept))
    names = [marks.names[track] for track in kept]
    return replace(own, names=names, frame=own.frame - start, track=np.searchsorted(kept, own.track))


def first_queries(marks: Marks) -> np.ndarray:
    """Each track's first visible mark, (N, 3) as t, x, y."""
    rows = np.flatnonzero(marks.visible)
    rows = rows[np.argsort(marks.frame[rows], kind="stable")]
    rows = rows[np.unique(marks.track[rows], return_index=True)[1]]
    return np.column_stack([marks.frame[rows], marks.xy[rows]]).astype(np.float32)


def _read_array(url: storage.Url, frame: int) -> Marks | None:
    """None for an .npz in TAP-Vid's layout."""
    shown = storage.redact(url)
    try:
        loaded = np.load(io.BytesIO(tables.read_file(url)))
        arrays = {"queries": loaded} if isinstance(loaded, np.ndarray) else loaded
        if "queries" not in arrays and "points" in arrays:
            return None
        points = np.asarray(arrays["queries"], np.float32)
        names, start = arrays.get("names", []), int(arrays.get("frame_numbers", [0])[0])
    except UsageError:
        raise
    except (KeyError, IndexError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{shown} must be an .npy file of numbers, or an .npz with the array `queries`."
        ) from None
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not len(points) or not np.isfinite(points).all():
        raise UsageError(f"{shown} must hold one or more rows of t, x, y or of x, y.")
    times = points[:, 0] + start if points.shape[1] == 3 else np.full(len(points), frame)
    if (times != times.round()).any() or times.min() < 0:
        raise UsageError(f"In {shown}, t must be a frame's number: a whole number from 0.")
    rows = np.arange(len(points))
    names = list(map(str, names if len(names) == len(points) else rows))
    file = AnnotationFile(storage.absolute(url), stem(shown))
    return Marks(file, names, times.astype(int), rows, points[:, -2:], np.ones(len(rows), bool))
