"""What a job needs of a cluster's nodes: room for its actors, working GPUs, its files and the weights."""

import math
import os
import socket
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.teachers.pool import CheckedTeacher
from pseudotrack.teachers.weights import cache_folder, file_sha256, store_in_cache

_ANSWER_SECONDS = 60
_MAX_CORES = 8  # that one actor's teachers can put to use
_MAX_PREPARERS_PER_GPU = 16
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
_WEIGHTS_CHUNK = 64 << 20


@dataclass(frozen=True)
class PoolSize:
    """How many actors the cluster holds at this moment, and what each gets."""

    actors: int
    cpus: int  # reserved
    gpus: float
    preparers: int
    cores: int  # on which its teachers may run


def live_nodes() -> dict[str, dict[str, float]]:
    """Each living node's resources, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def pool_size(
    nodes: Sequence[dict[str, float]], settings: ClusterSettings, can_use_gpu: bool, units: int
) -> PoolSize:
    """One actor per GPU, fed by its share of all cores; without GPUs, one per core."""
    cores = [int(node.get("CPU", 0)) for node in nodes]
    gpus = settings.gpus_per_actor
    if gpus is None:
        gpus = float(can_use_gpu and any(node.get("GPU") for node in nodes))
    if gpus:
        # A fraction cannot span two GPUs.
        room = sum(int(node.get("GPU", 0)) for node in nodes) * int(1 / gpus + 1e-9)
        actors = min(settings.actors or max(room, 1), units)
        most = math.ceil(_MAX_PREPARERS_PER_GPU * gpus)
        beside_gpus = sum(count for count, node in zip(cores, nodes, strict=True) if node.get("GPU"))
        preparers, share = (max(1, min(count // actors, most)) for count in (sum(cores), beside_gpus))
        # It reserves no core, so that preparers can never keep it from starting.
        return PoolSize(actors, 0, gpus, preparers, share)
    actors = min(settings.actors or max(sum(cores), 1), units)
    smallest_node = min((count for count in cores if count), default=1)
    cpus = max(1, min(smallest_node // actors, _MAX_CORES))
    return PoolSize(actors, cpus, 0, 1, cpus)


def require_usable_gpu(on_cpus: str = "cluster.gpus_per_actor=0") -> None:
    """Ray hands out the GPUs that a node declares, whether or not torch can use them."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
        return
    except (AssertionError, RuntimeError) as error:
        said = str(error).strip().partition("\n")[0].rstrip(".")
    if torch.version.cuda:
        settings = " ".join(f"{name}={os.environ.get(name, '')}" for name in _GPU_VARIABLES)
        remedy = (
            f"This torch needs an NVIDIA driver for CUDA {torch.version.cuda} (see `nvidia-smi`), a GPU that "
            f"it has kernels for, and libcuda.so on the library path. That node has {settings}."
        )
    else:
        remedy = "This torch was built without CUDA, so it uses no NVIDIA driver: install a CUDA build."
    raise PseudotrackError(
        f"The node {socket.gethostname()} has a GPU that torch {torch.__version__} cannot use: "
        f"{said}. {remedy} To run on CPUs, set {on_cpus}."
    )


def require_visible(paths: Sequence[str]) -> None:
    for path in paths:
        if not Path(path).exists():
            raise UsageError(
                f"The node {socket.gethostname()} cannot see {path}. "
                "On a cluster, use a shared file system or a URL such as s3://BUCKET/NAME."
            )


def require_visible_everywhere(paths: Sequence[str]) -> None:
    workers = [node for node, resources in live_nodes().items() if resources.keys() & {"CPU", "GPU"}]
    calls = [_check_on(node, paths) for node in workers]
    for call in calls:
        try:
            ray.get(call)
        except UsageError as error:
            raise error.cause from None  # type: ignore[attr-defined]
        except RayError:
            continue  # that node has just left


def answers(node: str) -> bool:
    """Ray takes a while to list a node as dead, so ask the node itself."""
    try:
        ray.get(_check_on(node, []), timeout=_ANSWER_SECONDS)
    except RayError:
        return False
    return True


def _check_on(node: str, paths: Sequence[str]) -> ray.ObjectRef:
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return (
        ray.remote(require_visible)
        .options(num_cpus=0, max_retries=0, scheduling_strategy=there)
        .remote(paths)
    )


@dataclass(frozen=True)
class ShippedTeacher:
    """A teacher whose weights travel through Ray's object store to the nodes that lack them."""

    teacher: CheckedTeacher
    chunks: list[ray.ObjectRef]

    @classmethod
    def of(cls, teacher: CheckedTeacher, leaves_this_machine: bool) -> "ShippedTeacher":
        if teacher.weights is None or not leaves_this_machine:
            return cls(teacher, [])
        with teacher.weights.open("rb") as file:
            return cls(teacher, [ray.put(chunk) for chunk in iter(lambda: file.read(_WEIGHTS_CHUNK), b"")])

    def on_this_node(self) -> CheckedTeacher:
        weights, sha256 = self.teacher.weights, str(self.teacher.weights_sha256)
        if not self.chunks or not weights or (weights.is_file() and file_sha256(weights) == sha256):
            return self.teacher
        copy = cache_folder() / sha256 / weights.name
        if not copy.exists():
            store_in_cache(copy, (ray.get(chunk) for chunk in self.chunks), sha256)
        return replace(self.teacher, weights=copy)
