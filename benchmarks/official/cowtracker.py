"""The released CoWTracker against its official code (with timm 1.0.25), from one query frame.

The size moves to the nearest multiples of 112, so 384 x 512 becomes 336 x 560. On a CPU, give a small
input such as `--frames 4 --size 112 224`. It takes 9 GB of memory.
"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
import torch

from benchmarks.official.contest import Contest
from benchmarks.work import Work
from pseudotrack.networks.cowtracker.sizes import SIDE_MULTIPLE
from pseudotrack.teachers.base import working_size
from tests.seeded import seeded_tensors


def contest(name: str, work: Work) -> Contest:
    with redirect_stdout(sys.stderr):
        from cowtracker import CoWTracker

        network = CoWTracker().eval()
    network.load_state_dict(seeded_tensors(name), assign=True)
    network.to(work.device)
    size = working_size("native", work.scene.frames, SIDE_MULTIPLE, SIDE_MULTIPLE)
    tracker, scene = work.tracker(name, resolution=size), replace(work, size=size).scene
    x, y = scene.queries[:, 1:].astype(int).T
    queries = np.column_stack([np.zeros_like(x), x, y])

    def official() -> torch.Tensor:
        video = torch.from_numpy(scene.frames).to(work.device).permute(0, 3, 1, 2).float()
        return network(video)["track"][0, :, y, x].cpu()

    return Contest(lambda: tracker.track(scene.frames, queries), official)
