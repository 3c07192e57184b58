"""The full model of aharley/alltracker, from one query frame. It needs torchvision and einops."""

from unittest import mock

from torch import Tensor, nn

from benchmarks.official.contest import Official, as_video
from benchmarks.work import ITERATIONS


def _build() -> nn.Module:
    from nets.alltracker import Net

    return Net(16, init_weights=False)  # or it would download ImageNet weights


def _track(network: nn.Module, frames: Tensor, queries: Tensor) -> Tensor:
    with mock.patch.object(Tensor, "cuda", lambda tensor: tensor):  # it insists on a GPU
        motion = network(as_video(frames[None]), iters=ITERATIONS)[0][0]
    _, x, y = queries.long().T
    return motion[:, :, y, x].mT + queries[:, 1:]


NETWORKS = {"alltracker": Official(_build, _track, {"resolution": "native"}, dense=True)}
