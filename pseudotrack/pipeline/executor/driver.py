"""The driver's loop: keep the actor pool at the cluster's size, and hand out all units."""

import math
import re
import time
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, LocalRayletDiedError, NodeDiedError, RayTaskError

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, StorageError, StorageOutage
from pseudotrack.pipeline.executor.actor import Assignment, TeacherActor
from pseudotrack.pipeline.executor.circuit_breaker import CircuitBreaker
from pseudotrack.pipeline.executor.nodes import PoolSize, answers, live_nodes, pool_size
from pseudotrack.pipeline.executor.preparers import WORKER_LOST
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.task import Task
from pseudotrack.pipeline.worker import Report
from pseudotrack.progress import counted, say
from pseudotrack.teachers.pool import wants_gpu

_POLL_SECONDS = 1.0
_PLACEMENT_SECONDS = 10  # for an actor of several cores, on a cluster that other jobs may be using
_WAITING_NOTICE_SECONDS = 60
_MAX_CALLS_AT_ONCE = 32  # Ray gives an actor so many threads, and each unit under way holds one
_MAX_ABANDONED_IN_A_ROW = 2
# An actor whose node is going may still live to pass on one of these, from a call to its preparer.
_NODE_LOST = (ActorUnschedulableError, LocalRayletDiedError, NodeDiedError)


@dataclass(eq=False)
class _Actor:
    handle: Any
    size: PoolSize
    placed: ray.ObjectRef
    created: float
    node: str = ""  # known once its teachers are loaded
    units: int = 0
    isolated: bool = False  # it runs a unit that was lost before, alone, so that no other shares the blame


@dataclass(frozen=True)
class _Call:
    actor: _Actor
    unit: Unit | None = None  # none for the actor's start, and for the job's tracking check
    patient: bool = True
    commits: bool = False
    checks: bool = False


