"""What a student network answers, and the labels that it learns from.

There are B clips of T frames with N points each. Positions are x, y in pixels of the frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    frames: Tensor  # (B, T, H, W, 3) uint8
    queries: Tensor  # (B, N, 3) as t, x, y
    xy: Tensor  # (B, T, N, 2); finite, but meaningless where the weight is 0
    visible: Tensor  # (B, T, N) bool
    weight: Tensor  # (B, T, N): how much each label counts; 0 where there is none
    located: Tensor  # (B, T, N) bool: the position can be trusted even if the point is hidden
    teaches_visibility: Tensor  # (B,) bool: the visibility and confidence losses apply

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, field.name).to(device, non_blocking=True) for field in fields(self)))

    def __len__(self) -> int:
        return len(self.frames)


class Estimate(NamedTuple):
    """The state that an iteration refines. Always float32: bfloat16 cannot tell pixel 300 from 301."""

    xy: Tensor  # (B, N, T, 2) in pixels
    logits: Tensor  # (B, N, T, 2): visibility, confidence


@dataclass
class Window:
    """The estimates after each of I iterations, for the S frames from `start` on."""

    start: int
    xy: Tensor  # (I, B, S, N, 2) in pixels
    visibility_logit: Tensor  # (I, B, S, N)
    confidence_logit: Tensor  # (I, B, S, N)

    @classmethod
    def of(cls, estimates: Sequence[Estimate], start: int = 0, frames: int | None = None) -> "Window":
        xy, logits = (
            torch.stack(part).transpose(2, 3)[:, :, :frames] for part in zip(*estimates, strict=True)
        )
        return cls(start, xy, *logits.unbind(-1))


@dataclass
class Prediction:
    windows: list[Window]
    extras: Any = None  # whatever else the network's own `loss` needs

    @classmethod
    def of(
        cls, xy: Tensor, visibility_logit: Tensor, confidence_logit: Tensor, extras: Any = None
    ) -> "Prediction":
        """From positions (B, T, N, 2) and logits (B, T, N), or from those of I iterations, (I, B, ...)."""
        parts = (part.float() for part in (xy, visibility_logit, confidence_logit))
        return cls([Window(0, *(part if xy.ndim == 5 else part[None] for part in parts))], extras)

    def final(self) -> tuple[Tensor, Tensor, Tensor]:
        """Positions (B, T, N, 2) and both logits (B, T, N), each frame from the last window that has it."""
        kept = [later.start - each.start for each, later in zip(self.windows, self.windows[1:], strict=False)]
        parts = [
            (
                window.xy[-1, :, :end],
                window.visibility_logit[-1, :, :end],
                window.confidence_logit[-1, :, :end],
            )
            for window, end in zip(self.windows, [*kept, None], strict=True)
        ]
        xy, visibility, confidence = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        return xy, visibility, confidence


def at_queries(queries: Tensor, frames: int) -> Estimate:
    """Every frame at the query's position, with nothing known about visibility."""
    xy = queries[:, :, None, 1:].expand(-1, -1, frames, -1)
    return Estimate(xy, torch.zeros_like(xy))
