"""Ray's side of a job, and the only code of `pipeline` that imports Ray."""

import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress

from pseudotrack import storage
from pseudotrack.cluster import ray_session
from pseudotrack.dataset import layout
from pseudotrack.dataset.records import read_summaries, save_summaries
from pseudotrack.errors import StorageOutage
from pseudotrack.pipeline.executor.circuit_breaker import CircuitBreaker
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.task import Task
from pseudotrack.pipeline.worker import Report
from pseudotrack.progress import progress, say
from pseudotrack.teachers.pool import CheckedTeacher

_SUMMARIES_SECONDS = 300  # keeps `status` quick during a long job


def run_units(
    task: Task, units: Sequence[Unit], teachers: Sequence[CheckedTeacher], anything_done: bool
) -> None:
    """Do and commit the units, with a progress bar."""
    cluster = task.recipe.cluster
    with ray_session(cluster.address, cluster.actors or 1) as private:
        # These import Ray, which must not happen before the session has set its environment.
        from pseudotrack.pipeline.executor.actor import Assignment
        from pseudotrack.pipeline.executor.driver import Driver
        from pseudotrack.pipeline.executor.nodes import ShippedTeacher, require_visible_everywhere

        shared_paths = [] if private else _local_paths(task.url, units)
        if shared_paths:
            require_visible_everywhere(shared_paths)
        shipped = [ShippedTeacher.of(teacher, leaves_this_machine=not private) for teacher in teachers]
        assignment = Assignment(task, shipped, shared_paths, [storage.absolute(path) for path in sys.path])
        breaker = CircuitBreaker(cluster.failure_limit, anything_done)
        reports = Driver(assignment, units, breaker, shares_cluster=not private).reports()
        _follow(reports, task, sum(len(unit.sources) for unit in units))


def _follow(reports: Generator[Report, None, None], task: Task, videos: int) -> None:
    kinds_logged: set[str] = set()
    saved = time.monotonic()
    with progress(task.title, videos, "videos") as advance, closing(reports):
        for report in reports:
            advance(report.videos)
            for kind in report.tracebacks.keys() - kinds_logged:
                say(report.tracebacks[kind])
                kinds_logged.add(kind)
            if time.monotonic() - saved > _SUMMARIES_SECONDS:
                with suppress(StorageOutage):
                    save_summaries(task.url, read_summaries(task.url))
                saved = time.monotonic()


def _local_paths(url: str, units: Sequence[Unit]) -> list[str]:
    """The dataset and one video, where they are on a file system that other nodes might not have."""
    videos = (source.url for unit in units for source in unit.sources if source.version.size)
    # The pattern of an image sequence is no path.
    paths = [storage.join(url, layout.DESCRIPTION), next(filter(storage.is_local, videos), "")]
    return [path.rpartition("/")[0] if "*" in path else path for path in paths if path.startswith("/")]
