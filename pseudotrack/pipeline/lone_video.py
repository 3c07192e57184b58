"""A job of one video, which a child process labels in about the time that Ray takes to start.

Nothing here handles a failure: whatever the child leaves pending goes to Ray, which does.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pseudotrack.cluster import allowed_cores, cluster_address
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.commit import is_committed
from pseudotrack.pipeline.labeller import MOST_CORES, Labeller
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.unit import prepare_in_time
from pseudotrack.progress import progress
from pseudotrack.teachers.pool import CheckedTeacher, wants_gpu

# By default glibc hands a thread's large arrays back to the system, only to page them in again.
_KEEP_MEMORY = (
    f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"
)
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLIBC_TUNABLES": _KEEP_MEMORY}


def is_lone_video(units: Sequence[Unit], recipe: Recipe, teachers: Sequence[CheckedTeacher]) -> bool:
    cluster = recipe.cluster
    wants_ray = cluster_address(cluster.address) or cluster.actors or cluster.gpus_per_actor
    light = all(teacher.light for teacher in teachers) and not wants_gpu(teachers)
    return len(units) == 1 and len(units[0].sources) <= 1 and light and not wants_ray


def label_lone_video(url: str, unit: Unit, recipe: Recipe, teachers: Sequence[CheckedTeacher]) -> bool:
    """Whether the unit was committed."""
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    quiet = subprocess.DEVNULL
    with (
        progress("Labelling", 1, "videos"),
        suppress(BrokenPipeError),
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment
        ) as child,
    ):
        assert child.stdin
        try:
            pickle.dump((url, unit, recipe, teachers), child.stdin)
            child.stdin.flush()
            child.wait()
        finally:
            child.kill()  # one that hangs with the GIL held would not notice its pipe closing
    return is_committed(url, unit.number)


def _child() -> None:
    url, unit, recipe, teachers = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    labeller = Labeller(url, recipe, teachers, min(allowed_cores(), MOST_CORES), "cpu")
    labeller.label(unit, partial(prepare_in_time, recipe=recipe), preparer_count=1)
    os._exit(0)  # unloading torch would take another half second


def _end_with_the_driver() -> None:
    """However the driver stops, even by SIGKILL, its end of the pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _child()
