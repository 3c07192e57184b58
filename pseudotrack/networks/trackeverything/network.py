"""The window loop: carry a cloud of tokens through a clip, and merge those that coincide."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from pseudotrack.networks.precision import autocast
from pseudotrack.networks.trackeverything.clip import CELL, Clip
from pseudotrack.networks.trackeverything.encoder import Encoder
from pseudotrack.networks.trackeverything.endpoints import EndpointStep
from pseudotrack.networks.trackeverything.tokens import (
    EARLIER,
    Ownership,
    Tokens,
    first_members,
    merge_births,
    merge_memory,
    merge_static,
)
from pseudotrack.networks.trackeverything.trajectories import (
    Paths,
    TrajectoryStep,
    anchored_paths,
    straight_paths,
)
from pseudotrack.networks.trackeverything.views import Views
from pseudotrack.networks.trackeverything.window import Motion, TokenCounts, Window, with_depth_test

_NOWHERE = -10.0  # every coordinate of a cell without usable depth


@dataclass(frozen=True)
class Settings:
    """What a checkpoint says of how it was trained."""

    resolution: tuple[int, int] = (384, 512)
    window: int = 16
    centre_colours: bool = False
    merge_by_source: bool = True
    cell_offsets: bool = True
    keeps_memory: bool = True


@dataclass(frozen=True)
class _Carried:
    scene: Tokens
    queries: Tokens
    query_numbers: Tensor  # which of the clip's queries these are


class TrackEverythingNetwork(nn.Module):
    def __init__(
        self, settings: Settings | None = None, width: int = 384, backbone_layers: int = 12, layers: int = 6
    ) -> None:
        super().__init__()
        self.settings = settings or Settings()
        self.encoder = Encoder(width, backbone_layers, self.settings.centre_colours)
        self.endpoints = EndpointStep(width, layers)
        self.trajectories = TrajectoryStep(width, layers)

    def forward(self, clip: Clip, iterations: int = 3, dense: bool = True) -> Iterator[Window]:
        """Each window's result in turn. Only the cloud is kept from one to the next.

        Queries always get whole paths. Dynamic scene tokens get them only if `dense`.
        """
        carried = None
        for start in range(0, len(clip.frames), self.settings.window):
            frames = slice(start, min(start + self.settings.window, len(clip.frames)))
            window, carried = self._advance(clip, frames, carried, iterations, dense)
            yield window

    @torch.inference_mode()
    def _advance(
        self, clip: Clip, frames: slice, carried: _Carried | None, iterations: int, dense: bool
    ) -> tuple[Window, _Carried]:
        views, cells = self._observe(clip, frames)
        carried = carried or _Carried(cells[:0], cells[:0], cells.birth[:0])
        earlier = carried.scene if self.settings.keeps_memory else cells[:0]
        memory, of_memory = merge_memory(earlier, self.settings.merge_by_source)
        born, of_cells = merge_births(cells)
        of_cells = replace(of_cells, owner=of_cells.owner + len(memory))
        queries, numbers = _new_queries(clip, frames, views)
        numbers = torch.cat([carried.query_numbers, numbers])

        tokens = memory.carried_over() + born + carried.queries.carried_over() + queries
        with autocast(views.features.device, views.features.dtype), _few_kernels(views.features.dtype):
            tokens, motion, merge, moving = self._refine(tokens, len(numbers), views, iterations, dense)
        size = len(tokens) - len(numbers)
        counts = TokenCounts(len(memory), len(memory) + len(born), size, moving)
        if merge:
            of_cells, of_memory = of_cells.then(merge), of_memory.then(merge)
        motion = with_depth_test(motion, of_cells.owner, views)
        window = Window(frames, motion, numbers, of_cells, of_memory, counts)
        return window.on_cpu(), _Carried(tokens[:size], tokens[size:], numbers)

    def _observe(self, clip: Clip, frames: slice) -> tuple[Views, Tokens]:
        """The window's frames, and a token for each of their cells."""
        device = self.encoder.level_codes.device
        features = self.encoder(torch.from_numpy(clip.frames[frames].copy()).to(device)).contiguous()
        points, valid = (torch.as_tensor(array, device=device) for array in clip.point_maps(frames))
        to_cells = np.diag([1 / CELL, 1 / CELL, 1]) @ clip.geometry.intrinsics[frames]
        cameras = points.new_tensor(to_cells @ clip.geometry.extrinsics[frames, :3])
        position = torch.where(valid[..., None], points, _NOWHERE).flatten(0, 2)
        birth = torch.arange(len(points), device=device).repeat_interleave(valid[0].numel())
        return Views(features, points, cameras), Tokens.born(position, birth, features.flatten(0, 2))

    def _refine(
        self, tokens: Tokens, queries: int, views: Views, iterations: int, dense: bool
    ) -> tuple[Tokens, Motion, Ownership | None, int]:
        """Run the iterations on the scene's tokens and, after them, the queries.

        Also gives the merge of the static tokens, if there was one, and how many scene tokens are dynamic.
        """
        paths: Paths | None = None
        merge = None
        # Queries, and from the first iteration on the dynamic tokens too, are kept apart from merges.
        is_query = apart = torch.arange(len(tokens), device=tokens.birth.device) >= len(tokens) - queries
        for iteration in range(iterations):
            if iteration == 1:
                tokens, merge = merge_static(tokens, apart)
                first = first_members(merge.owner, len(tokens))
                is_query, apart = is_query[first], apart[first]
            feature, endpoints, dynamic_logits = self.endpoints(tokens, views)
            tokens = replace(tokens, position=endpoints.xyz, feature=feature)
            if iteration == 0:
                apart = (dynamic_logits > 0) | is_query
            followed = (apart if dense else is_query).nonzero()[:, 0]
            paths = self._follow(tokens[followed], paths, feature, views)
            tokens = _written_back(tokens, followed, paths, queries)
        assert paths is not None
        visibility = endpoints.visibility[:, None].repeat(1, len(views))
        visibility[followed] = paths.estimate.visibility
        motion = Motion(tokens.position, followed, paths.estimate.xyz, visibility, dynamic_logits)
        return tokens, motion, merge, int(apart.sum()) - queries

    def _follow(self, tokens: Tokens, last: Paths | None, cloud: Tensor, views: Views) -> Paths:
        if last is None:
            xyz = straight_paths(tokens, len(views))
            features = tokens.feature[:, None].expand(-1, len(views), -1)
        else:
            xyz, features = anchored_paths(tokens, last.estimate.xyz), last.features
        return self.trajectories(tokens, xyz, features, cloud, views)


