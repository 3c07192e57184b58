"""A user's own points: a CSV of track, frame, x, y, for `evaluate` or as the queries of `track`.

A missing row says nothing. A point is hidden only where a row says so: with empty x and y, or in a column
such as `visible` or `occluded`.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.evaluation.annotated import AnnotationFile
from pseudotrack.evaluation.marks import IF_FROM_ONE, Marks
from pseudotrack.evaluation.tools.locating import find_video, stem
from pseudotrack.progress import say
from pseudotrack.storage import redact
from pseudotrack.tables import NoHeader, Table, parse_table, plain_label

_POSITION = {
    axis: f"{axis}_pos pos_{axis} {axis}_position {axis}_coord centroid_{axis}".split() for axis in "xy"
}
_NUMBER = ("", "_index", "_idx", "_number", "_no", "_num", "_nr", "_n", "_id")
_NAME = ("", "_name", *_NUMBER)
_NAME_PARTS = {
    "animal": [noun + end for noun in ("animal", "individual", "subject") for end in _NAME],
    "track": [noun + end for noun in ("track", "trajectory", "particle") for end in _NAME],
    "part": [
        noun + end
        for noun in ("point", "bodypart", "keypoint", "landmark", "node", "joint", "marker")
        for end in _NAME
    ],
}
_SHOWN = {"visible": ["is_visible", "vis", "seen", "in_view"], "visibility": ["v"]}
_HIDDEN = {
    "occluded": ["is_occluded", "occlusion", "occ"],
    "hidden": ["is_hidden", "invisible", "not_visible"],
    "outside": ["out_of_view", "out_of_frame"],
}
_FROM_ONE = "frame_from_1"
_OPTIONAL = {
    "frame": [
        *(f"frame{end}" for end in _NUMBER),
        *(_FROM_ONE, "frames", "t", "image_index", "image_number", "timepoint"),
    ],
    "slice": [f"slice{end}" for end in _NUMBER],
    "name": ["id"],
    "video": ["video_name", "video_path", "video_file", "video_id", "movie"],
    **_NAME_PARTS,
    **_SHOWN,
    **_HIDDEN,
}
# Columns that are not read: those that may say what no other does, and those that change nothing.
_MAY_BE_FRAME = re.compile(r"frame|slice|time|second|image|img|picture|^(t|f|fr)(s|ms|sec|idx|no)?$")
_MAY_BE_VISIBILITY = re.compile(r"visib|occlu|hidden|obscur|^(is)?(valid|lost|missing|present)$")
_HARMLESS = re.compile(r"notes?|comments?|seconds|confidence|world[xyz]|")


def parse_marks(text: str, file: AnnotationFile) -> list[Marks]:
    """The marks of each video. Queries need no frame, and without a name each row is a track."""
    table = parse_table(text, redact(file.url), _POSITION, _OPTIONAL)
    _check_unread(table)
    is_named = any(column in table for column in (*_NAME_PARTS, "name"))
    if file.query_frame is None and not (is_named and _frame_column(table)):
        raise NoHeader(f"{table.name} needs a header row with the columns track, frame, x, y.")
    if not len(table):
        raise file.error("it has no rows, and needs one or more rows of points")
    file = replace(file, first_frame=_first_frame(table, file))
    frame, (xy, visible) = _frames(table, file), _positions(table)
    names = _names(table) if is_named else None
    videos = defaultdict(list)
    for row in range(len(table)):
        videos[table["video"][row] if "video" in table else ""].append(row)
    found = []
    for stored, rows in videos.items():
        typed = [names[row] for row in rows] if names else list(map(str, range(len(rows))))
        video_name, video = "", file.videos[0] if len(file.videos) == 1 else None
        if stored and (len(videos) > 1 or not video):
            video_name, video = stem(stored), find_video(stored, file.url)
        own_names, track = _numbered(typed, frame[rows].tolist())
        lines = np.array(table.lines)[rows]
        marks = Marks(
            file, own_names, frame[rows], track, xy[rows], visible[rows], video_name, video, lines=lines
        )
        found.append(_without_repeats(marks))
    if frame.min() == 1 and found[0].may_count_from_one and _frame_column(table):
        say(f"{table.name} starts at frame 1, which is read as the video's second frame. {IF_FROM_ONE}")
    return found


def _check_unread(table: Table) -> None:
    unread = {label: plain_label(label) for label in table.unread}
    for label, plain in unread.items():
        if not _frame_column(table) and _MAY_BE_FRAME.search(plain):
            raise UsageError(
                f"{table.name} has a column {label}, and none called frame. Give each point's frame number "
                f"in a column called frame, or remove {label}."
            )
        if _MAY_BE_VISIBILITY.search(plain) and not any(column in table for column in _SHOWN | _HIDDEN):
            raise UsageError(f"{table.name} has a column {label}. Call it visible or occluded, or remove it.")
    if others := [label for label, plain in unread.items() if not _HARMLESS.fullmatch(plain)]:
        say(f"{table.name}: these columns are not used: {', '.join(others)}.")


def _frame_column(table: Table) -> str | None:
    """In ImageJ's tables a hyperstack's time is in Frame, and a plain stack's in Slice."""
    return next((column for column in ("frame", "slice") if column in table), None)


