"""Training on Ray Train, which places the workers and notices their loss.

Its own restarts are not used. They count failures over a job's whole life, retry errors that cannot pass, and
keep the resources first asked for.
"""

import math
import tempfile
import time
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.cluster import ray_session
from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import PseudotrackError, StorageOutage
from pseudotrack.networks.precision import choose_device
from pseudotrack.progress import counted, say
from pseudotrack.student.distributed import PATIENCE, Ranks
from pseudotrack.student.monitor import Watch, watching
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.worker import Job, work

_POLL_SECONDS = 0.2
_REMINDER_SECONDS = 60  # Ray Train waits for room, and restarts workers that die at birth, without end


def train_on_ray(job: Job, folder: RunFolder, cluster: ClusterSettings) -> None:
    """Start the workers again whenever one is lost, until `cluster.attempts` tries get no further."""
    settings = job.settings
    with (
        ray_session(cluster.address, min_cpus=settings.workers) as private,
        watching(settings.steps) as watch,
    ):
        failures, resumed_from, on_gpu = 0, None, settings.device == "cuda"
        while True:
            if settings.device == "auto" and not on_gpu:  # GPUs that were once there are waited for
                on_gpu = _wait_for_nodes(settings.workers, watch) > 0
            if watch.signal:
                return
            resources = _worker_resources(settings, on_gpu, private)
            each = "a GPU" if "GPU" in resources else counted(resources["CPU"], "core")
            say(f"Training into {folder}: starting {counted(settings.workers, 'worker')}, each on {each}")
            failure, first_step = _attempt(job, folder, resources, watch)
            if watch.signal or folder.read_json("summary.json"):
                return
            if failure is None and settings.device == "auto" and not on_gpu:
                say("GPUs have joined the cluster. Moving to them.")
                on_gpu = True
                continue
            failure = failure or "it ended without a result"
            failures = failures + 1 if first_step in (None, resumed_from) else 1
            resumed_from = resumed_from if first_step is None else first_step
            if failures >= cluster.attempts:
                raise PseudotrackError(f"Training failed {failures} times from the same step: {failure}")
            say(f"A worker was lost ({failure.rstrip('.')}). Starting again from the last checkpoint.")


def _nodes_offer(resource: str) -> list[int]:
    import ray

    return [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]


def _wait_for_nodes(workers: int, watch: Watch) -> int:
    """The number of GPUs, once any node has joined that could hold a worker."""
    import ray

    if not any(_nodes_offer("CPU") + _nodes_offer("GPU")):
        say(f"Waiting for nodes for {counted(workers, 'worker')}.")
        demand = ray.remote(lambda: None).remote()  # for an autoscaler to see
        while not any(_nodes_offer("CPU") + _nodes_offer("GPU")) and not watch.signal:
            time.sleep(_POLL_SECONDS)
        ray.cancel(demand)
    return sum(_nodes_offer("GPU"))


def _worker_resources(settings: TrainingSettings, on_gpu: bool, private: bool) -> dict[str, float]:
    """A GPU each, or else the most cores with which all the workers still fit the nodes.

    A private Ray cannot grow, so there workers share GPUs rather than wait for more.
    """
    gpus, cores = sum(_nodes_offer("GPU")), _nodes_offer("CPU")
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
    may_move = job.settings.device == "auto" and "GPU" not in resources
    first_step, reminded = None, time.monotonic()
    try:
        while True:
            done, _ = ray.wait([fitting], timeout=_POLL_SECONDS)
            better_off = may_move and sum(_nodes_offer("GPU")) >= job.settings.workers
            steps, error = ray.get(supervisor.collect.remote(watch.signal is not None or better_off))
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


class Supervisor:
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
    ranks = Ranks(device, context.get_world_rank(), context.get_world_size())

    def watcher(step: int, loss: float) -> bool:
        return ranks.rank == 0 and bool(ray.get(supervisor.report.remote(step, loss)))

    try:
        if ray.get_gpu_ids():
            choose_device("cuda")  # Ray Train falls back to the CPU where torch cannot use the GPU
        work(job, folder, ranks, watcher)
    except StorageOutage:
        raise  # which may have passed when the workers start again
    except (PseudotrackError, PermissionError) as error:  # starting again would not help
        ray.get(supervisor.fail.remote(error))
        raise
