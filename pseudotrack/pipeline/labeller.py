"""Labelling and committing whole units, with decoding, tracking, JPEG and upload overlapping. No Ray."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import cv2

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.commit import commit, is_committed
from pseudotrack.dataset.sample import Sample
from pseudotrack.pipeline.deadline import deadline
from pseudotrack.pipeline.pace import Pace
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.prepare import Prepared
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.tracking import Answer, GpuLost, ask
from pseudotrack.pipeline.unit import Failure, Labelled, Outcome, label_video, outcome_of
from pseudotrack.teachers.pool import CheckedTeacher

Prepare = Callable[[Source], Prepared | Failure]

MOST_CORES = 8  # that one labeller can put to use


@dataclass(frozen=True)
class Report:
    """A labeller's word on a unit. An outcome with suspect failures comes back uncommitted, as `held`."""

    videos: int
    clips: int
    held: Outcome | None = None


class Labeller:
    """It has a process to itself, and three kinds of thread.

    Each unit comes on a thread of its own, which commits it. Each video under way has one, which waits for
    its preparer and encodes its clips; their number is the back-pressure. Teachers run only on the lanes.
    """

    def __init__(
        self, url: str, recipe: Recipe, teachers: Sequence[CheckedTeacher], cores: int, device: str | None
    ) -> None:
        self._url, self._recipe, self._pace = url, recipe, Pace()
        # Light teachers make poor use of threads within a clip, and good use of a clip on each core.
        light = all(teacher.light for teacher in teachers)
        self._lane_count, threads = (cores, 1) if light else (1, cores)
        os.environ["OMP_NUM_THREADS"] = str(threads)  # torch reads it when a teacher first imports it
        cv2.setNumThreads(threads)
        self._lanes = ThreadPoolExecutor(self._lane_count)
        self._queueing, self._preparer_count = threading.Lock(), 0
        # Light teachers load in the background, while the first video is prepared.
        loader = ThreadPoolExecutor(1) if light else self._lanes
        self._teachers = {teacher.name: loader.submit(teacher.load, device) for teacher in teachers}
        if not light:  # these may fail to load, and no unit must share the blame
            for loading in self._teachers.values():
                loading.result()

    def label(self, unit: Unit, prepare: Prepare, preparer_count: int) -> Report:
        if is_committed(self._url, unit.number):  # by another driver, or by an attempt given up for lost
            return Report(len(unit.sources), 0)
        # Units queue whole. Interleaved, they would end together and leave the teachers idle.
        with self._queueing:
            if preparer_count != self._preparer_count:  # the old threads finish their queue, and then end
                self._preparer_count = preparer_count
                self._video_threads = ThreadPoolExecutor(preparer_count + self._lane_count + 1)
            results = self._video_threads.map(self._label_video, unit.sources, repeat(prepare))
        outcome = outcome_of(unit, results)
        outcome.content.pace = self._pace.take()
        if not outcome.suspect:
            with self._pace.during("upload"):
                commit(self._url, outcome.content)
        return Report(len(unit.sources), len(outcome.content.clips), outcome if outcome.suspect else None)

    def _label_video(self, source: Source, prepare: Prepare) -> Labelled | Failure:
        with self._pace.during("preparation"):
            prepared = prepare(source)
        with self._pace.during("encoding"):
            return label_video(source, prepared, self._recipe, self._ask, self._lanes.map)

    def _ask(self, name: str, sample: Sample) -> Answer:
        with self._pace.during("teachers"), deadline(self._recipe.cluster.clip_deadline):
            try:
                return ask(name, self._teachers[name].result(), sample, self._recipe.teachers.cycle_error)
            except GpuLost:
                os._exit(1)  # the driver starts a fresh actor and gives the units out again
