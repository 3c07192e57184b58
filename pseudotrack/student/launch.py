"""Where the workers run: in this process, as the ranks that torchrun started, or under Ray Train."""

import os

import torch
import torch.distributed as dist

from pseudotrack.cluster import cluster_address
from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import UsageError
from pseudotrack.networks.precision import choose_device
from pseudotrack.progress import say
from pseudotrack.student.distributed import PATIENCE, Ranks
from pseudotrack.student.monitor import watching
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.worker import Job, work


def check_launch(settings: TrainingSettings, cluster: ClusterSettings) -> None:
    if dist.is_torchelastic_launched():
        size = int(os.environ["WORLD_SIZE"])
        if settings.workers not in (1, size):
            raise UsageError(f"torchrun started {size} workers, but the recipe asks for {settings.workers}.")
    if not _uses_ray(1, cluster):
        choose_device(settings.device)


def launch(job: Job, folder: RunFolder, cluster: ClusterSettings) -> None:
    if dist.is_torchelastic_launched():
        _as_torchrun_rank(job, folder)
    elif _uses_ray(job.settings.workers, cluster):
        from pseudotrack.student.ray_launch import train_on_ray

        train_on_ray(job, folder, cluster)
    else:
        device = choose_device(job.settings.device)
        say(f"Training into {folder} on {'a GPU' if device.type == 'cuda' else 'the CPU'}")
        with watching(job.settings.steps) as watch:
            work(job, folder, Ranks(device), watch)


def _uses_ray(workers: int, cluster: ClusterSettings) -> bool:
    """One worker needs Ray only to reach a cluster, whose head node may well have no GPU."""
    return workers > 1 or cluster_address(cluster.address) is not None


def _as_torchrun_rank(job: Job, folder: RunFolder) -> None:
    device = choose_device(job.settings.device)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    ranks = Ranks(device, dist.get_rank(), dist.get_world_size())
    with watching(job.settings.steps, shown=ranks.rank == 0) as watch:
        work(job, folder, ranks, watch)
        dist.barrier()  # so that every rank finds the results
    dist.destroy_process_group()
