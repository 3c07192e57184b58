"""A user's network, written against the public names alone."""

import torch
import torch.nn.functional as F
from torch import nn

from pseudotrack import Prediction, StudentNetwork, StudentSpec


class Matcher(StudentNetwork):
    """Looks for each query's feature in every frame."""

    spec = StudentSpec(size_multiple=4, resolution=(64, 96), learning_rate=3e-3, licence="MIT")

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 32, 8, 4, 2), nn.ReLU(), nn.Conv2d(32, 32, 3, 1, 1))
        self.dropout = nn.Dropout(0.05)
        self.visibility_head = nn.Linear(1, 2)

    def forward(self, frames, queries, iterations):
        clips, length, height, width, _ = frames.shape
        maps = self.dropout(self.encoder(frames.flatten(0, 1).permute(0, 3, 1, 2) / 128 - 1))
        features = F.normalize(maps, dim=1).flatten(2).view(clips, length, 32, -1)
        # The centre of each cell, in pixels.
        y, x = (torch.arange(1.5, side, 4, device=frames.device) for side in (height, width))
        centres = torch.cartesian_prod(y, x).flip(-1)
        near = (-torch.cdist(queries[..., 1:], centres[None]).square() / 8).softmax(-1)
        own_frames = features[torch.arange(clips)[:, None], queries[..., 0].long()]
        templates = torch.einsum("bncp,bnp->bnc", own_frames, near)
        scores = torch.einsum("bnc,btcp->btnp", templates, features)
        xy = (30 * scores).softmax(-1) @ centres
        return Prediction.of(xy, *self.visibility_head(scores.amax(-1, keepdim=True)).unbind(-1))


class WithoutDropout(Matcher):
    """Its steps are the same however they are spread over workers."""

    def __init__(self):
        super().__init__()
        self.dropout = nn.Identity()
