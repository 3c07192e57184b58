"""TAPIR's first estimate: each point is looked for over the whole of each frame."""

import torch
from torch import Tensor, nn

from pseudotrack.networks.layers import Compilable, StaysFloat32, blockwise

_HIDDEN = 16
_PEAK_RADIUS = 5  # cells


class Matcher(Compilable, StaysFloat32):
    """It is a small share of the work, and rounding makes its arg-max jump across the frame."""

    def __init__(self, softmax_factor: float) -> None:
        super().__init__()
        self.softmax_factor = softmax_factor
        self.embed = nn.Conv2d(1, _HIDDEN, 3, padding=1)
        self.heat = nn.Conv2d(_HIDDEN, 1, 3, padding=1)
        self.summarise = nn.Conv2d(_HIDDEN, 32, 3, stride=2, padding=2)
        self.judge = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 2))

    def forward(self, maps: Tensor, templates: Tensor) -> Tensor:
        """Find templates (N, C) in maps (T, h, w, C).

        Returns (N, T, 4): x and y as shares of the width and height, then TAPIR's two logits.
        """
        count, height, width, _ = maps.shape
        costs = (templates @ maps.flatten(0, 2).T).view(-1, height, width, 1)
        matches = blockwise(self._match, costs.permute(0, 3, 1, 2), item_size=4 * _HIDDEN * height * width)
        return matches.view(-1, count, 4)

    @torch.no_grad()
    def start_from_costs(self) -> None:
        """Make the heat map the cost map itself, so that a network from scratch need not discover that."""
        assert self.embed.bias is not None
        self.heat.weight.mul_(0.01)
        for layer in (self.embed, self.heat):
            layer.weight[0, 0] = 0
            layer.weight[0, 0, 1, 1] = 1
        self.embed.bias[0] = 1  # costs are at least -1, so the ReLU passes them all

    def _match(self, costs: Tensor) -> Tensor:
        hidden = self.embed(costs).relu_()
        # These are the outputs that padding only the far sides would give, without a copy of the hidden maps.
        summary = self.summarise(hidden).relu_()[
            ..., 1 : 1 + costs.shape[2] // 2, 1 : 1 + costs.shape[3] // 2
        ]
        logits = self.judge(summary.mean((2, 3)))
        return torch.cat([_peak(self.softmax_factor * self.heat(hidden)[:, 0]), logits], -1)


def _peak(heat: Tensor) -> Tensor:
    """(B, h, w) -> (B, 2): the soft arg-max over the cells near the best one."""
    _, height, width = heat.shape
    columns, rows = (torch.arange(side, device=heat.device).float() for side in (width, height))
    best = heat.flatten(1).argmax(1, keepdim=True)
    distance = (rows - best // width).square()[:, :, None] + (columns - best % width).square()[:, None]
    shares = heat.masked_fill(distance >= _PEAK_RADIUS**2, -torch.inf).flatten(1).softmax(1).view_as(heat)
    # Sums, not matrix products, which a GPU may round to TF32.
    x, y = (shares.sum(1) * columns).sum(1), (shares.sum(2) * rows).sum(1)
    return torch.stack([(x + 0.5) / width, (y + 0.5) / height], -1)
