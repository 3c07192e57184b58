"""One teacher's work, done by both sides on the same weights and input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.work import Work, multiply_rate, timed
from pseudotrack.tracks import Tracks


@dataclass(frozen=True)
class Contest:
    """Both sides start from uint8 frames in the host's memory, and end there with tracks (T, N, 2)."""

    ours: Callable[[], Tracks]
    official: Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Outcome:
    ours: float  # seconds
    as_in_the_recipe: float  # the official code in float32
    at_its_best: float  # the same, or under autocast if that is faster
    share: float  # the official arithmetic over our time, as a share of a large matrix product's rate
    gap: float  # the median distance between the two sides' tracks


@torch.no_grad()
def hold(contest: Contest, work: Work) -> Outcome:
    with FlopCounterMode(display=False) as counter:
        plain, reference = timed(contest.official, work.device)
    if work.repeats > 1:  # on a GPU, counting takes longer than the work
        plain, _ = replace(work, repeats=work.repeats - 1).fastest(contest.official)
    best = plain
    if work.dtype != torch.float32:
        with torch.autocast(work.device.type, work.dtype):
            best = min(best, work.fastest(contest.official)[0])
    ours, tracks = work.fastest(contest.ours)
    share = counter.get_total_flops() / ours / multiply_rate(work.device, work.dtype)
    gap = np.median(np.linalg.norm(tracks.xy - reference.numpy(), axis=-1)[tracks.valid])
    return Outcome(ours, plain, best, share, float(gap))
