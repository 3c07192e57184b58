"""What a job needs of a cluster's nodes: room for its actors, sight of its files, and the weights."""

import math
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.errors import UsageError
from pseudotrack.pipeline.labeller import MOST_CORES
from pseudotrack.teachers.pool import CheckedTeacher
from pseudotrack.teachers.weights import cache_folder, file_sha256, store_in_cache

_ANSWER_SECONDS = 60
_MOST_PREPARERS_PER_GPU = 16
_WEIGHTS_CHUNK = 64 << 20


@dataclass(frozen=True)
class Staffing:
    """How many actors the cluster holds at this moment, and what each gets."""

    actors: int
    cpus: int
    gpus: float
    preparers: int


def live_nodes() -> dict[str, dict[str, float]]:
    """Each living node's resources, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def staffing(
    nodes: Sequence[dict[str, float]], settings: ClusterSettings, can_use_gpu: bool, units: int
) -> Staffing:
    """One actor per GPU, fed by its share of all cores; without GPUs, one per core."""
    cores = [int(node.get("CPU", 0)) for node in nodes]
    gpus = settings.gpus_per_actor
    if gpus is None:
        gpus = float(can_use_gpu and any(node.get("GPU") for node in nodes))
    if gpus:
        # A fraction cannot span two GPUs.
        room = sum(int(node.get("GPU", 0)) for node in nodes) * int(1 / gpus + 1e-9)
        actors = min(settings.actors or max(room, 1), units)
        most = math.ceil(_MOST_PREPARERS_PER_GPU * gpus)
        # It reserves no core, so that preparers can never keep it from starting.
        return Staffing(actors, 0, gpus, max(1, min(sum(cores) // actors, most)))
    actors = min(settings.actors or max(sum(cores), 1), units)
    smallest_node = min((count for count in cores if count), default=1)
    return Staffing(actors, max(1, min(smallest_node // actors, MOST_CORES)), 0, 1)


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
