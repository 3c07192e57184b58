"""Asking a teacher about a clip, and not believing everything it says."""

import sys
import time
from dataclasses import dataclass, fields, replace

import numpy as np

from pseudotrack.dataset.sample import Sample
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Tracks

# Beyond this share of NaN the teacher has broken down, and its other numbers are not trusted either.
_MOST_NOT_FINITE = 0.25


@dataclass(frozen=True)
class Answer:
    tracks: Tracks
    cycle_error: np.ndarray | None
    seconds: float


class TeacherFailed(Exception):
    """Its message is the teacher's name, and its cause what went wrong."""


class GpuLost(BaseException):
    """The process can no longer use its GPU. Not an `Exception`, so that no video is blamed for it."""


def ask(name: str, teacher: Tracker, sample: Sample, track_back: bool) -> Answer:
    started = time.perf_counter()
    try:
        tracks, misses = _finite_tracks(teacher, sample), None
        if track_back:
            misses = cycle_error(teacher, sample.frames, sample.queries, tracks, sample.geometry)
    except Exception as error:
        _raise_if_the_gpu_is_lost()
        raise TeacherFailed(name) from error
    return Answer(tracks, misses, time.perf_counter() - started)


def _finite_tracks(teacher: Tracker, sample: Sample) -> Tracks:
    """The teacher's tracks, with finite numbers only. A first failure may be a passing one."""
    try:
        tracks = _track_within_memory(teacher, sample)
        if _finite(tracks)[tracks.valid].all():
            return _checked(teacher, tracks)
    except Exception:
        _raise_if_the_gpu_is_lost()
    return _checked(teacher, _track_within_memory(teacher, sample))


def _track_within_memory(teacher: Tracker, sample: Sample) -> Tracks:
    """Halve the batch of points until it fits."""
    try:
        tracks = track_with_geometry(teacher, sample.frames, sample.queries, sample.geometry)
    except (MemoryError, RuntimeError) as error:
        if len(sample.queries) == 1 or not (isinstance(error, MemoryError) or "memory" in str(error).lower()):
            raise
    else:
        expected = (len(sample.frames), len(sample.queries), 2)
        if tracks.xy.shape != expected or tracks.visibility.shape != expected[:2]:
            raise ValueError(f"its tracks have the shape {tracks.xy.shape}, not {expected}")
        return tracks
    # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
    halves = [
        _track_within_memory(teacher, replace(sample, queries=half))
        for half in np.array_split(sample.queries, 2)
    ]
    columns = {each.name: [getattr(half, each.name) for half in halves] for each in fields(Tracks)}
    return Tracks(**{name: np.concatenate(both, 1) for name, both in columns.items() if both[0] is not None})


def _finite(tracks: Tracks) -> np.ndarray:
    return np.isfinite(tracks.xy).all(-1) & np.isfinite(tracks.visibility) & np.isfinite(tracks.confidence)


def _checked(teacher: Tracker, tracks: Tracks) -> Tracks:
    finite = _finite(tracks)
    if (tracks.valid & ~finite).sum() > _MOST_NOT_FINITE * tracks.valid.sum():
        raise ValueError("it returned NaN or infinity")
    return teacher.info.rule.tracks(
        np.where(finite[..., None], tracks.xy, 0),
        np.where(finite, tracks.visibility, 0),
        np.where(finite, tracks.confidence, 0),
        tracks.valid & finite,
        tracks.xyz,
        tracks.dynamic,
    )


def _raise_if_the_gpu_is_lost() -> None:
    """After a fault such as an illegal address, every CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise GpuLost(str(error)) from None
