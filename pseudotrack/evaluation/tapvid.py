"""Readers for TAP-Vid's layout: `points` (N, T, 2) as shares of width and height, and `occluded` (N, T)."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.evaluation.annotated import (
    AnnotatedVideo,
    AnnotationFile,
    Recording,
    frames_to_score,
    opened,
)
from pseudotrack.evaluation.marks import Marks
from pseudotrack.evaluation.metrics import SCORING_SIZE
from pseudotrack.evaluation.pickles import load_pickle
from pseudotrack.media.video import Video


def read_arrays(file: AnnotationFile) -> Iterator[AnnotatedVideo]:
    """An .npz beside its video, optionally with `labelled` (T,). The frames keep their size."""
    truth = _truth(_arrays(file), file)
    return (_annotated(file.name, _frames(url), *truth, file) for url in [file.video])


def read_pickle(file: AnnotationFile) -> Iterator[AnnotatedVideo]:
    """DAVIS and RoboTAP (records by name), RGB-Stacking and Kinetics (a list), at the scoring size."""
    for name, record in _records(file).items():
        truth = _truth(record, file)
        frames = np.array([_shrunk(frame, file) for frame in record["video"]])
        yield _annotated(str(name), frames, *truth, file)


def marks_of_arrays(file: AnnotationFile) -> list[Marks]:
    return [replace(_marks(_arrays(file), file), video=file.videos[0] if len(file.videos) == 1 else None)]


def marks_of_pickle(file: AnnotationFile) -> list[Marks]:
    return [replace(_marks(record, file), video_name=str(name)) for name, record in _records(file).items()]


def _marks(record: Mapping[str, Any], file: AnnotationFile) -> Marks:
    shares, visible, labelled = _truth(record, file)
    entries, names = np.nonzero(labelled), list(map(str, range(visible.shape[1])))
    return Marks(file, names, entries[0], entries[1], shares[entries], visible[entries], to_pixels=_to_pixels)


def _to_pixels(marks: Marks, video: Video) -> np.ndarray:
    """Annotators put a few visible points just beyond the image's edge."""
    return marks.xy.clip(0, 1) * video.size[::-1] - 0.5


def _frames(url: str) -> np.ndarray | Recording:
    with opened(url) as video:
        return frames_to_score(video, url)


def _arrays(file: AnnotationFile) -> dict[str, np.ndarray]:
    data = storage.read_bytes(file.url)
    try:
        return dict(np.load(io.BytesIO(data)))
    except Exception:  # zipfile, zlib and NumPy each have their own errors
        raise file.error("it is not an .npz of plain arrays") from None


def _records(file: AnnotationFile) -> dict[Any, Any]:
    with storage.open_ranged(file.url) as stream:
        records = load_pickle(stream, file.url)
    if isinstance(records, list | tuple):
        records = {f"{file.name}/{index}": record for index, record in enumerate(records)}
    if not isinstance(records, dict) or not all(
        isinstance(each, dict) and np.iterable(each.get("video")) for each in records.values()
    ):
        raise file.error(
            "it is not a list or dictionary of TAP-Vid records with `video`, `points` and `occluded`"
        )
    return records


def _truth(record: Mapping[str, Any], file: AnnotationFile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Checked shares (T, N, 2), NaN where unknown, with `visible` and `labelled` (T, N)."""
    try:
        points, occluded = np.asarray(record["points"], float), np.asarray(record["occluded"], bool)
        labelled = np.asarray(record.get("labelled", np.ones(occluded.shape[1:])), bool)
    except (KeyError, TypeError, ValueError):
        raise file.error("it needs numeric arrays `points` and `occluded`") from None
    if occluded.ndim != 2 or points.shape != (*occluded.shape, 2) or labelled.shape != occluded.shape[1:]:
        shapes = f"{points.shape}, {occluded.shape} and {labelled.shape}"
        raise file.error(
            f"`points`, `occluded` and `labelled` must be (N, T, 2), (N, T) and (T,), not {shapes}"
        )
    shares, visible = points.transpose(1, 0, 2), ~occluded.T & labelled[:, None]
    if not (np.abs(shares[visible] - 0.5) < 1).all():
        raise file.error("visible `points` must be shares of the width and height, from 0 to 1")
    # Annotated sets put (0, 0) where a point is hidden; rendered ones give its real position.
    known = visible | shares.any(axis=-1)
    return (
        np.where(known[..., None], shares, np.nan),
        visible,
        np.broadcast_to(labelled[:, None], visible.shape),
    )


def _annotated(
    name: str,
    frames: np.ndarray | Recording,
    shares: np.ndarray,
    visible: np.ndarray,
    labelled: np.ndarray,
    file: AnnotationFile,
) -> AnnotatedVideo:
    if len(frames) != len(shares) or not len(frames):
        raise file.error(f"the tracks of {name} span {len(shares)} frames, but its video has {len(frames)}")
    height, width = frames.shape[1:3]
    return AnnotatedVideo(name, frames, shares * (width, height) - 0.5, visible, labelled)


def _shrunk(frame: Any, file: AnnotationFile) -> np.ndarray:
    if isinstance(frame, bytes) and frame:
        frame = cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR_RGB)
    if (
        not isinstance(frame, np.ndarray)
        or frame.dtype != np.uint8
        or frame.shape[2:] != (3,)
        or not frame.size
    ):
        raise file.error("a frame is neither a JPEG nor an (H, W, 3) uint8 array")
    return cv2.resize(frame, SCORING_SIZE[::-1], interpolation=cv2.INTER_AREA)
