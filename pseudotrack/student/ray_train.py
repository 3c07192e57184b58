"""The loop as DDP under Ray Train. Ray places the workers and notices their loss; the run folder resumes."""

import math
import tempfile
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.cluster import ray_session
from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError, StorageOutage
from pseudotrack.progress import counted, say
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.team import PATIENCE, Team
from pseudotrack.student.watching import Watch, watching
from pseudotrack.student.work import Job, work

_POLL_SECONDS = 0.2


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
    supervisor: Any = ray.remote(_Supervisor).options(**options).remote()
    fitting = supervisor.fit.remote(job, folder, resources, supervisor)
    first_step = None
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
    except ray.exceptions.RayActorError:
        if watch.signal:  # a scheduler signals Ray's own processes too
            return None, first_step
        raise PseudotrackError("Ray Train's controller was lost. The same command resumes.") from None
    finally:
        ray.kill(supervisor)


class _Supervisor:
    """An actor that runs Ray Train's blocking `fit`, and passes word between the workers and the driver."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, float]] = []
        self._error: Exception | None = None
        self._stop = False

    def fit(self, job: Job, folder: RunFolder, resources: dict[str, float], handle: Any) -> str | None:
        from ray.train import RunConfig, ScalingConfig, TrainingFailedError
        from ray.train.torch import TorchConfig, TorchTrainer

        gpus = resources.get("GPU", 0)
        backend = "nccl" if gpus == 1 else "gloo"  # NCCL cannot share a GPU
        # Ray Train would silently resume from a folder that it has used before.
        with tempfile.TemporaryDirectory() as scratch:
            trainer = TorchTrainer(
                lambda: _work_on_ray(job, folder, handle),
                torch_config=TorchConfig(backend, timeout_s=int(PATIENCE.total_seconds())),
                scaling_config=ScalingConfig(
                    num_workers=job.settings.workers, use_gpu=gpus > 0, resources_per_worker=resources
                ),
                run_config=RunConfig(name="pseudotrack", storage_path=scratch),
            )
            try:
                trainer.fit()
            except TrainingFailedError as error:
                return storage.redact(str(error).strip().splitlines()[-1])
        return None

    def report(self, step: int, loss: float) -> bool:
        self._steps.append((step, loss))
        return self._stop

    def fail(self, error: Exception) -> None:
        self._error = error

    def collect(self, stop: bool) -> tuple[list[tuple[int, float]], Exception | None]:
        self._stop = stop
        return [self._steps.pop(0) for _ in range(len(self._steps))], self._error


def _work_on_ray(job: Job, folder: RunFolder, supervisor: Any) -> None:
    import ray
    from ray.train.torch import get_device

    context = ray.train.get_context()
    device = get_device() if ray.get_gpu_ids() else torch.device("cpu")
    team = Team(device, context.get_world_rank(), context.get_world_size())

    def watcher(step: int, loss: float) -> bool:
        return team.leads and bool(ray.get(supervisor.report.remote(step, loss)))

    try:
        work(job, folder, team, watcher)
    except StorageOutage:
        raise  # which may have passed when the workers start again
    except (PseudotrackError, PermissionError) as error:  # starting again would not help
        ray.get(supervisor.fail.remote(error))
        raise
