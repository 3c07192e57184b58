"""The networks of facebookresearch/co-tracker, run bare as its recipe runs them."""

import torch

from benchmarks.official.contest import Contest
from benchmarks.training_step import STUDENT, Student
from benchmarks.work import BARE, ITERATIONS, Work
from pseudotrack.networks.registry import named_architecture
from tests.seeded import seeded_tensors


def contest(name: str, work: Work) -> Contest:
    tracker, network, scene = work.tracker(name, **BARE), _network(name, work).eval(), work.scene

    def official() -> torch.Tensor:
        frames, queries = (
            torch.from_numpy(part)[None].to(work.device) for part in (scene.frames, scene.queries)
        )
        return network(_video(frames), queries, iters=ITERATIONS)[0][0].cpu()

    return Contest(lambda: tracker.track(scene.frames, scene.queries), official)


def official_student(work: Work) -> Student:
    network = _network(STUDENT, work)
    return lambda frames, queries: torch.stack(
        network(_video(frames), queries, iters=ITERATIONS, is_train=True)[3][0][0]
    )


def _network(name: str, work: Work) -> torch.nn.Module:
    from cotracker.models.build_cotracker import build_cotracker

    network = build_cotracker(
        None, name.endswith("offline"), named_architecture(name).named_size().window, name == "cotracker2"
    )
    network.load_state_dict(dict(network.named_buffers()) | seeded_tensors(name))
    return network.to(work.device)


def _video(frames: torch.Tensor) -> torch.Tensor:
    return frames.permute(0, 1, 4, 2, 3).contiguous().float()
