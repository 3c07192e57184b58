"""`label --dry-run`: label a few videos on this thread, write nothing, and extrapolate."""

import sys
import time
from collections.abc import Sequence
from typing import Any

from pseudotrack.dataset.shard import UnitContent
from pseudotrack.errors import PseudotrackError
from pseudotrack.pipeline.failures import VideoFailed, read_or_fail
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.task import Task
from pseudotrack.progress import progress, say
from pseudotrack.teachers.pool import CheckedTeacher

_MAX_VIDEOS = 16
_MAX_SECONDS = 20


def estimate(task: Task, units: Sequence[Unit], teachers: Sequence[CheckedTeacher]) -> dict[str, Any]:
    """What the pending units will give and cost. The plan is shuffled, so its head is a fair sample."""
    sources = [source for unit in units for source in unit.sources]
    loaded = Teachers({teacher.name: teacher.load() for teacher in teachers})
    for teacher in teachers:
        teacher.require_tracking(loaded.trackers[teacher.name])
    contents, started = [], time.monotonic()
    with progress("Sampling", min(len(sources), _MAX_VIDEOS), "videos") as advance:
        for source in sources[:_MAX_VIDEOS]:
            contents.append(_process(task, source, loaded))
            advance()
            if time.monotonic() - started > _MAX_SECONDS:
                break
    scale = len(sources) / max(len(contents), 1)
    seconds = _gpu_seconds(contents, teachers) or time.monotonic() - started
    actors = task.recipe.cluster.actors or 1
    return {
        "videos": len(sources),
        "sampled": len(contents),
        "clips": round(scale * sum(len(content.clips) for content in contents)),
        "shards": len(units),
        "bytes": round(scale * sum(len(clip.data) for content in contents for clip in content.clips)),
        "actors": actors,
        "seconds": seconds * scale / actors,
        "skipped": [
            {"source": name, "reason": why} for each in contents for name, why in each.skipped.items()
        ],
    }


def _process(task: Task, source: Source, teachers: Teachers) -> UnitContent:
    """A bad video is listed. Any other failure would hit the job too, so it ends the dry run."""
    try:
        return task.process(source, read_or_fail, teachers)
    except VideoFailed as failure:
        if not failure.suspect:
            return UnitContent(0, skipped={source.name: task.reason(failure, source)})
        if failure.traceback:
            say(task.without_secrets(failure.traceback))
        raise PseudotrackError(f"{source.name}: {task.reason(failure, source)}") from failure.__cause__


def _gpu_seconds(contents: list[UnitContent], teachers: Sequence[CheckedTeacher]) -> float | None:
    """Where all teachers ran on a GPU, a job overlaps the rest with them, and pays for warming up once."""
    torch = sys.modules.get("torch")
    if len(contents) < 2 or not (torch and torch.cuda.is_initialized() and all(t.gpu_gain for t in teachers)):
        return None
    warm = sum(each.seconds.get(f"track {teacher.name}", 0) for each in contents[1:] for teacher in teachers)
    return warm * len(contents) / (len(contents) - 1)
