"""DeepLabCut's tables, as CSV or HDF5: a person's labels on stills, or a network's for every frame."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import yaml

from pseudotrack import storage, tables
from pseudotrack.errors import BadVideo
from pseudotrack.evaluation.annotated import AnnotationFile
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.tools import from_pose_extra
from pseudotrack.evaluation.tools.locating import find_video, stem
from pseudotrack.evaluation.tools.pandas_hdf import Label, read_frame
from pseudotrack.media.video import Video
from pseudotrack.tracks import rescale

STILLS = "labeled-data"

_SCORER = re.compile(r"_?(DLC|DeepCut)_")  # what follows a video's name in that of a network's output
_COORDS = ("x", "y", "z", "likelihood")
# The header's last row, which names the coords, or has x and y twice in a row with only a likelihood between.
_COORDS_ROW = re.compile(
    r"[\r\n]\W*?coords\W*?([,;\t])\W*x\b|\bx\W*?([,;\t])\W*y\W+(?:likelihood\W+)?x\W+y\b", re.IGNORECASE
)
_MIN_LIKELIHOOD = 0.6  # DeepLabCut's own default
_COMPARED_STILLS, _PATCH_RADIUS = 3, 12
_MAX_DIFFERENCE = 12  # grey levels around the marks, between a still and the frame that it was taken from


def is_table(text: str) -> bool:
    return _COORDS_ROW.search(text) is not None


def is_named_like_one(name: str) -> bool:
    return name.startswith("CollectedData") or _SCORER.search(name) is not None


def video_name(file_name: str) -> str:
    return _SCORER.split(file_name)[0]


def label_files(project: str) -> list[str]:
    """The files of a project's labels. Where both are there, the CSV stands for the HDF5."""
    found = []
    for folder in sorted(storage.listing(f"{project}/{STILLS}")):
        names = [
            name
            for name in storage.listing(f"{project}/{STILLS}/{folder}")
            if name.startswith("CollectedData")
        ]
        chosen = [name for name in names if name.endswith(".csv")] or [n for n in names if n.endswith(".h5")]
        found += [f"{project}/{STILLS}/{folder}/{name}" for name in sorted(chosen)]
    return found


def parse_csv(text: str, file: AnnotationFile) -> list[Marks]:
    found, name = _COORDS_ROW.search(text), storage.redact(file.url)
    assert found is not None
    delimiter = found[1] or found[2]
    rows = list(tables.rows(text, delimiter, name))
    last = next((n for n, (_, row) in enumerate(rows) if {"x", "y"} <= {cell.lower() for cell in row}), 0)
    if last < 2:
        raise file.error("it is like DeepLabCut's CSV, but lacks the rows scorer, bodyparts and coords")
    levels = 4 if last > 2 and "individuals" in (cell.lower() for cell in rows[last - 2][1]) else 3
    rows, width = rows[last + 1 - levels :], len(rows[last][1])
    cells = [(row + [""] * width)[:width] for _, row in rows]
    coords = cells[levels - 1] = [cell.lower() for cell in cells[levels - 1]]
    places = [place for place, coord in enumerate(coords) if coord in _COORDS]
    first = places[0]
    if not first:
        raise file.error("it is like DeepLabCut's CSV, but does not begin with a column of stills or frames")
    columns = [tuple(tables.as_typed(row[place]) for row in cells[:levels]) for place in places]
    body = {
        " ".join(label[1:]): [row[n] for row in cells[levels:]]
        for label, n in zip(columns, places, strict=True)
    }
    table = tables.Table(name, body, [line for line, _ in rows[levels:]], delimiter)
    values = np.column_stack([table.numbers(" ".join(label[1:]), blank=np.nan) for label in columns])
    return _marks(file, columns, [tuple(row[:first]) for row in cells[levels:]], values)


def read_hdf5(file: AnnotationFile) -> list[Marks]:
    h5py = from_pose_extra("h5py", "Reading DeepLabCut's HDF5 files")
    try:
        with storage.open_ranged(file.url) as stream, h5py.File(stream) as stored:
            if "track_occupancy" in stored:
                raise file.error("it is SLEAP's analysis file, which is not read. Give the .slp file")
            group = next(each for each in stored.values() if "pandas_type" in each.attrs)
            columns, rows, values = read_frame(group, file.url)
    except (OSError, KeyError, StopIteration, TypeError, IndexError):
        raise file.error("it is not a whole HDF5 table of DeepLabCut's") from None
    return _marks(file, columns, rows, values)


