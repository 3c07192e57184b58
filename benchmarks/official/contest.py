"""One teacher's work, done by both sides on the same weights and input."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.work import Work, multiply_rate, timed
from pseudotrack.networks.precision import autocast
from pseudotrack.teachers.base import working_size
from tests.seeded import seeded_tensors

# From the shapes of the queries and keys. PyTorch's counter lacks these two.
_ATTENTION_FLOPS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, *_, **__: 4 * prod(q) * k[-2],
    torch.ops.aten._native_multi_head_attention: lambda q, k, *_, **__: prod(q) * (8 * q[-1] + 4 * k[-2]),
}


@dataclass(frozen=True)
class Official:
    """How to run an official network, and the options with which our tracker does the same work."""

    build: Callable[[], nn.Module]
    # From frames (T, H, W, 3) uint8 and queries (N, 3), both on the network's device, to tracks (T, N, 2).
    track: Callable[[nn.Module, Tensor, Tensor], Tensor]
    options: dict = field(default_factory=dict)
    dense: bool = False  # it follows the pixels of frame 0
    side_multiple: int = 1
    has_float32_on_gpu: bool = True

    def seeded(self, name: str, device: torch.device) -> nn.Module:
        network = self.build()
        network.load_state_dict(network.state_dict() | seeded_tensors(name), assign=True)
        return network.to(device)


@dataclass(frozen=True)
class Outcome:
    ours: float  # seconds
    as_in_the_recipe: float  # the official code in float32
    at_its_best: float  # the same, or under autocast if that is faster
    share: float  # the official arithmetic over our time, as a share of a large matrix product's rate
    gap: float  # the median distance between the two sides' tracks


@torch.no_grad()
def hold(name: str, official: Official, work: Work) -> Outcome:
    """Both sides start from uint8 frames in the host's memory, and end there with tracks."""
    multiple = official.side_multiple
    work = replace(work, size=working_size("native", work.scene.frames, multiple, multiple))
    frames, queries = work.scene.frames, work.scene.queries
    if official.dense:
        queries = np.floor(queries.clip(0)) * np.float32([0, 1, 1])
    network, tracker = official.seeded(name, work.device).eval(), work.tracker(name, **official.options)

    def theirs(dtype: torch.dtype) -> Tensor:
        inputs = (torch.from_numpy(each).to(work.device) for each in (frames, queries))
        with autocast(work.device, dtype):
            return official.track(network, *inputs).float().cpu()

    first = torch.float32 if official.has_float32_on_gpu or work.device.type == "cpu" else work.dtype
    with FlopCounterMode(display=False, custom_mapping=_ATTENTION_FLOPS) as counter:
        plain, reference = timed(lambda: theirs(first), work.device)
    if work.repeats > 1:  # on a GPU, counting takes longer than the work
        plain, _ = replace(work, repeats=work.repeats - 1).fastest(lambda: theirs(first))
    best = plain if work.dtype == first else min(plain, work.fastest(lambda: theirs(work.dtype))[0])
    getattr(tracker, "engine", None)  # a frozen copy, which is part of loading
    ours, tracks = work.fastest(lambda: tracker.track(frames, queries))
    share = counter.get_total_flops() / ours / multiply_rate(work.device, work.dtype)
    predicted = tracks.valid & (np.arange(len(frames))[:, None] != queries[:, 0])  # we put back the query
    gap = np.median(np.linalg.norm(tracks.xy - reference.numpy(), axis=-1)[predicted])
    return Outcome(ours, plain, best, share, float(gap))


def as_video(frames: Tensor) -> Tensor:
    """(..., H, W, 3) uint8 -> (..., 3, H, W) float32."""
    return frames.movedim(-1, -3).contiguous().float()
