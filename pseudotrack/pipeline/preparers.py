"""Decoding in processes of its own, so that a video that crashes or hangs FFmpeg costs no teacher."""

import math
import queue
import threading
import time
from contextlib import suppress
from typing import Any

import cv2
import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.errors import StorageError, StorageOutage
from pseudotrack.pipeline.prepare import Prepared
from pseudotrack.pipeline.source import Source
from pseudotrack.pipeline.unit import Failure, prepare_in_time

WORKER_LOST = (RayActorError, OutOfMemoryError, ObjectLostError)


@ray.remote
class Preparer:
    def __init__(self, recipe: Recipe) -> None:
        cv2.setNumThreads(1)
        self._recipe = recipe

    def prepare(self, source: Source) -> Prepared | Failure:
        return prepare_in_time(source, self._recipe)


class Preparers:
    """The preparers of one teacher actor. They end with it.

    The home preparer shares its node and reserves no core, so there is always one and nothing can deadlock.
    Others reserve a core anywhere. Only failures at home count against a video: a lost node blames none.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._home_lock = threading.Lock()
        self._start_at_home()
        self._others: set[Any] = set()
        self._hiring = threading.Lock()
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle.put(None)  # stands for the home preparer

    def grow_to(self, count: int) -> None:
        with self._hiring:
            for _ in range(count - 1 - len(self._others)):
                self._hire()

    def prepare(self, source: Source, patient: bool) -> Prepared | Failure:
        """On the next preparer that is free. Any number of threads may ask at once."""
        actor = self._idle.get()
        try:
            prepared = None if actor is None else self._prepare_away(actor, source)
            return prepared or self._prepare_at_home(source)
        except StorageOutage as error:
            if patient:
                raise getattr(error, "cause", error) from None
            return Failure(f"unreachable: {getattr(error, 'cause', error)}")
        finally:
            if actor is None or actor in self._others:
                self._idle.put(actor)

    def _prepare_away(self, actor: Any, source: Source) -> Prepared | None:
        """None for any failure, since the cause may be that node: a lost mount, say, or no credentials."""
        try:
            result = ray.get(actor.prepare.remote(source))
        except WORKER_LOST:
            self._others.discard(actor)
            return None
        except StorageError:
            return None
        return result if isinstance(result, Prepared) else None

    def _prepare_at_home(self, source: Source) -> Prepared | Failure:
        settings = self._recipe.cluster
        with self._home_lock:
            for _ in range(settings.attempts):
                started = math.inf
                try:
                    ray.get(self._home_ready)  # its start is not the video's time
                    started = time.monotonic()
                    return ray.get(self._home.prepare.remote(source))
                except WORKER_LOST as error:
                    cause = (
                        "took all of a node's memory" if isinstance(error, OutOfMemoryError) else "crashed"
                    )
                    if time.monotonic() - started >= settings.video_deadline:
                        cause = f"hung past cluster.video_deadline ({settings.video_deadline:g} s)"
                    self._start_at_home()
                    if not storage.is_local(source.url):
                        with suppress(OSError):
                            storage.read_bytes(source.url, 0, 1)  # raises if it was the store that hung
        return Failure(f"the decoder {cause}, in {settings.attempts} attempts")

    def _hire(self) -> None:
        actor = Preparer.options(num_cpus=1).remote(self._recipe)  # type: ignore[attr-defined]
        self._others.add(actor)
        actor.__ray_ready__.remote().future().add_done_callback(lambda _: self._idle.put(actor))

    def _start_at_home(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._home = Preparer.options(num_cpus=0, scheduling_strategy=here).remote(self._recipe)  # type: ignore[attr-defined]
        self._home_ready = self._home.__ray_ready__.remote()
