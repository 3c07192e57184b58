"""Scoring trackers in 3D on clips in TAPVid-3D's layout, each with its geometry beside it."""

import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.evaluation.comparison import against_the_first
from pseudotrack.evaluation.pickles import load_npy
from pseudotrack.evaluation.scoring import track_both_ways
from pseudotrack.evaluation.tapvid3d_metrics import SCALINGS, tapvid3d_metrics
from pseudotrack.geometry import Geometry
from pseudotrack.media.geometry import GEOMETRY_SUFFIXES, GeometryFile
from pseudotrack.media.names import suffix
from pseudotrack.progress import progress
from pseudotrack.teachers.protocol import Tracker

_SOURCES = ("adt", "drivetrack", "pstudio")
_KEYS = ("images_jpeg_bytes", "tracks_XYZ", "visibility", "queries_xyt", "fx_fy_cx_cy")
_FIGURES = {"aj": "average_jaccard", "apd": "average_pts_within_thresh", "oa": "occlusion_accuracy"}


@dataclass(frozen=True)
class ClipFile:
    name: str  # with its source's folder, if it lies in one
    url: str
    geometry: str


@dataclass(frozen=True)
class Clip3d:
    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    geometry: Geometry
    queries: np.ndarray  # (N, 3) as t, x, y
    xyz: np.ndarray  # (T, N, 3) in each frame's own camera
    visible: np.ndarray  # (T, N) bool
    focal_lengths: np.ndarray  # (2,): the true ones, whatever the geometry estimates


def find_clips(url: storage.Url) -> list[ClipFile]:
    """The TAPVid-3D clips of the benchmark's root, a folder, a glob or a file. Other data gives none."""
    found = storage.info(url)
    is_folder = found is not None and found["type"] == "directory"
    if found and not is_folder and suffix(storage.redact(url)) != ".npz":
        return []
    root, _, pattern = (storage.join(url, "*") if is_folder else storage.absolute(url)).rpartition("/")
    listings = {"": storage.listing(root or "/")}
    for source in _SOURCES:
        if is_folder and source in listings[""]:
            listings[f"{source}/"] = storage.listing(f"{root}/{source}")
    present = {folder + name for folder, names in listings.items() for name in names if name[0] != "."}
    chosen = present & {pattern} or {name for name in present if fnmatchcase(name, pattern)}
    files = sorted(name for name in chosen if name.endswith(".npz") and not name.endswith(GEOMETRY_SUFFIXES))
    if not files or not _has_3d_tracks(f"{root}/{files[0]}"):
        return []
    clips = []
    for name in (file.removesuffix(".npz") for file in files):
        geometry = next((name + end for end in GEOMETRY_SUFFIXES if name + end in present), None)
        if geometry is None:
            raise UsageError(
                f"TAPVid-3D has no depth, so each clip needs yours beside it. {storage.redact(root)} has no "
                f"{name}.geometry.npz, nor a folder {name}.geometry."
            )
        clips.append(ClipFile(name, f"{root}/{name}.npz", f"{root}/{geometry}"))
    return clips


def read_clip(file: ClipFile) -> Clip3d:
    try:
        with storage.open_ranged(file.url) as stream, zipfile.ZipFile(stream) as archive:
            jpegs, *numbers = (load_npy(io.BytesIO(archive.read(f"{key}.npy")), file.url) for key in _KEYS)
        xyz, visible, queries, intrinsics = (np.asarray(array, np.float32) for array in numbers)
        frames = np.array(
            [cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_COLOR_RGB) for each in jpegs]
        )
        points = len(queries)
        shapes = frames.ndim, xyz.shape, visible.shape, queries.shape, intrinsics.shape
        if shapes != (4, (len(frames), points, 3), (len(frames), points), (points, 3), (4,)):
            raise ValueError("its frames, tracks, visibility and queries do not fit one another")
    except (KeyError, ValueError, TypeError, zipfile.BadZipFile, zlib.error, cv2.error) as error:
        raise UsageError(storage.redact(f"{file.url} is not a TAPVid-3D clip: {error}")) from None
    count, height, width, _ = frames.shape
    with GeometryFile(file.geometry) as stored:
        stored.check_fits(count, (height, width))
        geometry = stored.read(np.arange(count))
    queries = np.column_stack([queries[:, 2].round(), queries[:, :2].clip(-0.5, (width - 0.5, height - 0.5))])
    return Clip3d(frames, geometry, queries, xyz, visible > 0, intrinsics[:2])


def evaluate_3d(
    trackers: Mapping[str, Tracker], files: Sequence[ClipFile], scaling: str = "median"
) -> dict[str, Any]:
    """Like `scoring.evaluate`, with 3D-AJ as `aj`, `apd` and `oa`. Sources weigh the same in the means."""
    if scaling not in SCALINGS:
        raise UsageError(f"scaling must be one of {', '.join(SCALINGS)}, not {scaling!r}.")
    scores: dict[str, dict[str, dict[str, float]]] = {name: {} for name in trackers}
    with progress("Scoring", len(files), "clips") as advance:
        for file in files:
            clip = read_clip(file)
            for name, tracker in trackers.items():
                scores[name][file.name] = score_clip(tracker, clip, scaling)
            advance()
    return {
        "mode": "tapvid3d",
        "protocol": "joint",
        "scaling": scaling,
        "videos": len(files),
        "trackers": {name: {**_mean_of_sources(clips), "videos": clips} for name, clips in scores.items()},
        "comparisons": against_the_first(scores, _FIGURES),
    }


def score_clip(tracker: Tracker, clip: Clip3d, scaling: str = "median") -> dict[str, float]:
    """One clip's figures, in percent."""
    tracks = track_both_ways(tracker, clip.frames, clip.queries, clip.geometry)
    query_frames = clip.queries[:, 0].astype(int)
    predicted = clip.geometry.to_camera(np.asarray(tracks.xyz)), tracks.visible
    metrics = tapvid3d_metrics(
        clip.xyz, clip.visible, *predicted, query_frames, clip.focal_lengths, clip.geometry.size, scaling
    )
    return {figure: 100 * metrics[key] for figure, key in _FIGURES.items()}


def _has_3d_tracks(url: str) -> bool:
    try:
        with storage.open_ranged(url) as stream, zipfile.ZipFile(stream) as archive:
            return "tracks_XYZ.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):  # the 2D readers say what is wrong with it
        return False


def _mean_of_sources(clips: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    by_source = defaultdict(list)
    for name, figures in clips.items():
        by_source[name.rpartition("/")[0]].append([figures[figure] for figure in _FIGURES])
    means = np.mean([np.nanmean(rows, axis=0) for rows in by_source.values()], axis=0)
    return dict(zip(_FIGURES, means.tolist(), strict=True))
