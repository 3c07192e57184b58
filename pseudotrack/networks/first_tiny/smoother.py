"""Reconciling what each frame says about a track, by weighted least squares."""

import torch
from torch import Tensor

_PINNED = 1e6


def reconcile(xy: Tensor, anchor: Tensor, link: Tensor, weights: Tensor, elapsed: Tensor) -> Tensor:
    """The tracks (B, N, T, 2) that best meet three wishes in every frame, with weights (B, N, T, 3).

    To move from `xy` by `anchor`; to move by `link` more than the next frame towards the query does; and
    not to accelerate. `elapsed` (B, N, T) counts frames since the query, which stays where it is.
    """
    identity = torch.eye(xy.shape[2], dtype=torch.float64, device=xy.device)
    step, bend = identity.diff(dim=0), identity.diff(n=2, dim=0)
    anchor_weight, link_weight, bend_weight = weights.double().split(1, -1)
    own, after = (elapsed == 0)[..., None], (elapsed[..., 1:] > 0)[..., None]
    anchor_weight, bend_weight = anchor_weight.masked_fill(own, _PINNED), bend_weight[:, :, 1:-1]
    # The step between two frames is measured by the one further from the query.
    step_weight = torch.where(after, link_weight[:, :, 1:], link_weight[:, :, :-1])
    step_change = torch.where(after, link[:, :, 1:], -link[:, :, :-1])
    matrix = anchor_weight * identity + step.mT @ (step_weight * step) + bend.mT @ (bend_weight * bend)
    pull = (
        anchor_weight * anchor.masked_fill(own, 0)
        + step.mT @ (step_weight * step_change)
        - bend.mT @ (bend_weight * (bend @ xy.double()))
    )
    return xy + torch.linalg.solve_ex(matrix, pull).result.float()
