"""Doing and committing whole units, with decoding, tracking, encoding and upload overlapping. No Ray."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cv2

from pseudotrack.dataset.commit import commit, is_committed
from pseudotrack.dataset.plans import WITHDRAWN
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.pipeline.deadline import deadline
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.inference import GpuLost, Teachers
from pseudotrack.pipeline.pace import Pace
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.task import Reader, Task
from pseudotrack.teachers.pool import CheckedTeacher


@dataclass
class Report:
    """What became of a unit. One with `suspects` is held by its worker, until the driver has it committed."""

    unit: int
    videos: int = 0
    clips: int = 0
    suspects: list[str] = field(default_factory=list)  # the reasons of failures that may hit every video
    tracebacks: dict[str, str] = field(default_factory=dict)  # by kind


class Worker:
    """It has a process to itself, and three kinds of thread.

    Each unit comes on a thread of its own, which commits it. Each video under way has one, which waits for
    its reader and encodes; their number is the back-pressure. Teachers run only on their lanes.
    """

    def __init__(self, task: Task, teachers: Sequence[CheckedTeacher], cores: int, has_gpu: bool) -> None:
        self._task, self._pool, self._pace = task, teachers, Pace()
        self._teachers = _TeacherLanes(
            teachers, cores, has_gpu, task.recipe.cluster.clip_deadline, self._pace
        )
        self._queueing, self._reader_count = threading.Lock(), 0
        self._held: dict[int, UnitContent] = {}

    def require_tracking(self) -> None:
        for teacher in self._pool:
            teacher.require_tracking(self._teachers.trackers[teacher.name])

    def run(self, unit: Unit, read: Reader, reader_count: int) -> Report:
        report = Report(unit.number, len(unit.sources))
        if is_committed(self._task.url, unit.number):  # by another driver, or by an attempt given up for lost
            return report
        content = UnitContent(unit.number, skipped=dict.fromkeys(unit.withdrawn, WITHDRAWN))
        futures = self._start(unit, read, reader_count)
        for source, future in zip(unit.sources, futures, strict=True):
            try:
                content.add(future.result())
            except VideoFailed as failure:
                content.skipped[source.name] = reason = self._task.reason(failure, source)
                if failure.suspect and source.name not in unit.retried:
                    report.suspects.append(reason)
                if failure.traceback:
                    report.tracebacks[failure.kind] = self._task.without_secrets(
                        f"{source.name}: {reason}\n{failure.traceback}"
                    )
            except BaseException:  # the unit will be handed out again, if at all
                for each in futures:
                    each.cancel()
                raise
        content.pace, report.clips = self._pace.take(), len(content.clips)
        self._held[unit.number] = content
        if not report.suspects:
            self.commit(unit.number)
        return report

    def commit(self, unit: int) -> None:
        with self._pace.during("upload"):
            commit(self._task.url, self._held.pop(unit), self._task.shards)

    def _start(self, unit: Unit, read: Reader, reader_count: int) -> list[Future[UnitContent]]:
        process = self._pace.during("encoding")(self._task.process)
        read = self._pace.during("preparation")(read)
        # Units queue whole. Interleaved, they would end together and leave the teachers idle.
        with self._queueing:
            if reader_count != self._reader_count:  # the old threads finish their queue, and then end
                self._reader_count = reader_count
                self._video_threads = ThreadPoolExecutor(
                    self._task.video_threads(reader_count, self._teachers.lane_count)
                )
            return [self._video_threads.submit(process, each, read, self._teachers) for each in unit.sources]


class _TeacherLanes(Teachers):
    """The GPU's teachers share one thread. The others have theirs, so that the GPU never waits for them."""

    def __init__(
        self,
        teachers: Sequence[CheckedTeacher],
        cores: int,
        has_gpu: bool,
        seconds_allowed: float,
        pace: Pace,
    ) -> None:
        self._seconds_allowed, self._pace = seconds_allowed, pace
        light = [teacher for teacher in teachers if teacher.light and not (has_gpu and teacher.gpu_gain)]
        # Light teachers make poor use of threads within a clip, and good use of a clip on each core.
        on_all_cores = light if has_gpu or len(light) == len(teachers) else []
        threads = 1 if on_all_cores else cores
        os.environ["OMP_NUM_THREADS"] = str(threads)  # torch reads it when a teacher first imports it
        cv2.setNumThreads(threads)
        wide, shared, self._lanes = ThreadPoolExecutor(cores), ThreadPoolExecutor(1), {}
        for teacher in teachers:
            single = ThreadPoolExecutor(1) if has_gpu and not teacher.gpu_gain else shared
            self._lanes[teacher.name] = wide if teacher in on_all_cores else single
        self.lane_count = sum(cores if lanes is wide else 1 for lanes in set(self._lanes.values()))
        devices = ("cuda", None) if has_gpu else ("cpu", "cpu")
        super().__init__({each.name: each.load(devices[not each.gpu_gain]) for each in teachers})

    def submit(self, name: str, work: Callable[..., Any], *arguments: Any) -> Future:
        return self._lanes[name].submit(self._run_in_time, name, work, *arguments)

    def _run_in_time(self, *question: Any) -> tuple[Any, float]:
        with self._pace.during("teachers"), deadline(self._seconds_allowed):
            try:
                return self._run(*question)
            except GpuLost:
                os._exit(1)  # the driver starts a fresh actor and gives the units out again
