"""Time our teachers against the official code, on the same weights, input and threads.

    python -m benchmarks.teachers --cotracker CHECKOUT [--tapnet CHECKOUT] [--cowtracker CHECKOUT]

"Share" is the official network's arithmetic a second, as a share of a large matrix product's. Ours can pass
100%, because it does less arithmetic. "Gap" is the median distance from the official float32 tracks.
"""

import argparse
import sys
from importlib import import_module

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.contest import Contest, Work, multiply_rate, timed
from pseudotrack.networks.precision import choose_device, choose_dtype

# Each has a module benchmarks/NAME_contests.py, whose CONTESTS maps a tracker's name to `Work -> Contest`.
CHECKOUTS = ("cotracker", "tapnet", "cowtracker")


@torch.no_grad()
def report(name: str, contest: Contest, work: Work, repeats: int, with_autocast: bool) -> None:
    sides = {"official, float32": contest.official, "ours": contest.ours}
    if with_autocast:
        sides["official, autocast"] = torch.autocast(work.device.type, torch.bfloat16)(contest.official)
    with FlopCounterMode(display=False) as counter:
        reference = contest.official()
    floor = counter.get_total_flops() / multiply_rate(work.device, work.dtype)
    runs = {side: [timed(function, work.device) for _ in range(repeats)] for side, function in sides.items()}
    best = {side: min(seconds for seconds, _ in each) for side, each in runs.items()}
    for side, seconds in best.items():
        gap = (runs[side][0][1] - reference).norm(dim=-1).median()
        figures = f"{seconds:.3f} | {seconds / best['ours']:.2f} | {floor / seconds:.0%} | {gap:.1e}"
        print(f"| {name} | {side} | {figures} |", flush=True)


def add_work_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--frames", type=int, default=32)
    parser.add_argument("--size", type=int, nargs=2, default=(384, 512), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--points", type=int, default=384)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side; the fastest counts")


def chosen_work(options: argparse.Namespace) -> Work:
    device = choose_device(options.device)
    work = Work(
        options.frames, tuple(options.size), options.points, device, choose_dtype(options.precision, device)
    )
    rate = multiply_rate(device, work.dtype) / 1e9
    print(f"{work}, {torch.get_num_threads()} threads. Matrix products: {rate:.0f} GFLOP/s.\n")
    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for checkout in CHECKOUTS:
        parser.add_argument(f"--{checkout}", metavar="CHECKOUT")
    parser.add_argument("--only", nargs="+", metavar="TRACKER")
    parser.add_argument("--no-autocast", action="store_true", help="for a CPU that must emulate bfloat16")
    add_work_options(parser)
    options = parser.parse_args()
    paths = {checkout: path for checkout in CHECKOUTS if (path := getattr(options, checkout))}
    if not paths:
        parser.error("give at least one official checkout")
    sys.path += paths.values()
    work = chosen_work(options)
    print("| tracker | code | seconds | times ours | share | gap, px |\n|---|---|---|---|---|---|")
    for checkout in paths:
        for name, build in import_module(f"benchmarks.{checkout}_contests").CONTESTS.items():
            if name in (options.only or [name]):
                report(name, build(work), work, options.repeats, not options.no_autocast)


if __name__ == "__main__":
    main()
