"""Running pending units on Ray, with a progress bar."""

import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress

from pseudotrack import storage
from pseudotrack.cluster import ray_session
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset import layout
from pseudotrack.dataset.records import read_summaries, save_summaries
from pseudotrack.errors import StorageOutage
from pseudotrack.pipeline.labeller import Report
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.suspects import Suspects
from pseudotrack.progress import counted, progress
from pseudotrack.teachers.pool import CheckedTeacher

_SUMMARIES_SECONDS = 300  # keeps `status` quick during a long job


def dispatch(
    url: str, units: Sequence[Unit], recipe: Recipe, teachers: list[CheckedTeacher], anything_labelled: bool
) -> None:
    suspects = Suspects(url, recipe.cluster.failure_limit, anything_labelled)
    with ray_session(recipe.cluster.address, recipe.cluster.actors or 1) as private:
        # These import Ray, which must not happen before the session has set its environment.
        from pseudotrack.pipeline.actor import Assignment
        from pseudotrack.pipeline.nodes import ShippedTeacher, require_visible_everywhere
        from pseudotrack.pipeline.scheduler import Scheduler, abandonment

        shared_paths = [] if private else _local_paths(url, units)
        if shared_paths:
            require_visible_everywhere(shared_paths)
        shipped = [ShippedTeacher.of(teacher, leaves_this_machine=not private) for teacher in teachers]
        import_paths = [storage.absolute(path) for path in sys.path]
        scheduler = Scheduler(Assignment(url, recipe, shipped, shared_paths, import_paths), units)
        _follow(scheduler.reports(), url, sum(len(unit.sources) for unit in units), suspects)
    suspects.finish()
    if scheduler.abandoned:
        raise abandonment(scheduler.abandoned)


def _follow(reports: Generator[Report, None, None], url: str, videos: int, suspects: Suspects) -> None:
    clips, saved = 0, time.monotonic()
    with progress("Labelling", videos, "videos") as advance, closing(reports):
        for report in reports:
            clips += report.clips
            advance(report.videos, counted(clips, "clip"))
            suspects.weigh(report)
            if suspects.hopeless:
                return
            if time.monotonic() - saved > _SUMMARIES_SECONDS:
                with suppress(StorageOutage):
                    save_summaries(url, read_summaries(url))
                saved = time.monotonic()


def _local_paths(url: str, units: Sequence[Unit]) -> list[str]:
    """The dataset and one video, where they are on a file system that other nodes might not have."""
    videos = (source.url for unit in units for source in unit.sources if source.version)
    paths = [storage.join(url, layout.DESCRIPTION), next(filter(storage.is_local, videos), None)]
    return [path for path in paths if path and storage.is_local(path)]
