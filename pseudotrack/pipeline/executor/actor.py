"""The teacher actor: a worker on a Ray node, with preparers of its own."""

import sys
from dataclasses import dataclass
from functools import partial

import ray

from pseudotrack.pipeline.executor.nodes import ShippedTeacher, require_usable_gpu, require_visible
from pseudotrack.pipeline.executor.preparers import PreparerPool
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.task import Task
from pseudotrack.pipeline.worker import Report, Worker


@dataclass(frozen=True)
class Assignment:
    """What every actor of a job is told."""

    task: Task
    teachers: list[ShippedTeacher]
    shared_paths: list[str]  # local paths that each node must see
    import_paths: list[str]  # the driver's `sys.path`, where a user's own teacher may live


@ray.remote
class TeacherActor:
    def node(self) -> str:
        """It answers as soon as Ray has found room for the actor."""
        return ray.get_runtime_context().get_node_id()

    def start(self, assignment: Assignment, cores: int) -> str:
        """Load the teachers while the first preparer starts, and return the node's id."""
        require_visible(assignment.shared_paths)
        sys.path += [path for path in assignment.import_paths if path not in sys.path]
        self._preparers = PreparerPool(assignment.task.recipe.cluster)
        teachers = [shipped.on_this_node() for shipped in assignment.teachers]
        has_gpu = bool(ray.get_gpu_ids())
        try:
            self._worker = Worker(assignment.task, teachers, cores, has_gpu)
        finally:  # only now is it known whether the teachers use torch
            if has_gpu and any(teacher.gpu_gain for teacher in teachers) and "torch" in sys.modules:
                require_usable_gpu()
        return self.node()

    def require_tracking(self) -> None:
        self._worker.require_tracking()

    def run(self, unit: Unit, preparers: int, patient: bool) -> Report:
        """Unless `patient`, a video whose store is failing is given up rather than waited for."""
        self._preparers.grow_to(preparers)
        return self._worker.run(unit, partial(self._preparers.read, patient=patient), preparers)

    def commit(self, unit: int) -> None:
        self._worker.commit(unit)