def _few_kernels(dtype: torch.dtype) -> AbstractContextManager:
    """oneDNN keeps a kernel for each shape. The cloud's size never repeats, so these would fragment memory.

    Only half precision needs it for speed.
    """
    enabled = torch.backends.mkldnn.enabled and dtype != torch.float32
    return torch.backends.mkldnn.flags(enabled, None, None, None)


def _new_queries(clip: Clip, frames: slice, views: Views) -> tuple[Tokens, Tensor]:
    """Tokens for the queries of these frames, and their numbers."""
    device = views.cameras.device
    numbers = np.flatnonzero((clip.query_frames >= frames.start) & (clip.query_frames < frames.stop))
    position = torch.as_tensor(clip.query_xyz[numbers], device=device)
    birth = torch.as_tensor(clip.query_frames[numbers] - frames.start, device=device)
    features, _ = views.look_up(position[:, None].expand(-1, len(views), -1))
    feature = features[torch.arange(len(birth), device=device), birth].float()
    return Tokens.born(position, birth, feature), torch.as_tensor(numbers, device=device)


def _written_back(tokens: Tokens, followed: Tensor, paths: Paths, queries: int) -> Tokens:
    """Followed tokens take both ends from their paths. Only the queries take their summaries as features."""
    xyz, birth = paths.estimate.xyz, tokens.birth[followed]
    at_birth = xyz[torch.arange(len(xyz), device=xyz.device), birth]
    source = torch.where(birth[:, None] == EARLIER, tokens.source[followed], at_birth)
    return replace(
        tokens,
        position=tokens.position.index_copy(0, followed, xyz[:, -1]),
        source=tokens.source.index_copy(0, followed, source),
        feature=torch.cat([tokens.feature[: len(tokens) - queries], paths.summary[len(xyz) - queries :]]),
    )
