"""The CoTracker networks against facebookresearch/co-tracker, run bare as its recipe runs its teachers."""

from functools import partial

import torch

from benchmarks.contest import Contest, Work
from pseudotrack.networks.cotracker.official import from_official
from pseudotrack.networks.cotracker.sizes import named_size
from pseudotrack.networks.precision import freeze
from tests.seeded import seeded_tensors

ITERATIONS = 4


def official_network(name: str, device: torch.device) -> torch.nn.Module:
    from cotracker.models.build_cotracker import build_cotracker

    network = build_cotracker(None, name.endswith("offline"), named_size(name).window, name == "cotracker2")
    network.load_state_dict(dict(network.named_buffers()) | seeded_tensors(name))
    return network.to(device)


def inputs(work: Work) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Our frames, the same as the official code takes them, and the queries."""
    frames, queries = (
        torch.from_numpy(part)[None].to(work.device) for part in (work.scene.frames, work.scene.queries)
    )
    return frames, frames.permute(0, 1, 4, 2, 3).contiguous().float(), queries


def contest(name: str, work: Work) -> Contest:
    ours = freeze(from_official(name, seeded_tensors(name)), work.device, work.dtype)
    official = official_network(name, work.device).eval()
    frames, video, queries = inputs(work)
    return Contest(
        lambda: ours(frames, queries, ITERATIONS).final()[0][0],
        lambda: official(video, queries, iters=ITERATIONS)[0][0],
    )


CONTESTS = {
    name: partial(contest, name) for name in ("cotracker3_offline", "cotracker3_online", "cotracker2")
}
