import torch
import torch.nn.functional as F

from pseudotrack.networks.first_tiny.first_pass import first_pass
from pseudotrack.networks.first_tiny.smoother import reconcile

FRAMES = 9
ELAPSED = (torch.arange(FRAMES) - 3)[None, None]
TRUTH = torch.arange(FRAMES)[:, None] * torch.tensor([2.0, -1.0])


def reconciled(error, anchor, link, weights):
    parts = (TRUTH + error, anchor, link, weights.expand(FRAMES, 3))
    return reconcile(*(part[None, None] for part in parts), ELAPSED)[0, 0]


def errors():
    torch.manual_seed(0)
    return torch.randn(FRAMES, 2) * (ELAPSED[0].T != 0)


def test_links_alone_carry_the_query_both_ways():
    error = errors()
    link = error[torch.arange(FRAMES) - ELAPSED[0, 0].sign()] - error
    result = reconciled(error, torch.ones(FRAMES, 2), link, torch.tensor([0.0, 1, 0]))
    torch.testing.assert_close(result, TRUTH, atol=1e-4, rtol=0)


def test_frames_without_evidence_are_interpolated():
    error, weights = errors(), torch.tensor([1.0, 0, 1]).repeat(FRAMES, 1)
    anchor = -error
    anchor[5:7], weights[5:7, 0] = 50, 0
    torch.testing.assert_close(reconciled(error, anchor, errors(), weights), TRUTH, atol=1e-4, rtol=0)


def test_the_first_pass_follows_both_ways_and_finds_a_point_again_far_away():
    torch.manual_seed(0)
    maps, look = F.normalize(torch.randn(1, 6, 20, 30, 64), dim=-1), F.normalize(torch.randn(64), dim=0)
    cells = {0: (3, 2), 1: (4, 4), 2: (6, 5), 5: (27, 17)}  # hidden in frames 3 and 4
    for frame, (x, y) in cells.items():
        maps[0, frame, y, x] = look
    tracks = first_pass(maps, look[None, None], torch.tensor([[[1.0, 16, 16]]]))[0, 0]
    torch.testing.assert_close(
        tracks[list(cells)], 4.0 * torch.tensor(list(cells.values())), atol=0.05, rtol=0
    )
