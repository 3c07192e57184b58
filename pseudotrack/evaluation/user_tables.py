"""A user's own annotations: a CSV of track, frame, x, y beside each video.

A missing row says nothing, and is left out of every figure. A point is hidden only where a row says so:
with empty x and y, or in a column `visible` or `occluded`.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pseudotrack.errors import BadVideo
from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile
from pseudotrack.evaluation.metrics import QUERY_STRIDE
from pseudotrack.media.video import MAX_BYTES, Video, open_video
from pseudotrack.progress import say
from pseudotrack.storage import redact
from pseudotrack.tables import FRAME_NAMES, Table, read_table

_COLUMNS = {"track": ["track_id", "point", "id"], "frame": FRAME_NAMES, "x": [], "y": []}
_EDGE_SLACK = 2  # pixels by which a click may miss the image


@dataclass(frozen=True)
class _Rows:
    table: Table
    frame: np.ndarray  # (R,), from 0
    track: np.ndarray  # (R,), from 0
    xy: np.ndarray  # (R, 2)
    visible: np.ndarray  # (R,)


def read_annotations(file: AnnotationFile) -> Iterator[AnnotatedVideo]:
    table = read_table(file.url, _COLUMNS, optional=("visible", "occluded"))
    if not len(table):
        raise file.error("it has no rows")
    frame = _frame_indices(table, file.first_frame)
    xy, visible = _positions(table)
    track = _track_indices(table, frame, np.column_stack([xy, visible]))
    rows = _Rows(table, frame, track, xy, visible)
    return (_annotated(file, video, rows) for video in [file.video])


def _frame_indices(table: Table, first_frame: int) -> np.ndarray:
    numbers = table.integers("frame")
    if numbers.min() < first_frame:
        raise table.error(
            numbers.argmin(), f"frame {numbers.min()} is before the first, which is {first_frame}"
        )
    return numbers - first_frame


def _positions(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each row's x, y, NaN where it is not known, and whether the point is visible."""
    xy = np.column_stack([table.numbers(axis, blank=np.nan) for axis in "xy"])
    visible = np.isfinite(xy).any(axis=1)
    if "visible" in table:
        visible = table.flags("visible")
    elif "occluded" in table:
        visible = ~table.flags("occluded")
    for row in np.flatnonzero(visible & np.isnan(xy).any(axis=1)):
        raise table.error(row, "a visible point needs both x and y")
    if visible.any() and 0 < np.abs(xy[visible]).max() <= 1:
        raise table.error(visible.argmax(), "x and y must be in pixels, but all are between 0 and 1")
    filler = ~visible & ((xy == 0).all(axis=1) | (xy == -1).all(axis=1))
    return np.where(filler[:, None], np.nan, xy), visible


def _track_indices(table: Table, frame: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Number the tracks, and refuse rows that contradict each other."""
    names = _one_spelling(table["track"], frame.tolist())
    first_row: dict[tuple[str, int], int] = {}
    for row, (name, t) in enumerate(zip(names, frame.tolist(), strict=True)):
        if not name:
            raise table.error(row, "track is empty")
        other = first_row.setdefault((name, t), row)
        if other != row and not np.array_equal(values[row], values[other], equal_nan=True):
            raise table.error(row, f"line {table.lines[other]} has other values for this track and frame")
    return np.unique(names, return_inverse=True)[1]


def _one_spelling(names: list[str], frames: list[int]) -> list[str]:
    """`Nose`, `nose` and `nose.` are one track, unless a frame has two of them."""
    plain = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name for name in names]
    spellings = defaultdict(set)
    for name, frame, typed in zip(plain, frames, names, strict=True):
        spellings[name, frame].add(typed)
    ambiguous = {name for (name, _), typed in spellings.items() if len(typed) > 1}
    return [typed if name in ambiguous else name for name, typed in zip(plain, names, strict=True)]


def _annotated(file: AnnotationFile, url: str, rows: _Rows) -> AnnotatedVideo:
    # Only the annotated part of the video is held. It starts where strided queries stay on every fifth frame.
    start, end = int(rows.frame.min() // QUERY_STRIDE * QUERY_STRIDE), int(rows.frame.max()) + 1
    try:
        with open_video(url) as video:
            _check_fits(rows, video, end - start)
            images = (image for _, image in islice(video.frames(), start, end))
            frames = np.fromiter(images, np.dtype((np.uint8, (*video.size, 3))))
    except BadVideo as error:
        raise BadVideo(f"{redact(url)}: {error}") from None

    # A table that counts from 0 and never names that frame may in truth count from 1.
    in_doubt = file.first_frame == 0 and rows.frame.min() > 0
    advice = ". If your frames count from 1, pass --first-frame 1" if in_doubt else ""
    if start + len(frames) < end:
        raise rows.table.error(rows.frame.argmax(), f"the video ends before this frame{advice}")
    if in_doubt and rows.frame.min() == 1:
        say(f"{rows.table.name} starts at frame 1, which is read as the video's second frame{advice}.")

    shape, entries = (len(frames), rows.track.max() + 1), (rows.frame - start, rows.track)
    xy, visible, labelled = np.full((*shape, 2), np.nan), np.zeros(shape, bool), np.zeros(shape, bool)
    xy[entries], visible[entries], labelled[entries] = rows.xy, rows.visible, True
    return AnnotatedVideo(file.name, frames, xy, visible, labelled)


def _check_fits(rows: _Rows, video: Video, frame_count: int) -> None:
    height, width = video.size
    outside = (rows.xy < -_EDGE_SLACK) | (rows.xy > (width + _EDGE_SLACK, height + _EDGE_SLACK))
    for row in np.flatnonzero(rows.visible & outside.any(axis=1)):
        raise rows.table.error(row, f"a visible point is outside the video, which is {width} x {height}")
    if min(frame_count, video.duration * video.fps) * height * width * 3 > MAX_BYTES:
        raise BadVideo(
            f"the annotated frames take more than {MAX_BYTES >> 30} GiB. Cut it into shorter videos"
        )
