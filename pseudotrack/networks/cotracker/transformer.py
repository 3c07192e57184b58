"""The update transformer: attention along each track, and between tracks through a few virtual ones."""

from collections.abc import Callable
from operator import call

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.cotracker.config import CoTrackerConfig
from pseudotrack.networks.initial import normal, xavier
from pseudotrack.networks.layers import Compilable, Mlp, attend, blockwise, split_heads


class Block(nn.Module):
    """Attention and an MLP, each added to the tokens. `crossing` blocks attend to other tokens."""

    def __init__(self, width: int, heads: int, hidden: int, crossing: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.context_norm = nn.LayerNorm(width) if crossing else None
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)
        self.mlp = Mlp(width, hidden, gelu="tanh")
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                xavier(layer)

    def forward(
        self,
        tokens: Tensor,
        context: Tensor | None = None,
        mask: Tensor | None = None,
        blind: Tensor | None = None,
    ) -> Tensor:
        """Tokens (G, L, D) attend within each of G groups, to one another or to context (G, M, D).

        `blind` (G, L, 1) marks tokens that weigh all they attend to alike.
        """
        tokens = tokens.contiguous()
        normed = _normalise(tokens)
        queries = self.query(normed) if blind is None else self.query(normed).masked_fill(blind, 0)
        attended = normed if context is None else _normalise(context, self.context_norm)
        keys, values = split_heads(self.key_value(attended), 2 * self.heads).chunk(2, 1)
        tokens = tokens + self.output(attend(split_heads(queries, self.heads), keys, values, mask))
        return tokens + self.mlp(_normalise(tokens))


class Layer(Compilable):
    def __init__(self, config: CoTrackerConfig) -> None:
        super().__init__()
        size = config.width, config.heads, 4 * config.width
        self.along_time = Block(*size)
        self.gather = Block(*size, crossing=True)
        self.mix = Block(*size)
        self.scatter = Block(*size, crossing=True)

    def forward(self, tracks: Tensor, virtual: Tensor, waiting: Tensor | None) -> tuple[Tensor, Tensor]:
        """Real (B, N, T, D) and virtual (B, V, T, D) tracks. The virtual ignore points `waiting` (B, N)."""
        batch, _, frames, _ = tracks.shape
        tracks, virtual = (
            self._along_time(part).expand(batch, -1, frames, -1).transpose(1, 2).flatten(0, 1)
            for part in (tracks, virtual)
        )
        masks = [] if waiting is None else [waiting.repeat_interleave(frames, 0)[..., None]]
        joined = blockwise(self._across_space, tracks, virtual, *masks, item_size=4 * tracks[0].numel())
        real, virtual = joined.unflatten(0, (batch, -1)).transpose(1, 2).tensor_split([tracks.shape[1]], 1)
        return real, virtual

    def _along_time(self, tracks: Tensor) -> Tensor:
        updated = blockwise(self.along_time, tracks.flatten(0, 1), item_size=4 * tracks[0, 0].numel())
        return updated.view(tracks.shape)

    def _across_space(self, tracks: Tensor, virtual: Tensor, waiting: Tensor | None = None) -> Tensor:
        """The tokens of some frames, (F, N, D) and (F, V, D) -> (F, N + V, D)."""
        mask = everyone = None
        if waiting is not None:
            everyone = waiting.all(1, keepdim=True)
            mask = (~waiting | everyone).mT[:, None]
        tracks = tracks.contiguous()
        virtual = self.mix(self.gather(virtual, tracks, mask, blind=everyone))
        return torch.cat([self.scatter(tracks, virtual, blind=waiting), virtual], 1)


class UpdateTransformer(nn.Module):
    def __init__(self, config: CoTrackerConfig) -> None:
        super().__init__()
        self.virtual_tracks = nn.Parameter(normal(torch.empty(1, config.virtual_tracks, 1, config.width), 1))
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def forward(self, tracks: Tensor, waiting: Tensor | None = None, run: Callable = call) -> Tensor:
        """Tokens (B, N, T, D) -> the same. `run` calls each layer, and may checkpoint it."""
        # They start alike in every frame, so the first attention along time needs to see only one.
        virtual = self.virtual_tracks.to(tracks.dtype)
        for layer in self.layers:
            tracks, virtual = run(layer, tracks, virtual, waiting)
        return tracks.contiguous()


def _normalise(tokens: Tensor, learnt: nn.LayerNorm | None = None) -> Tensor:
    """Autocast would copy the tokens to float32 and back. The kernel computes in float32 without that."""
    weight, bias = (learnt.weight.to(tokens.dtype), learnt.bias.to(tokens.dtype)) if learnt else (None, None)
    with torch.autocast(tokens.device.type, enabled=False):
        return F.layer_norm(tokens, tokens.shape[-1:], weight, bias, learnt.eps if learnt else 1e-6)
