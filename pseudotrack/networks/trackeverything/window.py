"""What one window found, for every token of the scene and every live query."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pseudotrack.networks.trackeverything.tokens import Ownership
from pseudotrack.networks.trackeverything.views import Views

_CERTAIN = 10.0  # the logit that the depth test gives
_NEAREST = 0.001
_HIDING = 0.85  # a surface hides a token if it lies at less than this share of the token's depth


class TokenCounts(NamedTuple):
    memory: int  # carried in, after their merge
    total: int  # with those born in the window
    merged: int  # after the static ones have merged
    dynamic: int


class Motion(NamedTuple):
    """Of M tokens, those of the scene and then the queries. Only the F followed ones have a path."""

    position: Tensor  # (M, 3)
    followed: Tensor  # (F,) long
    paths: Tensor  # (F, L, 3)
    visibility: Tensor  # (M, L) logits
    dynamic: Tensor  # (M,) logits

    def paths_of(self, tokens: Tensor) -> Tensor:
        """(n,) -> (n, L, 3). A token that is not followed stays where it is."""
        path_of = torch.full_like(self.dynamic, -1, dtype=torch.long)
        path_of[self.followed] = torch.arange(len(self.followed), device=tokens.device)
        moving = path_of[tokens] >= 0
        xyz = self.position[tokens, None].repeat(1, self.paths.shape[1], 1)
        xyz[moving] = self.paths[path_of[tokens[moving]]]
        return xyz


@dataclass(frozen=True)
class Window:
    frames: slice
    motion: Motion
    queries: Tensor  # which of the clip's queries the last tokens are
    cells: Ownership  # of this window's cells, by frame, row and column
    earlier: Ownership  # of the previous window's scene tokens
    counts: TokenCounts

    def on_cpu(self) -> "Window":
        cells, earlier = (Ownership(of.owner.cpu(), of.offset.cpu()) for of in (self.cells, self.earlier))
        motion = Motion(*(values.cpu() for values in self.motion))
        return replace(self, motion=motion, queries=self.queries.cpu(), cells=cells, earlier=earlier)


def with_depth_test(motion: Motion, cell_owners: Tensor, views: Views) -> Motion:
    """Static tokens know only their last frame's visibility. In the others, the cloud may hide them."""
    x, y, depth = views.project(
        motion.paths_of(torch.arange(len(motion.position), device=cell_owners.device))
    )
    buffer = depth.T.gather(1, cell_owners.view(len(views), -1)).flatten()
    _, rows, columns, _ = views.point_maps.shape
    in_view = (depth > _NEAREST) & (x >= 0) & (x <= columns - 1) & (y >= 0) & (y <= rows - 1)
    surface = buffer[views.corners(x.clamp(0, columns), y.clamp(0, rows))].amax(-1)
    hidden = (surface > _NEAREST) & (surface < _HIDING * depth)
    visibility = torch.where(in_view & ~hidden, _CERTAIN, -_CERTAIN)
    visibility[:, -1] = motion.visibility[:, -1]
    visibility[motion.followed] = motion.visibility[motion.followed]
    return motion._replace(visibility=visibility)
