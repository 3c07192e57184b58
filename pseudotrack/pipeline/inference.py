"""Asking a teacher about a clip, and not believing everything it says."""

import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import numpy as np

from pseudotrack.errors import StorageError
from pseudotrack.geometry import Geometry
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Tracks

# Beyond this share of NaN the teacher has broken down, and its other numbers are not trusted either.
_MAX_NOT_FINITE = 0.25


class GpuLost(BaseException):
    """The process can no longer use its GPU. Not an `Exception`, so that no video is blamed for it."""


class _WrongAnswer(Exception):
    """The teacher raised nothing, so there is no traceback to show."""


class Teachers:
    """The loaded teachers, by name. These answer on the caller's thread, and a worker's on its lanes."""

    def __init__(self, trackers: Mapping[str, Tracker]) -> None:
        self.trackers = trackers

    def submit(self, name: str, work: Callable[..., Any], *arguments: Any) -> Future:
        """The future of `work(tracker, *arguments)` and of the seconds that it took."""
        future: Future = Future()
        future.set_result(self._run(name, work, *arguments))
        return future

    def _run(self, name: str, work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        started = time.perf_counter()
        try:
            return work(self.trackers[name], *arguments), time.perf_counter() - started
        except (VideoFailed, StorageError):  # from the reader of a teacher that streams
            raise
        except _WrongAnswer as error:
            raise VideoFailed(f"the teacher {name} failed: {error}") from None
        except Exception as error:
            _raise_if_the_gpu_is_lost()
            raise VideoFailed.unexpected(f"the teacher {name}", error) from error


def checked_tracks(
    teacher: Tracker, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None = None
) -> Tracks:
    """The teacher's tracks, with finite numbers only. A first failure may be a passing one."""
    first_error = None
    try:
        tracks = _track_within_memory(teacher, frames, queries, geometry)
        if _finite(tracks)[tracks.valid].all():
            return finite_only(teacher, tracks)
    except Exception as error:
        _raise_if_the_gpu_is_lost()
        first_error = repr(error)
    try:
        return finite_only(teacher, _track_within_memory(teacher, frames, queries, geometry))
    except Exception as error:
        if first_error not in (None, repr(error)):
            error.add_note(f"This was the second try. The first raised {first_error}.")
        raise


def _track_within_memory(
    teacher: Tracker, frames: np.ndarray, queries: np.ndarray, geometry: Geometry | None
) -> Tracks:
    """Halve the batch of points until it fits."""
    try:
        if geometry is None:
            tracks = teacher.track(frames, queries)
        else:
            tracks = track_with_geometry(teacher, frames, queries, geometry)
    except (MemoryError, RuntimeError) as error:
        if len(queries) == 1 or not (isinstance(error, MemoryError) or "memory" in str(error).lower()):
            raise
    else:
        expected = (len(frames), len(queries), 2)
        if tracks.xy.shape != expected or tracks.visibility.shape != expected[:2]:
            raise _WrongAnswer(f"its tracks have the shape {tracks.xy.shape}, not {expected}")
        return tracks
    # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
    halves = [_track_within_memory(teacher, frames, half, geometry) for half in np.array_split(queries, 2)]
    return Tracks.concatenate(halves, axis=1)


def _finite(tracks: Tracks) -> np.ndarray:
    return np.isfinite(tracks.xy).all(-1) & np.isfinite(tracks.visibility) & np.isfinite(tracks.confidence)


def finite_only(teacher: Tracker, tracks: Tracks) -> Tracks:
    finite = _finite(tracks)
    if (tracks.valid & ~finite).sum() > _MAX_NOT_FINITE * tracks.valid.sum():
        raise _WrongAnswer("it returned NaN or infinity")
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
