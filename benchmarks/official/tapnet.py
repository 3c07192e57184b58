"""The PyTorch ports in google-deepmind/tapnet, in one pass at 256 x 256.

TAPIR needs einshape and dm-tree. TAPNext needs torchvision and einops.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.official.contest import Official

SIDE = 256


def _tapir(boots: bool) -> nn.Module:
    from tapnet.torch.tapir_model import TAPIR

    return TAPIR(pyramid_level=int(boots), extra_convs=boots)


def _tapnext() -> nn.Module:
    from tapnet.tapnext.tapnext_torch import TAPNext

    return TAPNext((SIDE, SIDE))


def _track(as_xy: Callable[..., Tensor], network: nn.Module, frames: Tensor, queries: Tensor) -> Tensor:
    images = frames.permute(0, 3, 1, 2).float()
    video = F.interpolate(images, (SIDE, SIDE), mode="bilinear").permute(0, 2, 3, 1) / 127.5 - 1
    scale = SIDE / queries.new_tensor([frames.shape[2], frames.shape[1]])
    frame, xy = queries.split([1, 2], -1)
    answer = network(video[None], torch.cat([frame, ((xy + 0.5) * scale).flip(-1)], -1)[None])
    return as_xy(answer) / scale - 0.5


_track_tapir = partial(_track, lambda answer: answer["tracks"][0].transpose(0, 1))
NETWORKS = {
    "tapir": Official(partial(_tapir, False), _track_tapir),
    "bootstapir": Official(partial(_tapir, True), _track_tapir),
    "tapnext": Official(
        _tapnext, partial(_track, lambda answer: answer[0][0].flip(-1)), {"reversed_pass": False}
    ),
}
