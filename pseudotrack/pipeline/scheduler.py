"""The driver's loop: keep actors hired and fed, and give a lost actor's units out again."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayTaskError

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, StorageError, StorageOutage
from pseudotrack.pipeline.labeller import Assignment, Labeller, Report
from pseudotrack.pipeline.nodes import live_nodes, staffing
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.preparers import MOST_PREPARERS, WORKER_LOST
from pseudotrack.progress import say

_CENSUS_SECONDS = 1.0
_WAITING_NOTICE_SECONDS = 60
_MOST_ABANDONED_IN_A_ROW = 2


@dataclass(eq=False)
class _Actor:
    handle: Any
    node: str | None = None  # known once it has started
    units: int = 0
    on_trial: bool = False  # it runs a unit that was lost before, alone, so that no other shares the blame


class Scheduler:
    def __init__(self, assignment: Assignment, units: Sequence[Unit], actor_class: Any = Labeller) -> None:
        self.abandoned: list[Unit] = []  # they kill their actors, and stay pending
        self._assignment, self._actor_class = assignment, actor_class
        self._settings = assignment.recipe.cluster
        self._queue, self._total = deque(units), len(units)
        self._actors: list[_Actor] = []
        self._calls: dict[ray.ObjectRef, tuple[_Actor, Unit | None]] = {}
        self._deaths: dict[int | None, list[str | None]] = defaultdict(list)  # nodes, by unit; None: at start
        self._abandoned_in_a_row = 0
        self._last_census = -math.inf
        self._last_notice = time.monotonic()
        self._storage_failing_since: float | None = None

    def reports(self) -> Generator[Report, None, None]:
        """Run all units, yielding each one's report as it comes."""
        try:
            while self._queue or any(actor.units for actor in self._actors):
                self._take_census()
                self._hand_out()
                ray.wait(list(self._calls), timeout=_CENSUS_SECONDS)
                for call in ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)[0]:
                    if report := self._collect(call):
                        yield report
        finally:
            for actor in self._actors:
                ray.kill(actor.handle)

    def _take_census(self) -> None:
        """Hire as many actors as the nodes now hold. Ray starts each when and where it fits."""
        now = time.monotonic()
        if self._actors and now - self._last_census < _CENSUS_SECONDS:
            return
        self._last_census = now
        can_use_gpu = any(each.teacher.can_use_gpu for each in self._assignment.teachers)
        self._staffing = wanted = staffing(
            list(live_nodes().values()), self._settings, can_use_gpu, self._total
        )
        idle = sum(not actor.units for actor in self._actors)
        for _ in range(min(wanted.actors - len(self._actors), len(self._queue) - idle)):
            options = {"num_cpus": wanted.cpus, "num_gpus": wanted.gpus, "max_concurrency": MOST_PREPARERS}
            actor = _Actor(self._actor_class.options(**options).remote())
            self._actors.append(actor)
            self._calls[actor.handle.start.remote(self._assignment, max(wanted.cpus, 1))] = actor, None
        if any(actor.node for actor in self._actors):
            self._last_notice = now
        elif now - self._last_notice > _WAITING_NOTICE_SECONDS:
            self._last_notice = now
            say(f"Waiting for an actor with {wanted.gpus:g} GPUs and {wanted.cpus} cores to start.")

    def _hand_out(self) -> None:
        preparers = self._staffing.preparers
        for actor in sorted((actor for actor in self._actors if actor.node), key=lambda actor: actor.units):
            while self._queue and self._has_room(actor, self._queue[0]):
                unit = self._queue.popleft()
                actor.units, actor.on_trial = actor.units + 1, unit.number in self._deaths
                self._calls[actor.handle.label.remote(unit, preparers)] = actor, unit

    def _has_room(self, actor: _Actor, unit: Unit) -> bool:
        if not actor.units:
            return True
        # One unit is with the teachers while the rest feed the preparers. The last go to whoever is free.
        room = 1 + math.ceil(self._staffing.preparers / max(len(unit.sources), 1))
        plenty = len(self._queue) >= len(self._actors)
        return actor.units < room and plenty and not actor.on_trial and unit.number not in self._deaths

    def _collect(self, call: ray.ObjectRef) -> Report | None:
        actor, unit = self._calls.pop(call)
        actor.units -= unit is not None
        try:
            result = ray.get(call)
        except RayTaskError as error:
            self._after_error(error.cause, unit)
        except WORKER_LOST as error:
            self._after_loss(actor, unit, error)
        else:
            if unit is None:
                actor.node = result
                self._deaths.pop(None, None)
                return None
            self._abandoned_in_a_row, self._storage_failing_since = 0, None
            return result
        return None

    def _after_error(self, error: BaseException, unit: Unit | None) -> None:
        """Wait out a remote store's outage. Any other error would hit every unit, so it ends the job."""
        if isinstance(error, StorageOutage) and unit:
            if self._storage_failing_since is None:
                self._storage_failing_since = time.monotonic()
                say(f"{error} Trying again for up to {self._settings.storage_patience:g} s.")
            if time.monotonic() - self._storage_failing_since < self._settings.storage_patience:
                self._queue.append(unit)
                return
        if isinstance(error, StorageError):
            raise StorageError(f"{error} Committed work is safe, and the same command resumes.") from None
        if isinstance(error, PseudotrackError):
            raise error from None
        raise PseudotrackError(storage.redact(f"A teacher actor failed: {error!r}")) from error

    def _after_loss(self, actor: _Actor, unit: Unit | None, error: Exception) -> None:
        if actor in self._actors:
            say("An actor was lost. Its work goes to another.")
            self._actors.remove(actor)
            ray.kill(actor.handle)
        if unit is None and getattr(error, "preempted", False):
            return
        deaths = self._deaths[unit.number if unit else None]
        deaths.append(actor.node)
        # A death on a node that has since turned out to be lost says nothing about the unit.
        alive = live_nodes()
        exhausted = sum(node is None or node in alive for node in deaths) >= self._settings.attempts
        if unit is None:
            if exhausted and not any(other.node for other in self._actors):
                raise PseudotrackError("The teacher actors die while loading. Is there enough memory?")
        elif not exhausted:
            self._queue.appendleft(unit)
        else:
            self.abandoned.append(unit)
            self._abandoned_in_a_row += 1
            if self._abandoned_in_a_row > _MOST_ABANDONED_IN_A_ROW:
                raise PseudotrackError(abandoned_message(self.abandoned))


def abandoned_message(units: Sequence[Unit]) -> str:
    names = [source.name for unit in units for source in unit.sources]
    return (
        f"A teacher kept crashing, hanging or running out of memory on {len(units)} units, "
        f"which stay pending. Their {len(names)} videos begin with {', '.join(names[:3])}."
    )