def _marks(file: AnnotationFile, columns: list[Label], rows: list[Label], values: np.ndarray) -> list[Marks]:
    coords: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for label, column in zip(columns, values.T, strict=True):
        part, coord = "/".join(label[1:-1]), label[-1]
        if coord in coords[part]:
            raise file.error(f"it has {coord} of {part} twice. Several animals need a row called individuals")
        coords[part][coord] = column
    if any("z" in each for each in coords.values()):
        raise file.error("it holds DeepLabCut's 3D points, which are not in a video's pixels")
    if not all({"x", "y"} <= each.keys() for each in coords.values()):
        raise file.error("it is a table, but not DeepLabCut's of x and y for each body part")
    xy = np.stack([np.column_stack([each["x"], each["y"]]) for each in coords.values()], axis=1)
    likelihood = np.column_stack([each.get("likelihood", np.ones(len(rows))) for each in coords.values()])
    row, track = np.nonzero(np.isfinite(xy).all(-1) & ~(likelihood < _MIN_LIKELIHOOD))
    if not len(row):
        return []
    by_model = any("likelihood" in each for each in coords.values())
    marks = Marks(
        file,
        list(coords),
        row,
        track,
        xy[row, track],
        np.ones(len(row), bool),
        by="a model" if by_model else "a person",
    )
    paths = ["/".join(each).replace("\\", "/") for each in rows]
    if not all(path.isdigit() for path in paths):
        return _on_stills(marks, paths)
    name = video_name(file.name)
    video = file.videos[0] if len(file.videos) == 1 else find_video(name, file.url)
    return [replace(marks, frame=np.array(paths, int)[row], video_name=name, video=video)]


def _on_stills(marks: Marks, paths: list[str]) -> list[Marks]:
    """`labeled-data/VIDEO/img0042.png` is frame 42 of that video. The marks' frames are places in `paths`."""
    file, folder = marks.file, marks.file.url.rpartition("/")[0]
    project = folder.rpartition(f"/{STILLS}/")[0] or folder
    numbers, videos = [], []
    for path in paths:
        *folders, name = path.split("/")
        if not (digits := re.search(r"(\d+)\.\w+$", name)):
            raise file.error(
                f"the still {name} cannot be matched to a video's frames: its name has no number"
            )
        numbers.append(int(digits[1]))
        videos.append(folders[-1] if folders else folder.rpartition("/")[2])
    known = {stem(str(path)): (str(path), settings or {}) for path, settings in _video_sets(project).items()}
    found = []
    for name in dict.fromkeys(videos[row] for row in marks.frame):
        own = marks.select(np.array(videos)[marks.frame] == name)
        base = f"{project}/{STILLS}/{name}"
        base = base if storage.info(base) else folder
        stills = {numbers[row]: f"{base}/{paths[row].rpartition('/')[2]}" for row in own.frame}
        stored, settings = known.get(name, (name, {}))
        crop = [int(each) for each in re.findall(r"\d+", str(settings.get("crop")))]
        own = replace(own, frame=np.array(numbers)[own.frame], to_pixels=partial(_to_pixels, stills, crop))
        video = find_video(stored, f"{project}/config.yaml")
        found.append(replace(own, video_name=name, video=None if video == base else video))
    return found


def _video_sets(project: str) -> Mapping[Any, Any]:
    try:
        return dict(yaml.safe_load(storage.read_bytes(f"{project}/config.yaml"))["video_sets"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return {}


def _to_pixels(stills: Mapping[int, str], crop: list[int], marks: Marks, video: Video) -> np.ndarray:
    """A still may be the whole frame, the project's crop of it, or a smaller copy. Some are compared."""
    present = [number for number in sorted(stills) if storage.info(stills[number])]
    if not present:
        return marks.xy
    images = {
        number: _grey_still(stills[number]) for number in present[:: -(-len(present) // _COMPARED_STILLS)]
    }
    size, xy = images[present[0]].shape[:2], marks.xy
    window = np.s_[0 : video.size[0], 0 : video.size[1]]
    if size != video.size and len(crop) == 4 and size == (crop[3] - crop[2], crop[1] - crop[0]):
        window, xy = np.s_[crop[2] : crop[3], crop[0] : crop[1]], xy + np.array(crop[::2])
    elif size != video.size:
        xy = rescale(xy, size, video.size)
    for number, still in images.items():
        try:
            frame = cv2.cvtColor(next(video.sliced(number, number + 1).frames())[1], cv2.COLOR_RGB2GRAY)[
                window
            ]
        except BadVideo:
            frame = np.empty(0)
        if not frame.size or _difference(still, frame, marks.xy[marks.frame == number]) > _MAX_DIFFERENCE:
            raise marks.file.error(
                f"its stills cannot be matched to the video's frames: {stills[number].rpartition('/')[2]} "
                f"does not show frame {number}"
            )
    return xy


def _grey_still(url: str) -> np.ndarray:
    data = storage.read_bytes(url)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE) if data else None
    return np.zeros((1, 1), np.uint8) if image is None else image


def _difference(still: np.ndarray, frame: np.ndarray, xy: np.ndarray) -> float:
    """Around the marks, since before a fixed camera all frames look alike elsewhere."""
    around = np.zeros(still.shape, np.uint8)
    for centre in np.rint(xy.clip(0, np.array(still.shape[::-1]) - 1)).astype(int).tolist():
        cv2.circle(around, centre, _PATCH_RADIUS, 1, cv2.FILLED)
    difference = (still.astype(float) - cv2.resize(frame, still.shape[::-1], interpolation=cv2.INTER_AREA))[
        around > 0
    ]
    return float(np.abs(difference).mean())
