"""The teacher actor: a labeller on a Ray node, with preparers of its own."""

import sys
from dataclasses import dataclass
from functools import partial

import ray

from pseudotrack.configs.recipe import Recipe
from pseudotrack.pipeline.labeller import Labeller, Report
from pseudotrack.pipeline.nodes import ShippedTeacher, require_visible
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.preparers import Preparers


@dataclass(frozen=True)
class Assignment:
    """What every actor of a job is told."""

    url: str
    recipe: Recipe
    teachers: list[ShippedTeacher]
    shared_paths: list[str]  # local paths that each node must see
    import_paths: list[str]  # the driver's `sys.path`, where a user's own teacher may live


@ray.remote
class TeacherActor:
    def start(self, assignment: Assignment, cores: int) -> str:
        """Load the teachers while the first preparer starts, and return the node's id."""
        require_visible(assignment.shared_paths)
        sys.path += [path for path in assignment.import_paths if path not in sys.path]
        self._preparers = Preparers(assignment.recipe)
        teachers = [shipped.on_this_node() for shipped in assignment.teachers]
        device = None if ray.get_gpu_ids() else "cpu"
        self._labeller = Labeller(assignment.url, assignment.recipe, teachers, cores, device)
        return ray.get_runtime_context().get_node_id()

    def label(self, unit: Unit, preparers: int, patient: bool) -> Report:
        """Unless `patient`, a video whose store is failing is given up rather than waited for."""
        self._preparers.grow_to(preparers)
        return self._labeller.label(unit, partial(self._preparers.prepare, patient=patient), preparers)
