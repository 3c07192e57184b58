"""A user's own annotations: a CSV of track, frame, x, y beside each video.

A missing row says nothing, and is left out of every figure. A point is hidden only where a row says so:
with empty x and y, or in a column `visible` or `occluded`.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from pseudotrack.evaluation.annotated import AnnotatedVideo, AnnotationFile
from pseudotrack.media.video import open_video
from pseudotrack.progress import say
from pseudotrack.tables import Table, read_table

_COLUMNS = {"track": ["track_id", "point", "id"], "frame": ["t", "frame_index"], "x": [], "y": []}
_EDGE_SLACK = 2  # pixels by which a click may miss the image


def read_annotations(file: AnnotationFile) -> Iterator[AnnotatedVideo]:
    table = read_table(file.url, _COLUMNS, optional=("visible", "occluded"))
    if not len(table):
        raise file.error("it has no rows")
    frame = _frame_indices(table, file.first_frame)
    xy, visible = _positions(table)
    track = _track_indices(table, frame, np.column_stack([xy, visible]))
    return (_annotated(file.name, video, table, frame, track, xy, visible) for video in [file.video])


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
    first_row: dict[tuple[str, int], int] = {}
    for row, (name, t) in enumerate(zip(table["track"], frame.tolist(), strict=True)):
        if not name:
            raise table.error(row, "track is empty")
        other = first_row.setdefault((name, t), row)
        if other != row and not np.array_equal(values[row], values[other], equal_nan=True):
            raise table.error(row, f"line {table.lines[other]} has other values for this track and frame")
    return np.unique(table["track"], return_inverse=True)[1]


def _annotated(
    name: str,
    url: str,
    table: Table,
    frame: np.ndarray,
    track: np.ndarray,
    xy: np.ndarray,
    visible: np.ndarray,
) -> AnnotatedVideo:
    with open_video(url) as video:
        height, width = video.size
        outside = (xy < -_EDGE_SLACK) | (xy > (width + _EDGE_SLACK, height + _EDGE_SLACK))
        for row in np.flatnonzero(visible & outside.any(axis=1)):
            raise table.error(
                row, f"a visible point is outside the video, which is {width} wide and {height} high"
            )
        frames = np.array([image for _, image in islice(video.frames(), int(frame.max()) + 1)])

    advice = "If your frames count from 1, pass --first-frame 1"
    from_one = table.integers("frame").min() == frame.min() >= 1
    if frame.max() >= len(frames):
        problem = f"the video has only {len(frames)} frames"
        raise table.error(frame.argmax(), f"{problem}. {advice}" if from_one else problem)
    if from_one and frame.min() == 1:
        say(f"{table.name} starts at frame 1, which is read as the video's second frame. {advice}.")

    shape = len(frames), track.max() + 1
    all_xy, all_visible, labelled = np.full((*shape, 2), np.nan), np.zeros(shape, bool), np.zeros(shape, bool)
    all_xy[frame, track], all_visible[frame, track], labelled[frame, track] = xy, visible, True
    return AnnotatedVideo(name, frames, all_xy, all_visible, labelled)