class Driver:
    def __init__(
        self,
        assignment: Assignment,
        units: Sequence[Unit],
        breaker: CircuitBreaker,
        shares_cluster: bool,
        actor_class: Any = TeacherActor,
    ) -> None:
        self._assignment, self._breaker, self._actor_class = assignment, breaker, actor_class
        self._settings, self._shares_cluster = assignment.task.recipe.cluster, shares_cluster
        self._can_use_gpu = wants_gpu([each.teacher for each in assignment.teachers])
        self._queue, self._unit_count = deque(units), len(units)
        self._actors: list[_Actor] = []
        self._calls: dict[ray.ObjectRef, _Call] = {}
        self._held: dict[int, _Call] = {}  # by unit, those that wait for the circuit breaker
        self._size, self._one_core_each = PoolSize(0, 0, 0, 0, 0), False
        self._last_resize, self._last_notice = -math.inf, time.monotonic()
        self._failed_starts = self._lost_checks = self._abandoned_in_a_row = 0
        self._is_checked = False  # one actor has shown that the teachers can track
        self._abandoned: list[Unit] = []  # they kill their actors, and stay pending
        self._deaths: dict[int, list[str]] = defaultdict(list)  # by unit, the nodes where it was lost
        self._outage_began = math.inf  # until a unit gets through again
        self._first_outage: dict[int, float] = {}  # by unit

    def reports(self) -> Generator[Report, None, None]:
        """Run all units, yielding each one's report as it comes."""
        try:
            while self._is_busy() or self._held:
                if self._breaker.is_fruitless or not self._is_busy():
                    self._commit(self._breaker.finish())
                if self._breaker.is_fruitless:
                    break
                self._resize()
                self._hand_out()
                calls = list(self._calls)
                ray.wait(calls, timeout=_POLL_SECONDS)
                for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                    if report := self._collect(call):
                        yield report
                        self._commit(self._breaker.record(report))
        finally:
            for actor in self._actors:
                ray.kill(actor.handle)
        if self._abandoned:
            raise _abandonment(self._abandoned)

    def _is_busy(self) -> bool:
        return bool(self._queue) or any(call.unit for call in self._calls.values())

    def _resize(self) -> None:
        """Ask for as many actors as the nodes now hold. Ray starts each when and where it fits."""
        now = time.monotonic()
        if self._actors and now - self._last_resize < _POLL_SECONDS:
            return
        self._last_resize = now
        crowded_out = [actor for actor in self._actors if self._is_crowded_out(actor)]
        self._one_core_each |= bool(crowded_out)
        size = self._read_size()
        outdated = [actor for actor in self._actors if actor.size.gpus != size.gpus and not actor.units]
        for actor in {*crowded_out, *outdated}:
            self._remove(actor)
        current = [actor for actor in self._actors if actor.size.gpus == size.gpus]
        idle = sum(not actor.units for actor in current)
        for _ in range(min(size.actors - len(current), len(self._queue) - idle)):
            self._add_actor()
        if any(actor.node for actor in self._actors):
            self._last_notice = now
        elif now - self._last_notice > _WAITING_NOTICE_SECONDS:
            self._last_notice = now
            say(f"Waiting for an actor with {size.gpus:g} GPUs and {size.cpus} cores to start.")

    def _is_crowded_out(self, actor: _Actor) -> bool:
        """Ray says what each node has, but not how much of it other jobs hold."""
        overdue = time.monotonic() - actor.created > _PLACEMENT_SECONDS
        may_be = self._shares_cluster and actor.size.cpus > 1 and not actor.node and overdue
        return may_be and not ray.wait([actor.placed], timeout=0)[0]

    def _read_size(self) -> PoolSize:
        nodes = list(live_nodes().values())
        size = pool_size(nodes, self._settings, self._can_use_gpu, self._unit_count)
        if self._one_core_each and not size.gpus:
            size = replace(size, cpus=1, cores=1)
        if size != self._size and (len(nodes) > 1 or size.gpus):
            each = counted(size.gpus, "GPU") if size.gpus else counted(size.cpus, "core")
            say(f"{counted(len(nodes), 'node')}: {counted(size.actors, 'actor')} with {each} each.")
        if size.gpus:
            # Once there were GPUs, wait for pre-empted ones to return rather than crawl on without them.
            self._settings = replace(self._settings, gpus_per_actor=size.gpus)
        self._size = size
        return size

    def _add_actor(self) -> None:
        size = self._size
        options = {"num_cpus": size.cpus, "num_gpus": size.gpus, "max_concurrency": _MAX_CALLS_AT_ONCE}
        handle = self._actor_class.options(**options).remote()
        self._actors.append(actor := _Actor(handle, size, handle.node.remote(), time.monotonic()))
        self._calls[handle.start.remote(self._assignment, size.cores)] = _Call(actor)

    def _remove(self, actor: _Actor) -> None:
        self._actors.remove(actor)
        ray.kill(actor.handle)

    def _hand_out(self) -> None:
        ready = [actor for actor in self._actors if actor.node and actor.size.gpus == self._size.gpus]
        if not self._is_checked:
            if ready and not any(call.checks for call in self._calls.values()):
                self._calls[ready[0].handle.require_tracking.remote()] = _Call(ready[0], checks=True)
            return
        for actor in sorted(ready, key=lambda actor: actor.units):
            while self._queue and self._has_room(actor, self._queue[0]):
                unit = self._queue.popleft()
                actor.units, actor.isolated = actor.units + 1, unit.number in self._deaths
                # A store that fails for this long is not in a passing outage, and must not block the unit.
                since = min(self._outage_began, self._first_outage.get(unit.number, math.inf))
                call = _Call(actor, unit, self._within_patience(since))
                self._calls[actor.handle.run.remote(unit, self._size.preparers, call.patient)] = call

    def _has_room(self, actor: _Actor, unit: Unit) -> bool:
        if not actor.units:
            return True
        # One unit is with the teachers while the rest feed their threads. The last go to whoever is free.
        threads = self._size.preparers + actor.size.cores - 1
        room = min(1 + math.ceil(threads / max(len(unit.sources), 1)), _MAX_CALLS_AT_ONCE)
        plenty = len(self._queue) >= len(self._actors)
        return actor.units < room and plenty and not actor.isolated and unit.number not in self._deaths

    def _commit(self, units: list[int]) -> None:
        for number in units:
            call = replace(self._held.pop(number), commits=True)
            call.actor.units += 1
            self._calls[call.actor.handle.commit.remote(number)] = call

    def _collect(self, reference: ray.ObjectRef) -> Report | None:
        call = self._calls.pop(reference)
        actor, unit = call.actor, call.unit
        actor.units -= unit is not None
        try:
            result = _result(reference, self._assignment.task)
        except StorageOutage as error:
            if unit is None or not (call.patient or self._within_patience(self._outage_began)):
                raise _resumable(error) from None
            self._after_outage(unit, error)
            return None
        except _ActorLost:
            self._after_loss(call)
            return None
        if call.checks:
            self._is_checked = True
            return None
        if unit is None:
            actor.node, self._failed_starts = result, 0
            return None
        self._abandoned_in_a_row = 0
        if result and result.suspects:
            self._held[unit.number] = call
        else:
            self._outage_began = math.inf
        return result

    def _within_patience(self, since: float) -> bool:
        return time.monotonic() - since < self._settings.storage_patience

    def _after_outage(self, unit: Unit, error: StorageOutage) -> None:
        if self._outage_began == math.inf:
            self._outage_began = time.monotonic()
            say(f"{error} Trying again for up to {self._settings.storage_patience:g} s.")
        self._first_outage.setdefault(unit.number, time.monotonic())
        self._queue.append(unit)

    def _after_loss(self, call: _Call) -> None:
        actor, unit, attempts = call.actor, call.unit, self._settings.attempts
        if actor in self._actors:
            say("An actor was lost. Its work goes to another.")
            self._remove(actor)
            self._failed_starts += not actor.node
            self._lost_checks += call.checks
            # Counted in rounds, since a node that is lost takes all its starting actors at once.
            none_start = self._failed_starts >= attempts * self._size.actors
            if (none_start and not any(a.node for a in self._actors)) or self._lost_checks >= attempts:
                raise PseudotrackError("The teacher actors die while loading. Is there enough memory?")
        if unit is None:
            return
        deaths = self._deaths[unit.number]
        deaths += [] if call.commits else [actor.node]
        if len(deaths) >= attempts:
            deaths[:] = filter(answers, deaths)  # a node that is lost says nothing about the unit
        if len(deaths) < attempts:
            self._queue.appendleft(unit)
            return
        self._abandoned.append(unit)
        self._abandoned_in_a_row += 1
        if self._abandoned_in_a_row > _MAX_ABANDONED_IN_A_ROW:
            raise _abandonment(self._abandoned)


