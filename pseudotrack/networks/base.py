"""What the networks of this family take and give.

Inside them, tensors are point-major, (B, N, T, ...), so that a track's frames lie together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pseudotrack.networks.layers import concatenated

Result = TypeVar("Result")

_CPU_PIXELS, _GPU_PIXELS = 1 << 18, 1 << 22  # encoded at a time


class Targets(NamedTuple):
    xy: Tensor  # (B, T, N, 2) in pixels; ignored where the weight is 0
    weight: Tensor  # (B, T, N): 1 where the point is known to be visible there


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
    auxiliary_loss: Tensor | float = 0.0  # the network's own training loss, if it has one and got targets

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


class TrackingNetwork(nn.Module):
    """`network(frames (B, T, H, W, 3) uint8, queries (B, N, 3), iterations, targets=None) -> Prediction`.

    H and W are multiples of 4 and at least 32.
    """

    architecture: str
    config: Any  # a frozen dataclass of sizes, from which the network can be built again
    encoder: nn.Module  # channels-last images (F, 3, H, W) from -1 to 1 -> a list of maps (F, ...)
    visibility_head: nn.Module
    causal = False  # it has no answer before a query's frame
    trainable = True
    checkpointing = False  # recompute activations in the backward pass, to save memory

    def forward(
        self, frames: Tensor, queries: Tensor, iterations: int, targets: Targets | None = None
    ) -> Prediction:
        return self.follow(self.encode(frames), queries, iterations, targets)

    def encode(self, frames: Tensor) -> list[Tensor]:
        """(B, T, H, W, 3) from 0 to 255 -> the encoder's levels, each (B, T, ...)."""
        images = frames.flatten(0, 1)
        count = max(1, (_CPU_PIXELS if frames.is_cpu else _GPU_PIXELS) // images[0, ..., 0].numel())
        blocks = (self.checkpointed(self._encode_some, some) for some in images.split(count))
        return [level.unflatten(0, frames.shape[:2]) for level in concatenated(blocks, len(images))]

    def follow(
        self, levels: list[Tensor], queries: Tensor, iterations: int, targets: Targets | None = None
    ) -> Prediction:
        """Track through encoded frames, which any number of calls may share."""
        raise NotImplementedError

    def _encode_some(self, frames: Tensor) -> list[Tensor]:
        return self.encoder((frames.float() * (2 / 255) - 1).to(compute_dtype(self)).permute(0, 3, 1, 2))

    def checkpointed(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)


def at_queries(queries: Tensor, frames: int) -> Estimate:
    """Every frame at the query's position, with nothing known about visibility."""
    xy = queries[:, :, None, 1:].expand(-1, -1, frames, -1)
    return Estimate(xy, torch.zeros_like(xy))


def compute_dtype(module: nn.Module) -> torch.dtype:
    """The format in which the module's matrix products come out."""
    weight = next(module.parameters())
    mixed = torch.is_autocast_enabled(weight.device.type)
    return torch.get_autocast_dtype(weight.device.type) if mixed else weight.dtype
