"""The recipe's teachers: checked once before a job, loaded once per worker, drawn at random per clip."""

import ast
import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from pseudotrack.configs.labelling import Teacher, TeacherSettings
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.progress import progress
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus import verifier
from pseudotrack.teachers.consensus.fusion import Consensus
from pseudotrack.teachers.easy_clip import grade
from pseudotrack.teachers.protocol import Tracker, declared_info
from pseudotrack.teachers.registry import load_tracker, resolve
from pseudotrack.teachers.weights import fetch_weights, file_sha256, is_released
from pseudotrack.tracks import TrackerInfo

_SMALL_NETWORK_BYTES = 10 << 20
_NOT_USERS = ("pseudotrack", "torch")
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
    other_hashes: dict[str, str]  # of a user's own code, or of what a consensus is made of
    is_bundled: bool  # all its code and weights come with pseudotrack, so only a release changes them
    is_official: bool  # it runs on weights that another project released, which our tests never see

    @property
    def light(self) -> bool:
        """Whether it loads in a moment on any node, and can be called from several threads at once."""
        return self.kind in _LIGHT

    def load(self, device: str | None = None) -> Tracker:
        return load_tracker(self.import_path, self.weights, **{"device": device, **self.options})

    def require_tracking(self, tracker: Tracker) -> None:
        """Official weights must track an easy clip, on the device and at the precision of `tracker`."""
        _require_tracking(self.name, tracker, self.is_official)


def check_teachers(settings: TeacherSettings) -> list[CheckedTeacher]:
    """Fetch all weights and load each teacher on the CPU, so that a mistake stops the job at once."""
    pool, checked = settings.parsed_pool(), []
    with progress("Checking teachers", len(pool), "teachers") as advance:
        for teacher in pool:
            checked.append(check_teacher(teacher))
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


def check_teacher(teacher: Teacher) -> CheckedTeacher:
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
        other_hashes=_other_hashes(tracker),
        is_bundled=_is_bundled(tracker, weights),
        is_official=is_released(teacher.weights, official),
    )


def _require_tracking(name: str, tracker: Tracker, is_official: bool) -> None:
    if is_official and (problem := grade(tracker).problem):
        raise PseudotrackError(
            f"The official weights of {name} do not work here: {problem}. Check the file and the teacher's "
            "options, try its option precision=float32, and report what `pseudotrack check` prints. "
            "To use the file all the same, give its path as the teacher's `weights`."
        )
    for entry, member, _ in _members(tracker):
        official = getattr(member, "official_weights", None)
        _require_tracking(entry.name, member, is_released(entry.weights, official))


def _weights_of(member: Tracker, entry: Teacher) -> Path | None:
    return getattr(member, "weights_path", None) or (fetch_weights(entry.weights) if entry.weights else None)


def _members(tracker: Tracker) -> list[tuple[Teacher, Tracker, Path | None]]:
    pairs = zip(tracker.pool, tracker.members, strict=True) if isinstance(tracker, Consensus) else ()
    return [(entry, member, _weights_of(member, entry)) for entry, member in pairs]


def _other_hashes(tracker: Tracker) -> dict[str, str]:
    inside: list = [
        (path and file_sha256(path), _other_hashes(member)) for _, member, path in _members(tracker)
    ]
    parts = {
        "members_sha256": inside and [file_sha256(verifier.WEIGHTS), *inside],
        # Parsed, so that comments and layout do not count.
        "code_sha256": [ast.unparse(ast.parse(file.read_bytes())) for file in _users_files(tracker)],
    }
    return {name: hashlib.sha256(ascii(part).encode()).hexdigest() for name, part in parts.items() if part}


def _users_files(tracker: Tracker) -> list[Path]:
    """Those that define its class and the class's bases, except for pseudotrack's, Python's and torch's."""
    names = dict.fromkeys(base.__module__ for base in type(tracker).__mro__)
    own = [name for name in names if name.partition(".")[0] not in {*sys.stdlib_module_names, *_NOT_USERS}]
    files = (getattr(sys.modules.get(name), "__file__", None) or "" for name in own)
    return [Path(file) for file in files if file.endswith(".py")]


def _is_bundled(tracker: Tracker, weights: Path | None) -> bool:
    ours = not _users_files(tracker) and (not weights or weights.is_relative_to(Path(__file__).parents[1]))
    return ours and all(_is_bundled(member, path) for _, member, path in _members(tracker))


def _gpu_gain(teacher: Teacher, tracker: Tracker, weights: Path | None) -> GpuGain:
    if teacher.options.get("device") == "cpu":
        return GpuGain.NONE
    if members := _members(tracker):
        return _joint_gain([_gpu_gain(*member) for member in members])
    if not declared_info(tracker).uses_gpu:
        return GpuGain.NONE
    return GpuGain.SMALL if weights and weights.stat().st_size <= _SMALL_NETWORK_BYTES else GpuGain.LARGE


def _joint_gain(gains: Sequence[GpuGain]) -> GpuGain:
    """Beside CPU teachers, a small network is not worth idle cores."""
    return GpuGain.LARGE if GpuGain.LARGE in gains else min(gains, default=GpuGain.NONE)
