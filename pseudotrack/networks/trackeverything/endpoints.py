"""The endpoint step: where every token of the cloud is in the window's last frame."""

import torch
from torch import Tensor, nn

from pseudotrack.networks.trackeverything.parts import Estimate, MotionHead, PlaceCode, TimeCode, silu_mlp
from pseudotrack.networks.trackeverything.tokens import EARLIER, Tokens
from pseudotrack.networks.trackeverything.views import Views
from pseudotrack.networks.vit import Block

_HEAD_WIDTH = 256


class EndpointStep(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.fuse = nn.Linear(3 * width, width)
        self.position_code, self.source_code, self.seen_code = (PlaceCode(width) for _ in range(3))
        self.birth_code, self.target_code = TimeCode(width), TimeCode(width)
        self.blocks = nn.Sequential(*(Block(width, 1e-6, layer_scale=True) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, 1e-6)
        self.head = MotionHead(width, _HEAD_WIDTH)
        self.dynamic_hidden = silu_mlp(width, _HEAD_WIDTH)
        self.dynamic_logit = nn.Linear(_HEAD_WIDTH, 1)

    def forward(self, tokens: Tokens, views: Views) -> tuple[Tensor, Estimate, Tensor]:
        """New features (M, width), endpoints, and the logits (M,) of moving. All tokens attend to all."""
        seen_feature, seen_point = (seen[:, 0] for seen in views.last().look_up(tokens.position[:, None]))
        codes = self.position_code(tokens.position)
        codes += self.source_code(tokens.source)
        codes += self.seen_code(seen_point)
        codes += self.birth_code.of_frames(EARLIER, len(views))[tokens.birth - EARLIER]
        codes += self.target_code.of_frames(len(views) - 1, len(views))
        codes += self.fuse(torch.cat([seen_feature, tokens.appearance, tokens.feature], -1))
        feature = self.norm(self.blocks(codes[None])[0])
        dynamic = self.dynamic_logit(self.dynamic_hidden(feature))[:, 0].float()
        return feature, self.head(feature, tokens.position), dynamic
