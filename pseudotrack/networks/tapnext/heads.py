"""From TAPNext's point tokens to positions. Each axis is a choice among the working frame's 256 pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.layers import StaysFloat32

BINS = 256
_HIDDEN = 256
_PEAK_RADIUS, _PEAK_SHARPNESS = 20, 0.5
_CERTAINTY_RADIUS = 8


class Heads(StaysFloat32):
    """They are a small share of the work, and rounded logits would move the positions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.position = _head(width, 2 * BINS)
        self.visibility = _head(width, 1)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """(..., C) -> the bins' logits (..., 2, 256) for x and y, and the visibility logit (...)."""
        with torch.autocast(tokens.device.type, enabled=False):
            normed = self.norm(tokens.float())
            return self.position(normed).unflatten(-1, (2, BINS)).flip(-2), self.visibility(normed)[..., 0]


def peak(logits: Tensor) -> Tensor:
    """(..., 2, 256) -> (..., 2): the mean of the bins near the best one. Bin centres are whole numbers."""
    bins = torch.arange(BINS, device=logits.device)
    far = (bins - logits.argmax(-1, keepdim=True)).abs() > _PEAK_RADIUS
    return ((_PEAK_SHARPNESS * logits).masked_fill(far, -torch.inf).softmax(-1) * bins).sum(-1)


def certainty(logits: Tensor, position: Tensor) -> Tensor:
    """The probability (...) that the point is within 8 bins of `position` (..., 2)."""
    bins = position.long()[..., None] + torch.arange(
        -_CERTAINTY_RADIUS, _CERTAINTY_RADIUS + 1, device=logits.device
    )
    padded = F.pad(logits.softmax(-1), (_CERTAINTY_RADIUS, _CERTAINTY_RADIUS))
    columns, rows = padded.gather(-1, bins + _CERTAINTY_RADIUS).unbind(-2)
    across, down = (bins - position[..., None]).square().unbind(-2)
    near = across[..., None, :] + down[..., None] <= _CERTAINTY_RADIUS**2
    return (columns[..., None, :] * rows[..., None] * near).sum((-2, -1)).clamp(max=1)


def _head(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Linear(width, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.GELU()),
        *(nn.Linear(_HIDDEN, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.GELU()),
        nn.Linear(_HIDDEN, outputs),
    )
