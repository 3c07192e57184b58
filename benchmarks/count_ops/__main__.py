"""Count what each network would do on a GPU, without one, and estimate its time on an H100.

    python -m benchmarks.count_ops [--cotracker DIR --tapnet DIR --alltracker DIR] [--only NAME ...]

The input is 32 frames of 384 x 512 with 384 points. The times are lower bounds, not measurements:

  eager     the host queues a launch every 6 us, the GPU runs them in order, and a sync drains the queue
  compiled  each run of elementwise kernels is one kernel, and launches are free: the best a compiler could do
  floor     matrix products, convolutions and attention alone
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from unittest import mock

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from benchmarks.count_ops.fake_cuda import CPU, CUDA, cpu_as_cuda, fake_cuda, faked, mixed
from benchmarks.count_ops.roofline import Kernel, Recorder, eager_seconds, floor_seconds, fused_seconds
from benchmarks.official.__main__ import add_checkout_options, official_networks
from benchmarks.official.contest import Official
from benchmarks.official.cotracker import every_iteration
from benchmarks.training_step import STUDENT
from benchmarks.work import ITERATIONS, print_heading, print_row
from pseudotrack.networks.alltracker.model import AllTrackerNetwork
from pseudotrack.networks.cowtracker.model import CowTrackerNetwork
from pseudotrack.networks.cowtracker.sizes import SIZES
from pseudotrack.networks.layers import resize_frames
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.registry import named_architecture
from pseudotrack.teachers.framing import Framing

FRAMES, SIZE, POINTS = 32, (384, 512), 384

Run = Callable[[nn.Module, Tensor, Tensor], object]  # a network, frames (T, H, W, 3) and queries (N, 3)


def inference(build: Callable[[], nn.Module], run: Run, official: bool, half: bool = True) -> list[Kernel]:
    """Our networks hold half weights. The official ones run under autocast."""
    meta = torch.device("meta")
    network = faked(lambda: build().eval() if official else freeze(build(), meta, torch.bfloat16))
    frames, queries = torch.empty(FRAMES, *SIZE, 3, dtype=torch.uint8), torch.empty(POINTS, 3)
    with torch.no_grad(), mixed(CUDA) if official and half else nullcontext(), Recorder(official) as recorder:
        run(network, frames.to(CUDA), queries.to(CUDA))
    return recorder.kernels


def training_step(
    build: Callable[[], nn.Module], positions: Run, checkpointing: bool = False
) -> list[Kernel]:
    """Without the optimiser, and with the batch on the device already."""

    def forward(device: torch.device) -> tuple[Recorder, nn.Module, Tensor]:
        network = faked(build, device)
        network.checkpointing = checkpointing
        frames = torch.empty(1, FRAMES, *SIZE, 3, dtype=torch.uint8, device=device)
        queries = torch.empty(1, POINTS, 3, device=device)

        def recomputed(function: Callable, *arguments: object, use_reentrant: bool) -> object:
            with mock.patch("torch.utils.checkpoint._infer_device_type", lambda *_: "cpu"):
                again = mixed(device)(function)
                return checkpoint(again, *arguments, use_reentrant=False, preserve_rng_state=False)

        with (
            mock.patch("pseudotrack.networks.base.checkpoint", recomputed),
            Recorder() as recorder,
            mixed(device),
        ):
            return recorder, network, positions(network, frames, queries).float().abs().mean()

    kernels = forward(CUDA)[0].kernels
    with cpu_as_cuda(), torch.autograd.set_multithreading_enabled(False):
        _, network, loss = forward(CPU)
        with Recorder() as recorder:
            torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)
    return kernels + recorder.kernels


def student_network(name: str) -> tuple[Callable[[], nn.Module], Run]:
    network_class = named_architecture(name)
    framing = Framing(SIZE, network_class.spec.resolution, network_class.spec.resize)

    def run(network: nn.Module, frames: Tensor, queries: Tensor) -> object:
        return [part.cpu() for part in network(framing.frames(frames), queries[None], ITERATIONS).final()]

    return lambda: network_class.build(network_class.named_size()), run


def run_alltracker(network: nn.Module, frames: Tensor, _: Tensor) -> object:
    """One run. A query's four pixels lie in about one and a quarter cells."""
    maps = [each for block in frames.split(8) for each in network.encode(resize_frames(block, SIZE))]
    cells = torch.empty(POINTS * 5 // 4, dtype=torch.long, device=CUDA)
    run = network(
        lambda numbers: torch.stack([maps[n] for n in numbers]), list(range(FRAMES)), cells, ITERATIONS
    )
    return [values[:, :POINTS, 0].cpu() for _, values in run]


def run_cowtracker(network: nn.Module, frames: Tensor, _: Tensor) -> object:
    return network(network.encode(resize_frames(frames, (336, 560), antialias=True)), 5)


def rows(officials: dict[str, Official]) -> dict[tuple[str, str], Callable[[], list[Kernel]]]:
    """By the work's name and whose code it is."""
    ours = {
        name: student_network(name)
        for name in (STUDENT, "cotracker3_online", "tapnext", "tapir", "bootstapir")
    } | {
        "alltracker": (partial(AllTrackerNetwork, "full"), run_alltracker),
        "cowtracker": (partial(CowTrackerNetwork, SIZES["released"]), run_cowtracker),
    }
    found = {}
    for name, (build, run) in ours.items():
        if official := officials.get(name):
            theirs = partial(
                inference, official.build, lambda *inputs, one=official: one.track(*inputs).cpu(), True
            )
            found |= {
                (name, "official float32"): partial(theirs, half=False),
                (name, "official bf16"): theirs,
            }
        found[name, "ours"] = partial(inference, build, run, official=False)
    if STUDENT in officials:
        found["step", "official bf16"] = partial(training_step, officials[STUDENT].build, every_iteration)
    step = partial(
        training_step, ours[STUDENT][0], lambda network, *clip: network(*clip, ITERATIONS).windows[0].xy
    )
    return found | {("step", "ours"): step, ("checkpointed_step", "ours"): partial(step, checkpointing=True)}


def print_detail(kernels: list[Kernel]) -> None:
    milliseconds, unaligned = Counter[str](), Counter[tuple]()
    for kernel in kernels:
        milliseconds[kernel.name] += 1e3 * kernel.seconds
        unaligned[kernel.shapes[-2:]] += kernel.unaligned * kernel.flops
    print("    ms:", ", ".join(f"{name} {value:.1f}" for name, value in milliseconds.most_common(20)))
    print(
        "    unaligned GFLOP:", {shapes: round(flops / 1e9) for shapes, flops in (+unaligned).most_common(4)}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_checkout_options(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="as in the first column")
    parser.add_argument("--detail", action="store_true", help="also list the costliest kinds of kernel")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_heading(
        "work", "code", "launches", "syncs", "TFLOP", "GB", "eager, ms", "compiled, ms", "floor, ms"
    )
    for (name, code), count in rows(official_networks(options)).items():
        if options.only and name not in options.only:
            continue
        with fake_cuda():
            kernels = count()
            with mock.patch("torch.compiler.is_compiling", lambda: True):  # some of our layers then differ
                compiled = count() if code == "ours" else kernels
        launched = [kernel for kernel in kernels if not kernel.is_sync]
        flops, size = sum(each.flops for each in launched), sum(each.bytes for each in launched)
        times = eager_seconds(kernels), fused_seconds(compiled), floor_seconds(kernels)
        counts = len(launched), len(kernels) - len(launched), f"{flops / 1e12:.2f}", f"{size / 1e9:.0f}"
        print_row(name, code, *counts, *(f"{1e3 * seconds:.1f}" for seconds in times))
        if options.detail:
            print_detail(kernels)


if __name__ == "__main__":
    main()
