"""The cluster's side of training on Ray: the actor that runs Ray Train, and what each of its workers does."""

import tempfile
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, StorageOutage
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.team import PATIENCE, Team
from pseudotrack.student.work import Job, work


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
