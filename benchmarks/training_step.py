"""One forward and backward pass of a CoTracker3 student: its time and its peak memory.

python -m benchmarks.training_step --frames 64
"""

import argparse
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.work import ITERATIONS, Work, add_work_options, chosen_works, print_heading, print_row
from pseudotrack.networks.layers import compile_parts
from pseudotrack.networks.precision import autocast
from pseudotrack.networks.registry import named_architecture
from tests.seeded import seeded_tensors

STUDENT = "cotracker3_offline"

# From uint8 frames (1, T, H, W, 3) and queries to the positions after every iteration.
Student = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # that the step adds to the weights and the input


def our_student(work: Work, checkpointing: bool) -> Student:
    network = named_architecture(STUDENT).from_official(seeded_tensors(STUDENT)).to(work.device)
    network.checkpointing = checkpointing
    if work.compile:
        compile_parts(network)
    return lambda frames, queries: network(frames, queries, ITERATIONS).windows[0].xy


FRUGAL = {"student step with checkpointing": partial(our_student, checkpointing=True)}
OURS = FRUGAL | {"student step": partial(our_student, checkpointing=False)}


def step_cost(build: Callable[[Work], Student], work: Work) -> Cost:
    """In a process of its own, so that it cannot reuse memory that earlier work has freed."""
    torch.cuda.empty_cache()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, build, work).result()


def _measure(build: Callable[[Work], Student], work: Work) -> Cost:
    student, scene = build(work), work.scene
    frames, queries, xy = (
        torch.from_numpy(part)[None].to(work.device) for part in (scene.frames, scene.queries, scene.xy)
    )

    def step() -> None:
        with autocast(work.device, work.dtype):
            positions = student(frames, queries)
        (positions.float() - xy).abs().mean().backward()

    before = _peak_bytes(work.device)
    seconds, _ = work.fastest(step)
    return Cost(seconds, (_peak_bytes(work.device) - before) / 1e9)


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    # `getrusage` would start from the parent's peak.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only-checkpointing", action="store_true", help="where the other would not fit")
    add_work_options(parser, frames=[64])
    options = parser.parse_args()
    works, sides = chosen_works(options), FRUGAL if options.only_checkpointing else OURS
    print_heading("work", "frames", "seconds", "peak GB")
    for work in works:
        for name, build in sides.items():
            cost = step_cost(build, work)
            print_row(name, work.frames, f"{cost.seconds:.3g}", f"{cost.gigabytes:.3g}")


if __name__ == "__main__":
    main()
