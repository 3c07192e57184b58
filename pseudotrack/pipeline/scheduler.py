"""The driver's loop: hand out units, and hand them out again after a lost actor or a storage outage."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, LocalRayletDiedError, NodeDiedError, RayTaskError

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, StorageError, StorageOutage
from pseudotrack.pipeline.actor import Assignment, TeacherActor
from pseudotrack.pipeline.crew import CENSUS_SECONDS, Actor, Crew
from pseudotrack.pipeline.labeller import Report
from pseudotrack.pipeline.nodes import answers
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.preparers import WORKER_LOST
from pseudotrack.progress import say

_MOST_ABANDONED_IN_A_ROW = 2
# An actor whose node is going may still live to pass on one of these, from a call to its preparer.
_NODE_LOST = (ActorUnschedulableError, LocalRayletDiedError, NodeDiedError)


class Scheduler:
    def __init__(
        self, assignment: Assignment, units: Sequence[Unit], actor_class: Any = TeacherActor
    ) -> None:
        self.abandoned: list[Unit] = []  # they kill their actors, and stay pending
        self._settings = assignment.recipe.cluster
        self._crew = Crew(assignment, actor_class, len(units))
        self._queue = deque(units)
        self._running: dict[ray.ObjectRef, tuple[Actor, Unit, bool]] = {}
        self._deaths: dict[int, list[str]] = defaultdict(list)  # by unit, the nodes where it was lost
        self._abandoned_in_a_row = 0
        self._outage_began = math.inf  # until a unit gets through again
        self._first_outage: dict[int, float] = {}  # by unit

    def reports(self) -> Generator[Report, None, None]:
        """Run all units, yielding each one's report as it comes."""
        try:
            while self._queue or self._running:
                self._crew.adjust(len(self._queue))
                self._hand_out()
                calls = [*self._running, *self._crew.starting]
                ray.wait(calls, timeout=CENSUS_SECONDS)
                for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                    if call in self._crew.starting:
                        self._collect_start(call)
                    elif call in self._running and (report := self._collect_unit(call)):
                        yield report
        finally:
            for actor in self._crew.actors:
                ray.kill(actor.handle)

    def _hand_out(self) -> None:
        for actor in self._crew.available():
            while self._queue and self._has_room(actor, self._queue[0]):
                unit = self._queue.popleft()
                actor.units, actor.on_trial = actor.units + 1, unit.number in self._deaths
                # A store that fails for this long is not in a passing outage, and must not block the unit.
                patient = self._within_patience(
                    min(self._outage_began, self._first_outage.get(unit.number, math.inf))
                )
                call = actor.handle.label.remote(unit, self._crew.wanted.preparers, patient)
                self._running[call] = actor, unit, patient

    def _has_room(self, actor: Actor, unit: Unit) -> bool:
        if not actor.units:
            return True
        # One unit is with the teachers while the rest feed the preparers. The last go to whoever is free.
        room = 1 + math.ceil(self._crew.wanted.preparers / max(len(unit.sources), 1))
        plenty = len(self._queue) >= len(self._crew.actors)
        return actor.units < room and plenty and not actor.on_trial and unit.number not in self._deaths

    def _collect_start(self, call: ray.ObjectRef) -> None:
        actor = self._crew.starting.pop(call)
        try:
            self._crew.started(actor, _result(call))
        except _ActorLost:
            self._crew.lost(actor)

    def _collect_unit(self, call: ray.ObjectRef) -> Report | None:
        actor, unit, patient = self._running.pop(call)
        actor.units -= 1
        try:
            report = _result(call)
        except StorageOutage as error:
            if not patient and not self._within_patience(self._outage_began):
                raise _resumable(error) from None
            self._after_outage(unit, error)
        except _ActorLost:
            self._crew.lost(actor)
            self._after_loss(unit, actor.node)
        else:
            self._abandoned_in_a_row = 0
            self._outage_began = self._outage_began if report.held else math.inf
            return report
        return None

    def _within_patience(self, since: float) -> bool:
        return time.monotonic() - since < self._settings.storage_patience

    def _after_outage(self, unit: Unit, error: StorageOutage) -> None:
        if self._outage_began == math.inf:
            self._outage_began = time.monotonic()
            say(f"{error} Trying again for up to {self._settings.storage_patience:g} s.")
        self._first_outage.setdefault(unit.number, time.monotonic())
        self._queue.append(unit)

    def _after_loss(self, unit: Unit, node: str) -> None:
        deaths = self._deaths[unit.number]
        deaths.append(node)
        if len(deaths) >= self._settings.attempts:
            deaths[:] = filter(answers, deaths)  # a node that is lost says nothing about the unit
        if len(deaths) < self._settings.attempts:
            self._queue.appendleft(unit)
            return
        self.abandoned.append(unit)
        self._abandoned_in_a_row += 1
        if self._abandoned_in_a_row > _MOST_ABANDONED_IN_A_ROW:
            raise abandonment(self.abandoned)


def abandonment(units: Sequence[Unit]) -> PseudotrackError:
    names = [source.name for unit in units for source in unit.sources]
    return PseudotrackError(
        f"A teacher kept crashing, hanging or running out of memory on {len(units)} units, "
        f"which stay pending. Their {len(names)} videos begin with {', '.join(names[:3])}."
    )


class _ActorLost(Exception):
    pass


def _result(call: ray.ObjectRef) -> Any:
    """Except for an outage, an error that an actor raises would hit every unit, so it ends the job."""
    try:
        return ray.get(call)
    except RayTaskError as error:
        cause = error.cause
    except (*WORKER_LOST, *_NODE_LOST):
        raise _ActorLost from None
    if isinstance(cause, _NODE_LOST):
        raise _ActorLost
    if isinstance(cause, StorageError | PermissionError) and not isinstance(cause, StorageOutage):
        raise _resumable(cause)
    if isinstance(cause, PseudotrackError):
        raise cause
    raise PseudotrackError(storage.redact(f"A teacher actor failed: {type(cause).__name__}: {cause}"))


def _resumable(error: Exception) -> StorageError:
    return StorageError(f"{error} Committed work is safe, and the same command resumes.")
