"""TAPIR and BootsTAPIR against the PyTorch port in google-deepmind/tapnet, in one pass at 256 x 256."""

import torch
import torch.nn.functional as F

from benchmarks.official.contest import Contest
from benchmarks.work import Work
from tests.seeded import seeded_tensors

SIDE = 256


def contest(name: str, work: Work) -> Contest:
    from tapnet.torch.tapir_model import TAPIR

    boots = name == "bootstapir"
    network = TAPIR(pyramid_level=int(boots), extra_convs=boots).eval()
    network.load_state_dict(seeded_tensors(name))
    network.to(work.device)
    tracker, scene = work.tracker(name), work.scene
    scale = SIDE / torch.tensor(work.size[::-1])

    def official() -> torch.Tensor:
        images = torch.from_numpy(scene.frames).to(work.device).permute(0, 3, 1, 2).float()
        video = F.interpolate(images, (SIDE, SIDE), mode="bilinear").permute(0, 2, 3, 1) / 127.5 - 1
        frame, xy = torch.from_numpy(scene.queries).split([1, 2], -1)
        queries = torch.cat([frame, ((xy + 0.5) * scale).flip(-1)], -1).to(work.device)
        return network(video[None], queries[None])["tracks"][0].transpose(0, 1).cpu() / scale - 0.5

    return Contest(lambda: tracker.track(scene.frames, scene.queries), official)
