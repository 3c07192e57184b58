"""Who labels, how the labels are stored, and where the work runs."""

import os
from dataclasses import dataclass, field
from typing import Any

from pseudotrack.configs.fields import checked_positive, setting
from pseudotrack.errors import UsageError
from pseudotrack.storage import redact


@dataclass(frozen=True)
class Teacher:
    """One entry of `teachers.pool`."""

    name: str  # what its labels are called
    tracker: str  # what `load_tracker` is given
    weights: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    share: float = 1.0

    @classmethod
    def parse(cls, entry: Any) -> "Teacher":
        values = {"name": entry} if isinstance(entry, str) else entry
        if not isinstance(values, dict) or not isinstance(values.get("name"), str):
            raise UsageError("Each entry of teachers.pool is a tracker name, or a mapping with a `name`.")
        where = f"teachers.pool entry {values['name']}"
        for key in values.keys() - {"name", "tracker", "weights", "options", "share"}:
            raise UsageError(f"Unknown key {key!r} in {where}. Use name, tracker, weights, options or share.")
        teacher = cls(**{"tracker": values["name"], **values, "name": redact(values["name"])})
        checked_positive(f"The share of {where}", teacher.share)
        if not isinstance(teacher.tracker, str) or not isinstance(teacher.weights, str | os.PathLike | None):
            raise UsageError(f"The tracker and the weights of {where} must be text.")
        if not isinstance(teacher.options, dict) or {"name", "weights"} & teacher.options.keys():
            raise UsageError(f"The options of {where} must be a mapping, without name or weights.")
        return teacher


@dataclass
class TeacherSettings:
    pool: list[Any] = setting(
        ["flow_warp", "tiny", "lucas_kanade"],
        "Tracker names, or mappings with `name` and any of `weights`, `options`, `share` and `tracker`.",
    )
    per_clip: int | None = setting(
        None, "Teachers drawn for each clip. By default all of the pool, up to 3.", least=1
    )
    cycle_error: bool = setting(False, "Also track back from the far end, and store by how much that misses.")
    accept_changes: bool = setting(
        False,
        "Resume with teachers whose weights, code or licence have changed, under names such as `tiny@2`.",
    )

    @property
    def drawn(self) -> int:
        return self.per_clip or min(max(len(self.pool), 1), 3)

    def parsed_pool(self) -> list[Teacher]:
        pool = [Teacher.parse(entry) for entry in self.pool]
        if len({teacher.name for teacher in pool}) < len(pool):
            raise UsageError(
                "teachers.pool names a teacher twice. Give each its own `name`, with the same `tracker`."
            )
        if self.drawn > len(pool):
            raise UsageError(f"teachers.per_clip is {self.drawn}, but teachers.pool holds {len(pool)}.")
        return pool


@dataclass
class ShardSettings:
    videos: int | None = setting(
        None,
        "Videos in a unit of work, which makes one shard. By default 1 to 32, by the job's size.",
        least=1,
    )
    jpeg_quality: int = setting(92, "JPEG quality of the stored frames.", least=1, most=100)


@dataclass
class ClusterSettings:
    address: str | None = setting(
        None, "A Ray cluster to join: `auto` or `HOST:PORT`. By default `RAY_ADDRESS`, or else this machine."
    )
    actors: int | None = setting(None, "Teacher actors. Default: one per GPU, or one per core.", least=1)
    gpus_per_actor: float | None = setting(
        None,
        "GPUs for each actor; a fraction shares one. By default 1 where that pays.",
        least=0,
        most=1,
    )
    attempts: int = setting(3, "Tries for a video or a unit that crashes or hangs its worker.", least=1)
    video_deadline: float = setting(
        300.0, "Seconds allowed for cutting the clips of one video.", least=1, most=1e6
    )
    clip_deadline: float = setting(3600.0, "Seconds allowed for one teacher on one clip.", least=1, most=1e6)
    failure_limit: int = setting(
        8, "Videos in a row on which a teacher or the decoder may break before the job stops.", least=1
    )
    storage_patience: float = setting(900.0, "Seconds for which a remote store may keep failing.", least=0)
