"""A job's teacher actors, hired and retired as the cluster changes."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import ray

from pseudotrack.errors import PseudotrackError
from pseudotrack.pipeline.actor import Assignment
from pseudotrack.pipeline.nodes import Staffing, live_nodes, staffing
from pseudotrack.progress import counted, say
from pseudotrack.teachers.pool import wants_gpu

CENSUS_SECONDS = 1.0
_WAITING_NOTICE_SECONDS = 60
_MOST_UNITS_AT_ONCE = 32  # Ray gives an actor so many threads, and each unit under way holds one


@dataclass(eq=False)
class Actor:
    handle: Any
    gpus: float
    node: str = ""  # known once it has started
    units: int = 0
    on_trial: bool = False  # it runs a unit that was lost before, alone, so that no other shares the blame


class Crew:
    def __init__(self, assignment: Assignment, actor_class: Any, units: int) -> None:
        self.actors: list[Actor] = []
        self.wanted = Staffing(0, 0, 0, 0)  # until the first census
        self.starting: dict[ray.ObjectRef, Actor] = {}
        self._assignment, self._actor_class, self._units = assignment, actor_class, units
        self._settings = assignment.recipe.cluster
        self._can_use_gpu = wants_gpu([each.teacher for each in assignment.teachers])
        self._last_census, self._last_notice = -math.inf, time.monotonic()
        self._failed_starts = 0

    def available(self) -> list[Actor]:
        """Those that may be given work, least busy first."""
        ready = (actor for actor in self.actors if actor.node and actor.gpus == self.wanted.gpus)
        return sorted(ready, key=lambda actor: actor.units)

    def adjust(self, queued_units: int) -> None:
        """Hire as many actors as the nodes now hold. Ray starts each when and where it fits."""
        now = time.monotonic()
        if self.actors and now - self._last_census < CENSUS_SECONDS:
            return
        self._last_census = now
        self._take_census()
        for actor in [actor for actor in self.actors if actor.gpus != self.wanted.gpus and not actor.units]:
            self.dismiss(actor)
        current = [actor for actor in self.actors if actor.gpus == self.wanted.gpus]
        idle = sum(not actor.units for actor in current)
        for _ in range(min(self.wanted.actors - len(current), queued_units - idle)):
            self._hire()
        if any(actor.node for actor in self.actors):
            self._last_notice = now
        elif now - self._last_notice > _WAITING_NOTICE_SECONDS:
            self._last_notice = now
            say(f"Waiting for an actor with {self.wanted.gpus:g} GPUs and {self.wanted.cpus} cores to start.")

    def started(self, actor: Actor, node: str) -> None:
        actor.node, self._failed_starts = node, 0

    def lost(self, actor: Actor) -> None:
        if actor not in self.actors:
            return
        say("An actor was lost. Its work goes to another.")
        self.dismiss(actor)
        self._failed_starts += not actor.node
        # Counted in rounds, since a node that is lost takes all its starting actors at once.
        if self._failed_starts >= self._settings.attempts * self.wanted.actors and not self.available():
            raise PseudotrackError("The teacher actors die while loading. Is there enough memory?")

    def dismiss(self, actor: Actor) -> None:
        self.actors.remove(actor)
        self.starting = {call: other for call, other in self.starting.items() if other is not actor}
        ray.kill(actor.handle)

    def _take_census(self) -> None:
        nodes = list(live_nodes().values())
        wanted = staffing(nodes, self._settings, self._can_use_gpu, self._units)
        if wanted != self.wanted and (len(nodes) > 1 or wanted.gpus):
            each = counted(wanted.gpus, "GPU") if wanted.gpus else counted(wanted.cpus, "core")
            say(f"{counted(len(nodes), 'node')}: {counted(wanted.actors, 'actor')} with {each} each.")
        self.wanted = wanted
        if wanted.gpus:
            # Once there were GPUs, wait for pre-empted ones to return rather than crawl on without them.
            self._settings = replace(self._settings, gpus_per_actor=wanted.gpus)

    def _hire(self) -> None:
        cpus, gpus = self.wanted.cpus, self.wanted.gpus
        handle = self._actor_class.options(
            num_cpus=cpus, num_gpus=gpus, max_concurrency=_MOST_UNITS_AT_ONCE
        ).remote()
        self.actors.append(Actor(handle, gpus))
        self.starting[handle.start.remote(self._assignment, max(cpus, 1))] = self.actors[-1]