def _first_frame(table: Table, file: AnnotationFile) -> int:
    """The number that the table gives to a video's first frame."""
    if not (column := _frame_column(table)):
        return file.first_frame
    if "slice" in table and table.integers(column).min() > 0:
        say(f"{table.name}: the column {table.labels[column]} is taken to count from 1, as ImageJ's does.")
        return 1
    return 1 if plain_label(table.labels[column]) == plain_label(_FROM_ONE) else file.first_frame


def _frames(table: Table, file: AnnotationFile) -> np.ndarray:
    if not (column := _frame_column(table)):
        return np.full(len(table), file.query_frame)
    numbers, first = table.integers(column), file.first_frame
    if numbers.min() < first:
        raise table.error(numbers.argmin(), f"frame {numbers.min()} is before the first, which is {first}")
    return numbers - first


def _positions(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each row's x, y, NaN where it is not known, and whether the point is visible."""
    xy = np.column_stack([table.numbers(axis, blank=np.nan) for axis in "xy"])
    visible = np.isfinite(xy).any(axis=1)
    stated = [~table.flags(column, blank=False) for column in _HIDDEN if column in table]
    if "visible" in table:
        visible = table.flags("visible")
    elif "visibility" in table:
        visible = _visibility(table)
    visible = np.logical_and.reduce([visible, *stated])
    for row in np.flatnonzero(visible & np.isnan(xy).any(axis=1)):
        raise table.error(row, "a visible point needs both x and y")
    if visible.any() and 0 < np.abs(xy[visible]).max() <= 1:
        raise table.error(visible.argmax(), "x and y must be in pixels, but all are between 0 and 1")
    filler = ~visible & ((xy == 0).all(axis=1) | (xy == -1).all(axis=1))
    return np.where(filler[:, None], np.nan, xy), visible


def _visibility(table: Table) -> np.ndarray:
    """Yes or no, a probability, or COCO's scale, on which only 2 is visible."""
    if any(cell.isalpha() for cell in table["visibility"]):
        return table.flags("visibility")
    values = table.numbers("visibility")
    is_coco = values.max() == 2 and np.isin(values, (0, 1, 2)).all()
    for row in np.flatnonzero(((values < 0) | (values > 1)) & ~is_coco):
        raise table.error(row, f"visibility must be from 0 to 1, or COCO's 0, 1 or 2, not {values[row]:g}")
    return values == 2 if is_coco else values > 0.5


def _names(table: Table) -> list[str]:
    columns = [column for column in _NAME_PARTS if column in table] or ["name"]
    if columns == ["animal"] and "name" in table:
        columns.append("name")
    elif "name" in table and "name" not in columns:
        say(f"{table.name}: the column {table.labels['name']} is not used.")
    names = ["/".join(filter(None, parts)) for parts in zip(*map(table.texts, columns), strict=True)]
    if "" in names:
        raise table.error(names.index(""), f"{table.labels[columns[0]]} is empty")
    return names


def _numbered(typed: list[str], frames: list[int]) -> tuple[list[str], np.ndarray]:
    """The tracks as first spelt, and each row's. `Nose` and `nose.` are one, unless a frame has both."""
    plain = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name for name in typed]
    spellings = defaultdict(set)
    for key, frame, name in zip(plain, frames, typed, strict=True):
        spellings[key, frame].add(name)
    ambiguous = {key for (key, _), names in spellings.items() if len(names) > 1}
    tracks: dict[tuple[str, str], tuple[int, str]] = {}
    numbers = [
        tracks.setdefault((key, name if key in ambiguous else ""), (len(tracks), name))[0]
        for key, name in zip(plain, typed, strict=True)
    ]
    return [name for _, name in tracks.values()], np.array(numbers)


def _without_repeats(marks: Marks) -> Marks:
    """Refuses rows that contradict each other."""
    assert marks.lines is not None
    entries, values = np.column_stack([marks.track, marks.frame]), np.column_stack([marks.xy, marks.visible])
    _, firsts, inverse = np.unique(entries, axis=0, return_index=True, return_inverse=True)
    earlier = firsts[inverse.ravel()]
    for row in np.flatnonzero(~np.isclose(values, values[earlier], 0, 0, equal_nan=True).all(axis=1)):
        raise marks.error(row, f"line {marks.lines[earlier[row]]} has other values for this track and frame")
    return marks.select(np.sort(firsts))
