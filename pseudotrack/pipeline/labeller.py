"""The teacher actor: it holds the frozen teachers, and labels and commits whole units."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import ray

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.commit import commit, is_committed
from pseudotrack.pipeline.nodes import ShippedTeacher, require_visible
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.preparers import Preparers, deadline
from pseudotrack.pipeline.tracking import GpuLost
from pseudotrack.pipeline.unit import Outcome, label_unit


@dataclass(frozen=True)
class Assignment:
    """What every actor of a job is told."""

    url: str
    recipe: Recipe
    teachers: list[ShippedTeacher]
    shared_paths: list[str]  # local paths that each node must see
    import_paths: list[str]  # the driver's `sys.path`, where a user's own teacher may live


@dataclass(frozen=True)
class Report:
    """An actor's word on a unit. An outcome with suspect failures comes back uncommitted, as `held`."""

    videos: int
    clips: int
    held: Outcome | None = None


@ray.remote
class Labeller:
    """Several units are under way at once, so that decoding, JPEG and upload overlap with tracking."""

    def start(self, assignment: Assignment, threads: int) -> str:
        """Load the teachers, and return the node's id."""
        require_visible(assignment.shared_paths)
        sys.path += [path for path in assignment.import_paths if path not in sys.path]
        cv2.setNumThreads(threads)
        self._url, self._recipe = assignment.url, assignment.recipe
        self._preparers = Preparers(assignment.recipe)
        self._teachers_lock = threading.Lock()
        device = None if ray.get_gpu_ids() else "cpu"
        self._teachers = {each.teacher.name: each.on_this_node().load(device) for each in assignment.teachers}
        return ray.get_runtime_context().get_node_id()

    def label(self, unit: Unit, preparers: int, patient: bool) -> Report:
        """Unless `patient`, a video whose store is failing is given up rather than waited for."""
        videos = len(unit.sources) + len(unit.withdrawn)
        if is_committed(self._url, unit.number):  # by another driver, or by an attempt given up for lost
            return Report(videos, 0)
        self._preparers.grow_to(preparers)
        prepared = self._preparers.run_ahead(unit.sources, patient)
        outcome = label_unit(unit, prepared, self._teachers, self._recipe, self._turn)
        if not outcome.suspect:
            commit(self._url, outcome.content)
        return Report(videos, len(outcome.content.clips), outcome if outcome.suspect else None)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._teachers_lock, deadline(self._recipe.cluster.clip_deadline):
            try:
                yield
            except GpuLost:
                os._exit(1)  # the driver starts a fresh actor and gives the units out again
