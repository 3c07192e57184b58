"""A window's frames as seen from a point in space."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Views:
    features: Tensor  # (L, h, w, C)
    point_maps: Tensor  # (L, h, w, 3)
    cameras: Tensor  # (L, 3, 4): from the normalised frame to cells times depth

    def __len__(self) -> int:
        return len(self.cameras)

    def last(self) -> "Views":
        return Views(self.features[-1:], self.point_maps[-1:], self.cameras[-1:])

    def project(self, paths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Column, row and depth, each (N, L), of paths (N, L, 3)."""
        # Not a matrix product, which mixed precision would round.
        x, y, depth = ((self.cameras[..., :3] * paths[..., None, :]).sum(-1) + self.cameras[..., 3]).unbind(
            -1
        )
        return x / depth.clamp(min=1e-6), y / depth.clamp(min=1e-6), depth

    def look_up(self, paths: Tensor) -> tuple[Tensor, Tensor]:
        """The features (N, L, C) and the points (N, L, 3) that the frames show where paths (N, L, 3) land."""
        x, y, _ = self.project(paths)
        x, y = x.clamp(0, self.features.shape[2] - 1), y.clamp(0, self.features.shape[1] - 1)
        across, down = x.frac(), y.frac()
        weights = torch.stack([a * b for a in (1 - down, down) for b in (1 - across, across)], -1)
        features = F.embedding_bag(
            self.corners(x, y).flatten(0, 1),
            self.features.flatten(0, 2),
            per_sample_weights=weights.flatten(0, 1).to(self.features.dtype),
            mode="sum",
        )
        return features.unflatten(0, x.shape), self.point_maps.flatten(0, 2)[
            self._cells(x.round(), y.round())
        ]

    def corners(self, x: Tensor, y: Tensor) -> Tensor:
        """(N, L, 4): the cells around positions (N, L), numbered through the whole window."""
        left, top = x.floor(), y.floor()
        return torch.stack([self._cells(left + j, top + i) for i in (0, 1) for j in (0, 1)], -1)

    def _cells(self, x: Tensor, y: Tensor) -> Tensor:
        count, rows, columns, _ = self.point_maps.shape
        frames = torch.arange(count, device=x.device)
        return (frames * rows + y.long().clamp(0, rows - 1)) * columns + x.long().clamp(0, columns - 1)
