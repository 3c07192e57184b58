"""The driver's side of training on Ray, which places the workers and notices their loss."""

import math
import time
from typing import Any

from pseudotrack.cluster import ray_session
from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError
from pseudotrack.progress import counted, say
from pseudotrack.student.ray_supervisor import Supervisor
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.watching import Watch, watching
from pseudotrack.student.work import Job

_POLL_SECONDS = 0.2
_REMINDER_SECONDS = 60  # Ray Train waits for room, and restarts workers that die at birth, without end


def train_on_ray(job: Job, folder: RunFolder, cluster: ClusterSettings) -> None:
    """Start the workers again whenever one is lost, until `cluster.attempts` tries get no further."""
    settings = job.settings
    with (
        ray_session(cluster.address, min_cpus=settings.workers) as private,
        watching(settings.steps) as watch,
    ):
        failures, resumed_from = 0, None
        while True:
            resources = _worker_resources(settings, private)
            each = "a GPU" if "GPU" in resources else counted(resources["CPU"], "core")
            say(f"Training into {folder}: starting {counted(settings.workers, 'worker')}, each on {each}")
            failure, first_step = _attempt(job, folder, resources, watch)
            if failure is None or watch.signal:
                return
            failures = failures + 1 if first_step in (None, resumed_from) else 1
            resumed_from = resumed_from if first_step is None else first_step
            if failures >= cluster.attempts:
                raise PseudotrackError(f"Training failed {failures} times from the same step: {failure}")
            say(f"A worker was lost ({failure.rstrip('.')}). Starting again from the last checkpoint.")


def _worker_resources(settings: TrainingSettings, private: bool) -> dict[str, float]:
    """A GPU each if there are any, and the most cores with which all the workers still fit the nodes.

    A private Ray cannot grow, so there workers share GPUs rather than wait for more.
    """
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = sum(node.get("GPU", 0) for node in nodes)
    cores = [int(node.get("CPU", 0)) for node in nodes]
    on_gpu = settings.device == "cuda" or (settings.device == "auto" and gpus > 0)
    if not private and (gpus if on_gpu else sum(cores)) < settings.workers:
        say(f"Waiting until the cluster has {settings.workers} {'GPUs' if on_gpu else 'cores'}.")
    if on_gpu:
        return {"CPU": 1, "GPU": 1 / math.ceil(settings.workers / gpus) if private else 1}
    fitting = (n for n in range(1, max(cores) + 1) if sum(each // n for each in cores) >= settings.workers)
    return {"CPU": max(fitting, default=1)}


def _attempt(
    job: Job, folder: RunFolder, resources: dict[str, float], watch: Watch
) -> tuple[str | None, int | None]:
    """One start of the workers. Returns why it failed, if it did, and the step from which it set out."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    options = {"num_cpus": 0, "max_concurrency": 4, "scheduling_strategy": here}
    supervisor: Any = ray.remote(Supervisor).options(**options).remote()
    fitting = supervisor.fit.remote(job, folder, resources, supervisor)
    first_step, reminded = None, time.monotonic()
    try:
        while True:
            done, _ = ray.wait([fitting], timeout=_POLL_SECONDS)
            steps, error = ray.get(supervisor.collect.remote(watch.signal is not None))
            for step, loss in steps:
                first_step = step if first_step is None else first_step
                watch(step, loss)
            if done and error:  # not sooner, or Ray Train would keep the workers' resources
                raise error
            if done:
                return ray.get(fitting), first_step
            if watch.signal and first_step is None:  # nothing to save yet, and the start may take for ever
                return None, None
            if first_step is None and time.monotonic() - reminded > _REMINDER_SECONDS:
                say(_still_starting(ray.available_resources()))
                reminded = time.monotonic()
    except ray.exceptions.RayActorError:
        if watch.signal:  # a scheduler signals Ray's own processes too
            return None, first_step
        raise PseudotrackError("Ray Train's controller was lost. The same command resumes.") from None
    finally:
        ray.kill(supervisor)


def _still_starting(free: dict[str, float]) -> str:
    gpus, cores = (int(free.get(kind, 0)) for kind in ("GPU", "CPU"))
    return (
        "The workers are still loading, or waiting for room. "
        f"The cluster has {counted(gpus, 'GPU')} and {counted(cores, 'core')} free."
    )
