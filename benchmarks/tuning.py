"""Whether batching clips and torch.compile pay for a teacher on this hardware.

python -m benchmarks.tuning
"""

import argparse
import time
from dataclasses import replace

import torch

from benchmarks.work import BARE, ITERATIONS, Work, add_work_options, chosen_works, print_heading, print_row

TEACHER = "cotracker3_offline"


@torch.no_grad()
def report(title: str, work: Work, clips: int) -> None:
    engine = work.tracker(TEACHER, **BARE).engine
    frames, queries = (
        torch.stack([torch.from_numpy(part)] * clips).to(work.device)
        for part in (work.scene.frames, work.scene.queries)
    )
    started = time.perf_counter()
    engine(frames, queries, ITERATIONS).final()[0].cpu()
    first = time.perf_counter() - started
    seconds, _ = work.fastest(lambda: engine(frames, queries, ITERATIONS))
    print_row(title, work.frames, f"{seconds / clips:.3g}", f"{first:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, nargs="+", default=[1, 2, 4])
    add_work_options(parser, frames=[32])
    options = parser.parse_args()
    works = chosen_works(options)
    print_heading(f"`{TEACHER}`", "frames", "seconds a clip", "first call, by the clock")
    for work in works:
        for clips in options.clips:
            report(f"{clips} at a time", work, clips)
        report("compiled", replace(work, compile=True), 1)


if __name__ == "__main__":
    main()
