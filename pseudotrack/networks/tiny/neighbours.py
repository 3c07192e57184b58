"""Attention between tracks: where a point is, if it has moved as its neighbours have.

One head looks at the step since the last frame. The other looks at all the motion since the query, among the
points that were queried in the same frame, so that a point that has strayed still has a place among them.
"""

import torch
from torch import Tensor, nn

from pseudotrack.networks.initial import head

HEADS = 2
_KEY = 16
# Where each head's weights on the features of a pair start.
_PAIR_WEIGHTS = ((1, 0, 0.5, 0.5, 2), (0, 1.5, 0.2, 0.2, 1))
_RIDGES = (150, 25)  # square pixels: neighbours closer together than this say little about rotation and zoom
_GATES = (0.5, 0.9)


class Neighbours(nn.Module):
    def __init__(self, width: int, message: int) -> None:
        super().__init__()
        self.sizes = [_KEY, _KEY, len(_PAIR_WEIGHTS[0]), 1, 1, 1, message // HEADS]
        self.project = head(width, HEADS * sum(self.sizes))
        nn.init.xavier_uniform_(self.project.weight, 0.5)

    def forward(
        self,
        tokens: Tensor,
        before: Tensor,
        now: Tensor,
        velocity: Tensor,
        drift: Tensor,
        look: Tensor,
        heard: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Each head's guess at the positions (B, N, HEADS, 2), and what was heard (B, N, message + 2 HEADS).

        Points that were at `before` (B, HEADS, N, 2) think that they are at `now`. They had a `velocity` and,
        over many frames, a `drift`: all (B, N, 2). `look` (B, N, C) is their appearance. Point i listens to j
        where `heard` (B, HEADS, N, N) is true.
        """
        parts = self.project(tokens).view(*tokens.shape[:2], HEADS, -1).transpose(1, 2).split(self.sizes, -1)
        query, key, pair_weights, authority, alone, gate, message = parts
        last, origin = before.unbind(1)
        apart = _squared_distances(
            torch.stack([last / 8, origin / 8, velocity / 2, drift], 2),
            torch.stack([last / 8, origin / 8, (now - last) / 2, drift], 2),
        )
        pairs = torch.cat([-apart.log1p(), (look @ look.mT)[:, :, None]], 2)
        pair_weights = pair_weights + tokens.new_tensor(_PAIR_WEIGHTS)[:, None]
        logits = (
            (pair_weights.transpose(1, 2) @ pairs).transpose(1, 2) + query @ key.mT / _KEY + 2 * authority.mT
        )
        # The last column is the point itself, going on as before.
        weights = torch.cat([logits.masked_fill(~heard, -1e4), 2 * alone - 7], -1).softmax(-1)
        others, own = weights[..., :-1], weights[..., -1:]
        moments = others @ _moments(before, now[:, None] - before)
        moments = moments + own * _moments(before, (last + velocity)[:, None] - before)
        centre, mean, square, turned, energy = moments.split([2, 2, 1, 2, 1], -1)
        # The best rotation and zoom about the neighbours' centre, as a complex factor less one.
        variance = (square - centre.square().sum(-1, keepdim=True)).clamp(min=0)
        ridge, usual_gate = (tokens.new_tensor(each)[:, None, None] for each in (_RIDGES, _GATES))
        factor = (turned - _conjugate_product(centre, mean)) / (variance + ridge)
        turning = _conjugate_product(factor * factor.new_tensor([1, -1]), before - centre)
        guess = before + mean + (usual_gate + gate / 4) * turning
        misfit = (
            energy - mean.square().sum(-1, keepdim=True) - factor.square().sum(-1, keepdim=True) * variance
        )
        report = torch.cat([others @ message, own, misfit.detach().clamp(min=0).log1p() / 2], -1)
        return guess.transpose(1, 2), report.transpose(1, 2).flatten(2)


def _moments(xy: Tensor, step: Tensor) -> Tensor:
    square, energy = (part.square().sum(-1, keepdim=True) for part in (xy, step))
    return torch.cat([xy, step, square, _conjugate_product(xy, step), energy], -1)


def _conjugate_product(first: Tensor, second: Tensor) -> Tensor:
    """conj(first) * second, with x, y as complex numbers."""
    (a, b), (c, d) = first.unbind(-1), second.unbind(-1)
    return torch.stack([a * c + b * d, a * d - b * c], -1)


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, K, 2) twice -> (B, N, K, N)."""
    others = second.permute(0, 3, 2, 1).contiguous()
    across, down = (first[..., axis, None] - others[:, None, axis] for axis in range(2))
    return across * across + down * down