class _ActorLost(Exception):
    pass


def _result(call: ray.ObjectRef, task: Task) -> Any:
    """Except for an outage, an error that an actor raises would hit every unit, so it ends the job."""
    try:
        return ray.get(call)
    except RayTaskError as error:
        cause, traceback = error.cause, str(error)
    except (*WORKER_LOST, *_NODE_LOST):
        raise _ActorLost from None
    if isinstance(cause, _NODE_LOST):
        raise _ActorLost
    if isinstance(cause, StorageError | PermissionError) and not isinstance(cause, StorageOutage):
        raise _resumable(cause)
    if isinstance(cause, PseudotrackError):
        raise cause
    say(task.without_secrets(re.sub(r"\x1b\[\d+m", "", traceback).rstrip()))  # Ray colours it
    message = f"A teacher actor failed: {type(cause).__name__}: {cause}"
    raise PseudotrackError(storage.redact(task.without_secrets(message)))


def _abandonment(units: Sequence[Unit]) -> PseudotrackError:
    names = [source.name for unit in units for source in unit.sources]
    return PseudotrackError(
        f"A teacher kept crashing, hanging or running out of memory on {len(units)} units, "
        f"which stay pending. Their {len(names)} videos begin with {', '.join(names[:3])}."
    )


def _resumable(error: Exception) -> StorageError:
    return StorageError(f"{error} Committed work is safe, and the same command resumes.")
