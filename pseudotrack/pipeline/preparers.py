"""Decoding in processes of its own, so that a video that crashes or hangs FFmpeg costs no teacher."""

import faulthandler
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.errors import StorageError, StorageOutage
from pseudotrack.pipeline.catalog import Source
from pseudotrack.pipeline.prepare import Prepared
from pseudotrack.pipeline.unit import Failure, try_prepare

WORKER_LOST = (RayActorError, OutOfMemoryError, ObjectLostError)
MOST_PREPARERS = 32


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """End this process if the block takes longer. The watchdog is a C thread, which needs no GIL."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


@ray.remote
class Preparer:
    def __init__(self, recipe: Recipe) -> None:
        cv2.setNumThreads(1)
        self._recipe = recipe

    def prepare(self, source: Source) -> Prepared | Failure:
        with deadline(self._recipe.cluster.video_deadline):
            return try_prepare(source, self._recipe)


class Preparers:
    """The preparers of one teacher actor. They end with it.

    The home preparer shares its node and reserves no core, so there is always one and nothing can deadlock.
    Others reserve a core anywhere. Only failures at home count against a video: a lost node blames none.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._threads = ThreadPoolExecutor(MOST_PREPARERS)
        self._home, self._home_lock = self._start_at_home(), threading.Lock()
        self._others: set[Any] = set()
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._idle.put(None)  # stands for the home preparer

    def grow_to(self, count: int) -> None:
        for _ in range(count - 1 - len(self._others)):
            actor = Preparer.options(num_cpus=1).remote(self._recipe)  # type: ignore[attr-defined]
            self._others.add(actor)
            actor.__ray_ready__.remote().future().add_done_callback(
                lambda _, actor=actor: self._idle.put(actor)
            )

    def run_ahead(self, sources: Sequence[Source], patient: bool) -> Iterator[Prepared | Failure]:
        """Results in order. At most one video per preparer is ahead of the consumer: the back-pressure."""
        window: deque[Future] = deque()
        for source in sources:
            window.append(self._threads.submit(self._prepare, source, patient))
            if len(window) > 1 + len(self._others):
                yield window.popleft().result()
        while window:
            yield window.popleft().result()

    def _prepare(self, source: Source, patient: bool) -> Prepared | Failure:
        actor = self._idle.get()
        try:
            return (actor is not None and self._prepare_away(actor, source)) or self._prepare_at_home(source)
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
                    ray.get(self._home.__ray_ready__.remote())  # its start is not the video's time
                    started = time.monotonic()
                    return ray.get(self._home.prepare.remote(source))
                except WORKER_LOST as error:
                    cause = (
                        "took all of a node's memory" if isinstance(error, OutOfMemoryError) else "crashed"
                    )
                    if time.monotonic() - started >= settings.video_deadline:
                        cause = f"hung past cluster.video_deadline ({settings.video_deadline:g} s)"
                    self._home = self._start_at_home()
                    if not storage.is_local(source.url):
                        with suppress(OSError):
                            storage.read_bytes(source.url, 0, 1)  # raises if it was the store that hung
        return Failure(f"the decoder {cause}, in {settings.attempts} attempts")

    def _start_at_home(self) -> Any:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        return Preparer.options(num_cpus=0, scheduling_strategy=here).remote(self._recipe)  # type: ignore[attr-defined]
