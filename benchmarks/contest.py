"""What the speed benchmarks share: the input, the clock, and one piece of work done by both sides."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import torch

from pseudotrack.scenes import Scene, generate_scene
from pseudotrack.seeds import generator


@dataclass(frozen=True)
class Work:
    frames: int
    size: tuple[int, int]
    points: int
    device: torch.device
    dtype: torch.dtype  # what our side computes in

    @cached_property
    def scene(self) -> Scene:
        return generate_scene(generator(0, "benchmark"), self.frames, self.size, self.points)


@dataclass(frozen=True)
class Contest:
    """Both sides on the same weights and input. Each returns its tracks (T, N, 2), in the same pixels."""

    ours: Callable[[], torch.Tensor]
    official: Callable[[], torch.Tensor]  # called both plainly and under autocast


def timed(function: Callable[[], torch.Tensor], device: torch.device) -> tuple[float, torch.Tensor]:
    """On a CPU, processor seconds for each thread, which other programs disturb less than the clock."""
    if device.type == "cpu":
        start, result = time.process_time(), function()
        return (time.process_time() - start) / torch.get_num_threads(), result
    torch.cuda.synchronize(device)
    start, result = time.perf_counter(), function()
    torch.cuda.synchronize(device)
    return time.perf_counter() - start, result


@cache
def multiply_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The operations a second that a large matrix product reaches."""
    side = 1536 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    return 2 * side**3 / min(timed(lambda: matrix @ matrix, device)[0] for _ in range(4))
