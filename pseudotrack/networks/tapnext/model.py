"""The whole of TAPNext. It is causal, and any division of a video into pieces gives the same tracks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.base import StudentNetwork, StudentSpec, compute_dtype
from pseudotrack.networks.checkpoints import load_strictly, official_name
from pseudotrack.networks.initial import normal
from pseudotrack.networks.losses import LossSettings, distance_huber, from_query_on, mean_per_clip
from pseudotrack.networks.prediction import Batch, Prediction
from pseudotrack.networks.tapnext import initial
from pseudotrack.networks.tapnext.blocks import Block, Memory
from pseudotrack.networks.tapnext.checkpoint import NAMES, POSITION_TABLE, read_jax
from pseudotrack.networks.tapnext.heads import BINS, Heads, certainty, peak
from pseudotrack.networks.vit import to_maps, to_tokens

PATCH = 8
_GRID = (32, 32)  # of the learnt position embedding
_MAX_JAX_FRAMES = 150
_HUBER_WEIGHT, _OCCLUDED_WEIGHT = 0.1, 0.2
_CPU_NUMBERS, _GPU_NUMBERS = 1 << 20, 1 << 26  # in the tokens of the frames that go through together


@dataclass(frozen=True)
class TapNextConfig:
    width: int = 768
    heads: int = 12
    blocks: int = 12
    max_frames: int | None = None  # beyond which these weights, or those they came from, lose their points


@dataclass
class Stream:
    """A video under way. Its size does not grow."""

    query_frames: Tensor  # (B, N)
    query_tokens: Tensor  # (B, N, C)
    patch_codes: Tensor  # (1, patches, C)
    memories: list[Memory]
    frames_seen: int = 0


class TapNextNetwork(StudentNetwork):
    """It has no iterations. All points see one another, even before their query frames.

    A prediction's confidence is the certainty, which has no gradient. Its `extras` are the bins' logits,
    (B, T, N, 2, 256) for x and y.
    """

    architecture = "tapnext"
    sizes: ClassVar = {
        "full": TapNextConfig(),
        "reduced": TapNextConfig(64, 4, 3),
        "debug": TapNextConfig(16, 2, 1),
    }
    spec = StudentSpec(
        size_multiple=PATCH,
        min_side=2 * PATCH,
        resize="bilinear",
        causal=True,
        streams=True,
        trusts_occluded=True,
        half_weights=True,
        whole_frames=True,
        learning_rate=2e-5,
        adam_parameters=(
            "visibility",
            "position.6",
            "_query",
            "codes",
            "taps",
            "bias",
            "input_gate",
            "decay_gate",
        ),
        resolution=(256, 256),
        licence="Apache-2.0",
    )

    def __init__(self, config: TapNextConfig) -> None:
        super().__init__(config)
        if config.max_frames:  # the older checkpoints never learnt hidden positions either
            self.spec = replace(self.spec, max_frames=config.max_frames, trusts_occluded=False)  # type: ignore[misc]
        width = config.width
        self.patch_embedding = nn.Conv2d(3, width, PATCH, PATCH)
        self.patch_codes = nn.Parameter(normal(torch.empty(1, _GRID[0] * _GRID[1], width), 0.02))
        self.before_query = nn.Parameter(normal(torch.empty(1, 1, width), 0.02))
        self.at_query = nn.Parameter(normal(torch.empty(1, 1, 1, width), 0.02))
        self.after_query = nn.Parameter(normal(torch.empty(1, 1, 1, width), 0.02))
        self.blocks = nn.ModuleList(Block(width, config.heads) for _ in range(config.blocks))
        self.heads = Heads(width)

    def forward(self, frames: Tensor, queries: Tensor, iterations: int = 1) -> Prediction:
        return self.advance(self.start(queries, frames.shape[2:4]), frames)

    def stream(self, blocks: Iterator[Tensor], queries: Tensor, iterations: int) -> Iterator[Prediction]:
        stream = None
        for frames in blocks:
            stream = stream or self.start(queries, frames.shape[2:4])
            yield self.advance(stream, frames)

    def loss(self, prediction: Prediction, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
        """On the final output, from each query on. Hidden positions count a fifth, as in TAPNext++."""
        xy, visibility_logit, _ = prediction.final()
        found, wanted = (to_bins(each, batch.frames.shape[2:4]) for each in (xy, batch.xy))
        judged = from_query_on(batch)
        located = judged * torch.where(batch.visible, 1, _OCCLUDED_WEIGHT * batch.located)
        right_bins = wanted.round().clamp(0, BINS - 1).long()
        costs = {
            "position": _HUBER_WEIGHT * distance_huber(found - wanted.clamp(-0.5, BINS - 1.5), 1),
            "bins": F.cross_entropy(prediction.extras.movedim(-1, 1), right_bins, reduction="none").sum(-1),
        }
        terms = {name: settings.track_weight * mean_per_clip(cost, located) for name, cost in costs.items()}
        cost = F.binary_cross_entropy_with_logits(visibility_logit, batch.visible.float(), reduction="none")
        terms["visibility"] = mean_per_clip(cost, judged) * batch.teaches_visibility
        return {name: term.mean() for name, term in terms.items()}

    def freeze_visibility(self) -> None:
        self.heads.visibility.requires_grad_(False)

    @torch.no_grad()
    def initialise(self, fetch: Callable[[str], Path]) -> None:
        """Each patch starts with the code of a query at its centre, so that points can find their patches."""
        width = self.config.width
        channels = initial.Channels(_frequencies(width).repeat(4))
        rows, columns = ((torch.arange(side) + 0.5) * BINS / side - 0.5 for side in _GRID)
        codes = position_code(torch.cartesian_prod(rows, columns).flip(-1), width)
        self.patch_codes.copy_(codes * channels.place)
        self.at_query.sub_(codes.mean(0) * channels.constant)
        initial.start_embedding(self.patch_embedding, channels)
        for block in self.blocks:
            initial.start_block(block, channels, block is self.blocks[0])  # type: ignore[arg-type]
        initial.start_bins(self.heads.position[-1])  # type: ignore[arg-type]

    def start(self, queries: Tensor, size: tuple[int, ...]) -> Stream:
        codes = position_code(to_bins(queries[..., 1:], size), self.config.width)
        patch_codes: Tensor = self.patch_codes
        if (grid := (size[0] // PATCH, size[1] // PATCH)) != _GRID:
            resized = F.interpolate(to_maps(patch_codes.float(), _GRID), grid, mode="bicubic")
            patch_codes = to_tokens(resized).to(patch_codes.dtype)
        return Stream(queries[..., 0], (self.at_query[0] + codes).to(patch_codes.dtype), patch_codes, [])

    def advance(self, stream: Stream, frames: Tensor) -> Prediction:
        """Track through the next frames of a stream, which is updated."""
        numbers = len(frames) * stream.patch_codes.numel() + stream.query_tokens.numel()
        count = max(1, (_CPU_NUMBERS if frames.is_cpu else _GPU_NUMBERS) // numbers)
        pieces = [self.heads(self._point_tokens(stream, piece)) for piece in frames.split(count, 1)]
        bin_logits, visibility_logit = (torch.cat(parts, 1) for parts in zip(*pieces, strict=True))
        bins = peak(bin_logits)
        sure = certainty(bin_logits.detach(), bins.detach()).logit(1e-6)
        return Prediction.of(_to_pixels(bins, frames.shape[2:4]), visibility_logit, sure, bin_logits)

    @classmethod
    def from_official(cls, tensors: Mapping[str, Tensor], size: str | None = None) -> Self:
        with torch.device("meta"):
            network = cls(cls.named_size(size))
        plain = {name.removeprefix("tapnext."): tensor for name, tensor in tensors.items()}
        load_strictly(network, plain, NAMES, [POSITION_TABLE])
        return network

    @classmethod
    def from_jax(cls, path: Path, size: str | None = None) -> Self:
        with torch.device("meta"):
            network = cls(replace(cls.named_size(size), max_frames=_MAX_JAX_FRAMES))
        names = [official_name(name, NAMES) for name in network.state_dict()]
        load_strictly(network, read_jax(path, names), NAMES)
        return network

    def to_official(self) -> dict[str, Tensor]:
        bins = torch.arange(float(BINS))
        table = position_code(torch.cartesian_prod(bins, bins).flip(-1), self.config.width)
        tensors = {official_name(name, NAMES): tensor for name, tensor in self.state_dict().items()}
        return tensors | {POSITION_TABLE: table[None]}

    def _point_tokens(self, stream: Stream, frames: Tensor) -> Tensor:
        """(B, T, N, C), after the last block."""
        numbers = torch.arange(stream.frames_seen, stream.frames_seen + frames.shape[1], device=frames.device)
        tokens, is_first = self._embed(stream, frames, numbers), numbers == 0
        stream.frames_seen += frames.shape[1]
        stream.memories = stream.memories or [Memory.empty(tokens, compute_dtype(self))] * len(self.blocks)
        for index, block in enumerate(self.blocks):
            # After the last block nothing reads the patches.
            kept = stream.query_frames.shape[1] if block is self.blocks[-1] else tokens.shape[2]
            tokens, stream.memories[index] = self.checkpointed(
                block, tokens, stream.memories[index], is_first, kept
            )
        return tokens

    def _embed(self, stream: Stream, frames: Tensor, numbers: Tensor) -> Tensor:
        images = (frames.flatten(0, 1).float() / 127.5 - 1).to(compute_dtype(self)).permute(0, 3, 1, 2)
        patches = to_tokens(self.patch_embedding(images)) + stream.patch_codes
        since_query = (numbers[:, None] - stream.query_frames[:, None])[..., None]
        others = torch.where(since_query < 0, self.before_query, self.after_query)
        points = torch.where(since_query == 0, stream.query_tokens[:, None], others)
        return torch.cat([patches.unflatten(0, frames.shape[:2]), points], 2)


def to_bins(xy: Tensor, size: tuple[int, ...]) -> Tensor:
    """Pixels (..., 2) of frames of `size` -> pixels of the working frame, which is always 256 x 256."""
    x, y = (xy + 0.5).unbind(-1)
    return torch.stack([x * (BINS / size[1]), y * (BINS / size[0])], -1) - 0.5


def _to_pixels(bins: Tensor, size: tuple[int, ...]) -> Tensor:
    x, y = (bins + 0.5).unbind(-1)
    return torch.stack([x * (size[1] / BINS), y * (size[0] / BINS)], -1) - 0.5


def position_code(bins: Tensor, width: int) -> Tensor:
    """(..., 2) -> (..., width): sines and cosines of x, then of y, interpolated between whole bins."""
    angles = torch.arange(BINS + 1, device=bins.device)[:, None] * _frequencies(width, bins.device)
    table, bins = torch.cat([angles.sin(), angles.cos()], -1).float(), bins.clamp(0, BINS - 1)
    return torch.lerp(table[bins.long()], table[bins.long() + 1], bins.frac()[..., None]).flatten(-2)


def _frequencies(width: int, device: torch.device | None = None) -> Tensor:
    return 10_000 ** -torch.linspace(0, 1, width // 4, dtype=torch.float64, device=device)
