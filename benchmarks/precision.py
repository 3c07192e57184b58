"""How far a half format moves each network's tracks from float32, and what it costs `tiny` in accuracy.

    python -m benchmarks.precision --precision bfloat16 [--data 'DATA/davis_*']

Without --data, `tiny` is scored on generated scenes. A CPU takes a GPU's code paths and rounds as it does.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import torch

from benchmarks.work import Work, add_work_options, chosen_works, print_heading, print_row
from pseudotrack import load_tracker
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.tracks import Tracks
from tests.half import NativeHalf, gpu_branches

_SCENES = 12
_NETWORKS: dict[str, dict] = {
    "cotracker3_offline": {"resolution": "native"},
    "cotracker3_online": {"resolution": "native"},
    "cotracker2": {"resolution": "native"},
    "tapir": {},
    "bootstapir": {},
    "tapnext": {"tensors": "tapnext_reduced", "size": "reduced"},
    "alltracker": {"resolution": "native"},
    "cowtracker": {"tensors": "cowtracker_reduced", "size": "reduced", "resolution": (112, 224)},
}


@contextmanager
def as_on_a_gpu(work: Work) -> Iterator[None]:
    if work.device.type == "cpu" and work.dtype != torch.float32:
        with NativeHalf(), gpu_branches():
            yield
    else:
        yield


def report_deviation(name: str, work: Work) -> None:
    frames, queries = work.scene.frames, work.scene.queries
    if name in ("alltracker", "cowtracker"):  # each query frame would cost two runs
        queries = queries[queries[:, 0] == 0]

    def track(work: Work) -> Tracks:
        with as_on_a_gpu(work):
            return work.tracker(name, **_NETWORKS[name]).track(frames, queries)

    exact, half = track(replace(work, dtype=torch.float32)), track(work)
    free = np.arange(len(frames))[:, None] != queries[:, 0]
    moved = np.linalg.norm(half.xy - exact.xy, axis=-1)[free]
    quantiles = (f"{pixels:.2g} px" for pixels in np.quantile(moved, [0.5, 0.9]))
    print_row(f"`{name}`", *quantiles, f"{np.mean(moved > 1):.1%}")


def report_tiny(data: str | None, work: Work) -> None:
    scenes = (
        generate_scene(generator(0, "precision", n), work.frames, work.size, 64) for n in range(_SCENES)
    )
    videos = (AnnotatedVideo(str(n), each.frames, each.xy, each.visible) for n, each in enumerate(scenes))
    formats = ("float32", str(work.dtype).removeprefix("torch."))
    trackers = {name: load_tracker("tiny", device=work.device, precision=name) for name in formats}
    print_heading("`tiny` in", "delta_avg", "AJ", "OA")
    for name, scores in evaluate(trackers, data or videos)["trackers"].items():
        print_row(name, *(f"{scores[figure]:.2f}" for figure in ("delta_avg", "aj", "oa")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", help="annotated videos, as for `pseudotrack evaluate`")
    parser.add_argument("--only", nargs="+", choices=["tiny", *_NETWORKS], default=["tiny", *_NETWORKS])
    add_work_options(parser, frames=[16], points=64)
    options = parser.parse_args()
    for work in chosen_works(options):
        if "tiny" in options.only:
            with NativeHalf() if work.device.type == "cpu" else nullcontext():
                report_tiny(options.data, work)
            print()
        print_heading("network", "median", "90th percentile", "over 1 px")
        for name in (name for name in _NETWORKS if name in options.only):
            report_deviation(name, work)


if __name__ == "__main__":
    main()
