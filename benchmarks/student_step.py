"""Time one forward and backward pass of a CoTracker3 student against the official one, with peak memory.

python -m benchmarks.student_step CHECKOUT
"""

import argparse
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from benchmarks.contest import Work, timed
from benchmarks.cotracker_contests import ITERATIONS, inputs, official_network
from benchmarks.teachers import add_work_options, chosen_work
from pseudotrack.networks.cotracker.official import from_official
from pseudotrack.networks.precision import autocast
from tests.seeded import seeded_tensors

NAME = "cotracker3_offline"
SIDES = ("ours", "ours, checkpointing", "official")


def forward_pass(side: str, work: Work) -> Callable[[], torch.Tensor]:
    """Gives the positions after every iteration."""
    frames, video, queries = inputs(work)
    if side == "official":
        official = official_network(NAME, work.device)
        return lambda: torch.stack(official(video, queries, iters=ITERATIONS, is_train=True)[3][0][0])
    ours = from_official(NAME, seeded_tensors(NAME)).to(work.device)
    ours.checkpointing = side != "ours"
    return lambda: ours(frames, queries, ITERATIONS).windows[0].xy


def measure(side: str, work: Work, repeats: int) -> tuple[float, float]:
    """Seconds, and the gigabytes that the step adds to the process's peak."""
    forward = forward_pass(side, work)

    def step() -> torch.Tensor:
        with autocast(work.device, work.dtype):
            loss = (forward().float() - torch.from_numpy(work.scene.xy).to(work.device)).abs().mean()
        loss.backward()
        return loss

    before = peak_bytes(work.device)
    seconds = min(timed(step, work.device)[0] for _ in range(repeats))
    return seconds, (peak_bytes(work.device) - before) / 1e9


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", help="of facebookresearch/co-tracker")
    add_work_options(parser)
    options = parser.parse_args()
    sys.path.append(options.checkout)
    work = chosen_work(options)
    print("| code | seconds | peak GB |\n|---|---|---|")
    # A process for each side, because a process's peak cannot be reset.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for side in SIDES:
            seconds, gigabytes = pool.submit(measure, side, work, options.repeats).result()
            print(f"| {side} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
