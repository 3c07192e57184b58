"""The networks of facebookresearch/co-tracker, run bare as its recipe runs them."""

from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.official.contest import Official, as_video
from benchmarks.training_step import STUDENT, Student
from benchmarks.work import BARE, ITERATIONS, Work
from pseudotrack.networks.registry import named_architecture


def official_student(work: Work) -> Student:
    return partial(every_iteration, NETWORKS[STUDENT].seeded(STUDENT, work.device))


def every_iteration(network: nn.Module, frames: Tensor, queries: Tensor) -> Tensor:
    return torch.stack(network(as_video(frames), queries, iters=ITERATIONS, is_train=True)[3][0][0])


def _build(name: str) -> nn.Module:
    from cotracker.models.build_cotracker import build_cotracker

    window = named_architecture(name).named_size().window
    return build_cotracker(None, name.endswith("offline"), window, name == "cotracker2")


def _track(network: nn.Module, frames: Tensor, queries: Tensor) -> Tensor:
    return network(as_video(frames[None]), queries[None], iters=ITERATIONS)[0][0]


NETWORKS = {
    name: Official(partial(_build, name), _track, BARE)
    for name in ("cotracker3_offline", "cotracker3_online", "cotracker2")
}
