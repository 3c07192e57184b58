"""What the benchmarks of networks share: the input, seeded weights and the clock."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import torch

from pseudotrack import load_tracker
from pseudotrack.networks.precision import choose_device, choose_dtype
from pseudotrack.scenes import Scene, generate_scene
from pseudotrack.seeds import generator
from tests.seeded import seeded_checkpoint

Result = TypeVar("Result")

ITERATIONS = 4
# CoTracker as the bare network that the official recipe runs.
BARE = {"iterations": ITERATIONS, "resolution": "native", "support_points": False, "reversed_pass": False}


@dataclass(frozen=True)
class Work:
    frames: int
    size: tuple[int, int]
    points: int
    device: torch.device
    dtype: torch.dtype  # what our side computes in
    compile: bool = False
    repeats: int = 1

    @cached_property
    def scene(self) -> Scene:
        return generate_scene(generator(0, "benchmark"), self.frames, self.size, self.points)

    def tracker(self, name: str, tensors: str | None = None, **options: Any) -> Any:
        """Our tracker, on the tests' seeded weights."""
        precision = str(self.dtype).removeprefix("torch.")
        with tempfile.TemporaryDirectory() as folder:
            weights = seeded_checkpoint(tensors or name, folder)
            return load_tracker(
                name, weights, device=self.device, precision=precision, compile=self.compile, **options
            )

    def fastest(self, function: Callable[[], Result]) -> tuple[float, Result]:
        return min((timed(function, self.device) for _ in range(self.repeats)), key=lambda run: run[0])


def add_work_options(parser: argparse.ArgumentParser, frames: list[int], points: int = 384) -> None:
    parser.add_argument("--frames", type=int, nargs="+", default=frames)
    parser.add_argument("--size", type=int, nargs=2, default=(384, 512), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--points", type=int, default=points)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--compile", action="store_true", help="our side uses torch.compile")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side; the fastest counts")


def chosen_works(options: argparse.Namespace) -> list[Work]:
    """One for each number of frames."""
    device = choose_device(options.device)
    dtype = choose_dtype(options.precision, device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, {dtype}.\n")
    rest = tuple(options.size), options.points, device, dtype, options.compile, options.repeats
    return [Work(frames, *rest) for frames in options.frames]


def timed(function: Callable[[], Result], device: torch.device) -> tuple[float, Result]:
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
    return 2 * side**3 / min(timed(lambda: matrix @ matrix, device)[0] for _ in range(8))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")
