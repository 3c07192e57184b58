"""`tiny` and `small` as students. `small` is `tiny` that also looks through a frozen, pretrained ResNet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor

from pseudotrack.networks.base import EncoderNetwork, StudentSpec, compute_dtype
from pseudotrack.networks.checkpoints import read_tensors
from pseudotrack.networks.losses import LossSettings
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.prediction import Batch, Prediction, Window, at_queries
from pseudotrack.networks.tiny import resnet
from pseudotrack.networks.tiny.encoder import STRIDES, Encoder
from pseudotrack.networks.tiny.losses import choice_loss, closeness_loss, matching_loss
from pseudotrack.networks.tiny.matching import Level
from pseudotrack.networks.tiny.step import State, Step, Trace
from pseudotrack.tracks import VisibilityRule

TINY_WEIGHTS, SMALL_WEIGHTS = (Path(__file__).with_name(f"{name}.safetensors") for name in ("tiny", "small"))
_HIDDEN_WEIGHT = 0.25  # of a hidden point's position, against 1 for a visible one's


@dataclass(frozen=True)
class Config:
    widths: tuple[int, int, int, int] = (16, 48, 64, 96)
    channels: tuple[int, int, int] = (16, 48, 48)
    width: int = 128
    backbone: int = 0  # the width of the ResNet's first stage, if there is one


_DEBUG = Config((8, 8, 8, 8), (8, 8, 8), 16)


class TinyNetwork(EncoderNetwork):
    architecture = "recurrent_tiny"
    earlier_architectures: ClassVar[tuple[str, ...]] = ("tiny",)
    spec = StudentSpec(
        size_multiple=4,
        max_points=512,
        causal=True,
        streams=True,
        rule=VisibilityRule(0.2, times_confidence=True),
        iterations=2,
        half_weights=True,
        optimiser="muon",
        learning_rate=2e-3,
        pretraining_rate=4e-3,
        training_iterations=2,
        track_weight=0.05,
        # Pseudo-labels are a pixel or so off, which would blunt the finest features and the refinement.
        frozen_parts=("step", "encoder.to_half", "encoder.outputs.0"),
        licence="Apache-2.0",
    )
    sizes = {"full": Config(), "debug": _DEBUG}
    stream_block = 1

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.widths, config.channels)
        self.backbone = resnet.ResNet(config.backbone) if config.backbone else None
        self.strides = STRIDES + (resnet.STRIDES if self.backbone else ())
        self.step = Step(config.channels + (self.backbone.channels if self.backbone else ()), config.width)

    @property
    def visibility_head(self) -> torch.nn.Module:
        return torch.nn.ModuleList([self.step.judgement, self.step.visibility_head])

    @property
    def only_matches(self) -> bool:
        return _learns(self.encoder) and not _learns(self.step)

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        if self.training and self.only_matches:
            return Prediction([Window.of([at_queries(queries, levels[0].shape[1])])], (levels, None))
        # The step judges the features, but does not shape them: that is the matching loss's job.
        frames = zip(*(maps.detach().unbind(1) for maps in levels), strict=True)
        xy, logits, *traces = zip(*self._steps(frames, queries, iterations), strict=True)
        trace = Trace(*(torch.stack(part, 1) for part in traces)) if self.training else None
        visibility, confidence = torch.stack(logits, 1).unbind(-1)
        positions = trace.refined[..., -1, :] if trace else torch.stack(xy, 1)  # only these have gradients
        return Prediction.of(positions, visibility, confidence, extras=(levels, trace))

    def stream(self, blocks: Iterator[Tensor], queries: Tensor, iterations: int) -> Iterator[Prediction]:
        frames = (self.encode_frames(block[:, 0]) for block in blocks)
        for xy, logits, *_ in self._steps(frames, queries, iterations):
            yield Prediction.of(xy[:, None], *logits[:, None].unbind(-1))

    def advance(
        self, maps: list[Tensor], state: State, xy: Tensor, starting: Tensor, iterations: int
    ) -> tuple[State, Tensor, Trace]:
        """One frame, from its encoding. Points that are `starting` (B, N, 1) begin at `xy` (B, N, 2)."""
        number = torch.arange(xy.shape[1], device=xy.device)
        related = number[:, None] != number
        if self.training:  # in groups of 1, 2, 4 and so on, to learn to do with few neighbours or none
            group = (number + 1).log2().floor()
            related &= group[:, None] == group
        levels = [Level(*each) for each in zip(maps, self.strides, strict=True)]
        with torch.autocast(xy.device.type, enabled=False):
            return self.step(levels, state, xy, starting, related, iterations)

    def loss(self, prediction: Prediction, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
        (levels, trace), terms, own = prediction.extras, {}, []
        with torch.autocast(batch.xy.device.type, enabled=False):
            if _learns(self.encoder):
                flat = [
                    Level(maps.flatten(0, 1), stride) for maps, stride in zip(levels, STRIDES, strict=False)
                ]
                own.append(matching_loss(flat, batch.xy, batch.weight * batch.visible))
            if trace:
                time = torch.arange(batch.xy.shape[1], device=batch.xy.device)[:, None]
                batch = replace(batch, weight=batch.weight * (time > batch.queries[:, None, :, 0]))
                terms = super().loss(prediction, batch, settings)
                weight = batch.weight * torch.where(batch.visible, 1, _HIDDEN_WEIGHT * batch.located)
                own += [choice_loss(trace, batch.xy, weight), closeness_loss(trace.refined, batch.xy, weight)]
        return terms | {"auxiliary": settings.auxiliary_weight * torch.stack(own).sum()}

    def freeze_visibility(self) -> None:
        self.visibility_head.requires_grad_(False)

    def frozen(self, device: torch.device, dtype: torch.dtype, compile: bool) -> Self:
        """The step stays in float32: it handles positions, and is a small part of the work."""
        for part in filter(None, (self.encoder, self.backbone)):
            freeze(part, device, dtype, compile)
        return self.requires_grad_(False).eval().to(device)

    def encode_frames(self, frames: Tensor) -> list[Tensor]:
        images = (frames.float() * (2 / 255) - 1).to(compute_dtype(self)).permute(0, 3, 1, 2)
        if not self.backbone or (self.training and self.only_matches):
            return self.encoder(images)
        return self.encoder(images) + self.backbone(images)

    def _steps(self, frames: Iterator, queries: Tensor, iterations: int) -> Iterator[tuple[Tensor, ...]]:
        """For each encoded frame: positions, logits, and in training the parts of the trace."""
        query_frame, xy = queries[..., :1], queries[..., 1:]
        state, earliest = self.step.blank(xy), query_frame[..., 0].amin(0).cpu()
        for time, maps in enumerate(frames):
            starting, begun = query_frame == time, (earliest <= time).nonzero()[:, 0].to(xy.device)
            if self.training or len(begun) == len(earliest):
                state, logits, trace = self.advance(maps, state, xy, starting, iterations)
                yield state.xy, logits, *(trace if self.training else ())
                continue
            # Nobody hears the points that are still waiting, so they need not be worked on.
            logits = torch.zeros_like(xy)
            if len(begun):
                before = State(*(part[:, begun] for part in state))
                after, logits[:, begun], _ = self.advance(
                    maps, before, xy[:, begun], starting[:, begun], iterations
                )
                state = State(*(old.index_copy(1, begun, new) for old, new in zip(state, after, strict=True)))
            yield state.xy, logits


class SmallNetwork(TinyNetwork):
    architecture = "small"
    earlier_architectures = ()
    sizes = {"full": Config(backbone=64), "debug": replace(_DEBUG, backbone=4)}

    def initialise(self, fetch: Callable[[str], Path]) -> None:
        """At full size it starts as `tiny` with a backbone that it does not heed yet."""
        if self.backbone and self.config == self.named_size():
            self.backbone.load_pretrained(read_tensors(fetch(resnet.URL)))
            for layer in self.step.candidate_evidence:
                torch.nn.init.zeros_(layer.get_parameter("weight"))
            self.load_state_dict(read_tensors(TINY_WEIGHTS), strict=False)


def _learns(part: torch.nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in part.parameters())
