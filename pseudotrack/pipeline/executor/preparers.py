"""Decoding in processes of its own, so that a video that crashes or hangs FFmpeg costs no teacher."""

import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cv2
import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pseudotrack import storage
from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.errors import StorageError, StorageOutage
from pseudotrack.pipeline.deadline import deadline
from pseudotrack.pipeline.failures import VideoFailed, read_or_fail
from pseudotrack.pipeline.source import Source

WORKER_LOST = (RayActorError, OutOfMemoryError, ObjectLostError)
_MIN_BYTES_PER_SECOND = 10e6  # a local file is read through once, for its identity


@ray.remote
class Preparer:
    def __init__(self, seconds_allowed: float) -> None:
        cv2.setNumThreads(1)
        self._seconds_allowed = seconds_allowed

    def read(self, function: Callable[..., Any], source: Source, *arguments: Any) -> Any:
        """A failure is returned, since Ray would wrap one that is raised."""
        hashing = (source.version.size or 0) / _MIN_BYTES_PER_SECOND if storage.is_local(source.url) else 0
        try:
            with deadline(self._seconds_allowed + hashing):
                return read_or_fail(function, source, *arguments)
        except (VideoFailed, StorageError) as failure:
            return failure


class PreparerPool:
    """The preparers of one teacher actor. They end with it.

    The home preparer shares its node and reserves no core, so there is always one and nothing can deadlock.
    Others reserve a core anywhere. Only failures at home count against a video: a lost node blames none.
    """

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._home_lock, self._growing = threading.Lock(), threading.Lock()
        self._start_at_home()
        self._others: set[Any] = set()
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle.put(None)  # stands for the home preparer

    def grow_to(self, count: int) -> None:
        with self._growing:
            for _ in range(count - 1 - len(self._others)):
                self._start_anywhere()

    def read(self, function: Callable[..., Any], source: Source, *arguments: Any, patient: bool) -> Any:
        """`read_or_fail` on the next preparer that is free. Any number of threads may ask at once."""
        actor, call = self._idle.get(), (function, source, *arguments)
        try:
            result = None if actor is None else self._read_away(actor, call)
            return self._read_at_home(source, call) if result is None else result
        except StorageOutage as error:
            if patient:
                raise
            raise VideoFailed(f"unreachable: {error}") from None
        finally:
            if actor is None or actor in self._others:
                self._idle.put(actor)

    def _read_away(self, actor: Any, call: tuple) -> Any:
        """None for any failure, since the cause may be that node: a lost mount, say, or no credentials."""
        try:
            result = ray.get(actor.read.remote(*call))
        except WORKER_LOST:
            self._others.discard(actor)
            return None
        return None if isinstance(result, Exception) else result

    def _read_at_home(self, source: Source, call: tuple) -> Any:
        settings = self._settings
        with self._home_lock:
            for _ in range(settings.attempts):
                started = math.inf
                try:
                    ray.get(self._home_ready)  # its start is not the video's time
                    started = time.monotonic()
                    result = ray.get(self._home.read.remote(*call))
                except WORKER_LOST as error:
                    out_of_memory = isinstance(error, OutOfMemoryError)
                    cause = "took all of a node's memory" if out_of_memory else "crashed"
                    if time.monotonic() - started >= settings.video_deadline:
                        cause = f"hung past cluster.video_deadline ({settings.video_deadline:g} s)"
                    self._start_at_home()
                    if not storage.is_local(source.url):
                        with suppress(OSError):
                            storage.read_bytes(source.url, 0, 1)  # raises if it was the store that hung
                    continue
                if isinstance(result, Exception):
                    raise result
                return result
        raise VideoFailed(f"the decoder {cause}, in {settings.attempts} attempts")

    def _start_anywhere(self) -> None:
        actor = self._start(num_cpus=1)
        self._others.add(actor)
        actor.__ray_ready__.remote().future().add_done_callback(lambda _: self._idle.put(actor))

    def _start_at_home(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._home = self._start(num_cpus=0, scheduling_strategy=here)
        self._home_ready = self._home.__ray_ready__.remote()

    def _start(self, **options: Any) -> Any:
        return Preparer.options(**options).remote(self._settings.video_deadline)  # type: ignore[attr-defined]
