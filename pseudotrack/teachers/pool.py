"""The recipe's teachers: checked once before a job, loaded once per worker, drawn at random per clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from pseudotrack.configs.labelling import Teacher, TeacherSettings
from pseudotrack.errors import UsageError
from pseudotrack.progress import progress
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus.fusion import Consensus
from pseudotrack.teachers.protocol import Tracker, declared_info
from pseudotrack.teachers.registry import load_tracker, resolve
from pseudotrack.teachers.weights import fetch_weights, file_sha256
from pseudotrack.tracks import TrackerInfo

_SMALL_NETWORK_BYTES = 10 << 20
_LIGHT = ("flow_warp", "lucas_kanade", "tiny")


class GpuGain(IntEnum):
    NONE = 0
    SMALL = 1
    LARGE = 2


@dataclass(frozen=True)
class CheckedTeacher:
    """A teacher that has loaded once, described so that any process can load the very same."""

    name: str
    kind: str  # the tracker's name, or "student" for a trained student's file
    import_path: str
    options: dict
    info: TrackerInfo
    weights: Path | None
    weights_sha256: str | None
    gpu_gain: GpuGain
    needs_geometry: bool

    @property
    def light(self) -> bool:
        """Whether it loads in a moment on any node, and can be called from several threads at once."""
        return self.kind in _LIGHT

    def load(self, device: str | None = None) -> Tracker:
        return load_tracker(self.import_path, self.weights, **{"device": device, **self.options})


def check_teachers(settings: TeacherSettings) -> list[CheckedTeacher]:
    """Fetch all weights and load each teacher on the CPU, so that a mistake stops the job at once."""
    pool, checked = settings.parsed_pool(), []
    with progress("Checking teachers", len(pool), "teachers") as advance:
        for teacher in pool:
            checked.append(_check(teacher))
            advance()
    return checked


def wants_gpu(teachers: Sequence[CheckedTeacher]) -> bool:
    """Whether to run one actor per GPU."""
    return _joint_gain([teacher.gpu_gain for teacher in teachers]) > GpuGain.NONE


def draw_teachers(pool: Sequence[Teacher], count: int, seed: int, clip_key: str) -> list[str]:
    """The names of a clip's teachers, in the pool's order."""
    shares = np.array([teacher.share for teacher in pool], float)
    rng = generator(seed, clip_key, "teachers")
    return [pool[slot].name for slot in sorted(rng.choice(len(pool), count, False, shares / shares.sum()))]


def _check(teacher: Teacher) -> CheckedTeacher:
    tracker_class, student_file = resolve(teacher.tracker)
    official = getattr(tracker_class, "official_weights", None)
    given = fetch_weights(teacher.weights, official) if teacher.weights else None
    tracker = load_tracker(teacher.tracker, given, **{**teacher.options, "device": "cpu"})
    if not isinstance(getattr(tracker, "info", None), TrackerInfo) or not hasattr(tracker, "track"):
        raise UsageError(
            f"The teacher {teacher.name} needs a `track` method and an `info` that is a TrackerInfo."
        )
    weights = getattr(tracker, "weights_path", None) or given
    if student_file:  # an actor must be told its class, which the file may not import
        tracker_class = type(tracker.network)
    return CheckedTeacher(
        name=teacher.name,
        kind="student" if student_file else teacher.tracker,
        import_path=f"{tracker_class.__module__}:{tracker_class.__qualname__}",
        options=teacher.options,
        info=tracker.info,
        weights=weights,
        weights_sha256=file_sha256(weights) if weights else None,
        gpu_gain=_gpu_gain(teacher, tracker, weights),
        needs_geometry=declared_info(tracker).needs_geometry,
    )


def _gpu_gain(teacher: Teacher, tracker: Tracker, weights: Path | None) -> GpuGain:
    if teacher.options.get("device") == "cpu":
        return GpuGain.NONE
    if isinstance(tracker, Consensus):
        members = zip(tracker.pool, tracker.members, strict=True)
        return _joint_gain(
            [_gpu_gain(entry, member, getattr(member, "weights_path", None)) for entry, member in members]
        )
    if not declared_info(tracker).uses_gpu:
        return GpuGain.NONE
    return GpuGain.SMALL if weights and weights.stat().st_size <= _SMALL_NETWORK_BYTES else GpuGain.LARGE


def _joint_gain(gains: Sequence[GpuGain]) -> GpuGain:
    """Beside CPU teachers, a small network is not worth idle cores."""
    return GpuGain.LARGE if GpuGain.LARGE in gains else min(gains, default=GpuGain.NONE)
