"""The student interface: all that training and tracking need to know of a network."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import load_strictly
from pseudotrack.networks.layers import concatenated
from pseudotrack.networks.losses import LossSettings, tracking_losses
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.prediction import Batch, Prediction
from pseudotrack.tracks import Size, VisibilityRule

Result = TypeVar("Result")

DEFINED: dict[str, type["StudentNetwork"]] = {}  # the subclasses that this process has imported

_CPU_PIXELS, _GPU_PIXELS = 1 << 18, 1 << 22  # encoded at a time


@dataclass(frozen=True)
class StudentSpec:
    # What it takes.
    size_multiple: int = 1  # of a frame's height and width
    min_side: int = 32
    resize: Literal["antialias", "bilinear", "align_corners"] = "antialias"  # how frames reach its resolution
    whole_frames: bool = False  # it learns positions in the frame, so it trains only at its own resolution
    max_frames: int | None = None  # longer clips are tracked in overlapping windows
    max_points: int = 2048  # more are tracked in groups

    # What it answers.
    causal: bool = False  # it has no answer before a query's frame
    streams: bool = False  # it has `stream`
    rule: VisibilityRule = VisibilityRule()
    trusts_occluded: bool = False  # its positions of hidden points are worth learning from
    inherits_doubt: bool = True  # beyond `max_frames`, a window is no surer of a point than the one before

    # How it tracks, unless the caller says otherwise.
    iterations: int = 4
    reversed_pass: bool | None = None  # frames before a query are tracked backwards; by default if `causal`
    support_points: bool = False  # extra queries tell it how the rest of the scene moves
    support_grid: int = 0  # their number along each side of a grid on the first frame
    random_support: int = 0  # if not 0, so many points anywhere in the clip take the grid's place
    half_weights: bool = False  # it casts its inputs to its weights' format, and needs no autocast to track

    # How it trains, unless the recipe says otherwise.
    trainable: bool = True
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = 5e-5
    pretraining_rate: float = 5e-4
    training_iterations: int = 4
    track_weight: float = 1.0
    adam_parameters: tuple[str, ...] = ("head",)  # Muon leaves parameters with these in their names to Adam
    frozen_parts: tuple[str, ...] = ()  # submodules that fine-tuning leaves as they are

    # Of weights that come as a plain state dictionary. A student's file states its own.
    resolution: Size = (384, 512)
    licence: str = "unspecified"
    commercial_use: bool = True


class StudentNetwork(nn.Module):
    """A point tracker that can be trained. A subclass needs `forward` and a way to freeze its visibility.

    Parameters that the constructor leaves without `requires_grad` are never trained.
    """

    spec: ClassVar[StudentSpec] = StudentSpec()
    protocols: ClassVar[Mapping[str, StudentSpec]] = {}  # other ways to run it, by name
    # Frozen dataclasses for the constructor, the default first. With none, it is called without arguments.
    sizes: ClassVar[Mapping[str, Any]] = {}
    architecture: ClassVar[str]  # its name in a student's file; by default module:Class
    earlier_architectures: ClassVar[tuple[str, ...]] = ()  # it replaced these, whose files still load for it
    checkpointing = False  # `checkpointed` recomputes activations in the backward pass, to save memory
    stream_block = 8  # frames that `stream` is given at a time

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.architecture = vars(cls).get("architecture", f"{cls.__module__}:{cls.__qualname__}")
        DEFINED[cls.architecture] = cls

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config = config

    def forward(self, frames: Tensor, queries: Tensor, iterations: int) -> Prediction:
        """Track queries (B, N, 3) as t, x, y through frames (B, T, H, W, 3), uint8 or float, 0 to 255."""
        raise NotImplementedError

    def loss(self, prediction: Prediction, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
        """Named terms, each a mean over the clips, whose sum is minimised. By default CoTracker3's four."""
        return tracking_losses(prediction.windows, batch, settings, self.spec.causal)

    def freeze_visibility(self) -> None:
        """Stop training the parameters that serve only visibility and confidence."""
        if "visibility_head" not in dict(self.named_children()):
            raise UsageError(
                f"{self.architecture} has no `visibility_head` to freeze. Give it a `freeze_visibility` "
                "method, or set student.freeze_visibility=false."
            )
        self.get_submodule("visibility_head").requires_grad_(False)

    @property
    def only_matches(self) -> bool:
        """Whether all that it now learns is to find a point again in another frame, in any order."""
        return False

    def stream(self, blocks: Iterator[Tensor], queries: Tensor, iterations: int) -> Iterator[Prediction]:
        """Track forwards in constant memory, through blocks of `stream_block` frames (the last may be short).

        The predictions cover every frame once, in order, in pieces of any length.
        """
        raise NotImplementedError

    def encode(self, frames: Tensor) -> list[Tensor]:
        """The part of `forward` that takes each frame by itself: tensors (B, T, ...) for `follow`."""
        return [frames]

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        """The rest of `forward`. Groups of points, and both directions, share one encoding."""
        return self(levels[0], queries, iterations)

    def initialise(self, fetch: Callable[[str], Path]) -> None:
        """Called only for training from scratch, to load a pretrained part. `fetch` downloads a URL."""

    def frozen(self, device: torch.device, dtype: torch.dtype, compile: bool) -> Self:
        """Ready this copy for tracking alone."""
        if self.spec.half_weights:
            return freeze(self, device, dtype, compile)
        return self.requires_grad_(False).eval().to(device)

    def checkpointed(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)

    @classmethod
    def named_size(cls, size: str | None = None) -> Any:
        if size not in (None, *cls.sizes):
            raise UsageError(f"size must be one of {', '.join(cls.sizes) or 'null'}, not {size!r}.")
        return cls.sizes[size] if size else next(iter(cls.sizes.values()), None)

    @classmethod
    def build(cls, config: Any) -> Self:
        network = cls() if config is None else cls(config)
        network.config = config
        return network

    @classmethod
    def from_official(cls, tensors: Mapping[str, Tensor], size: str | None = None) -> Self:
        """From a state dictionary that pseudotrack did not write."""
        network = cls.build(cls.named_size(size))
        load_strictly(network, tensors)
        return network

    def to_official(self) -> dict[str, Tensor]:
        """The state dictionary that the network's original code loads."""
        raise UsageError(
            f"No official code has a network like this {self.architecture} student, "
            "so it cannot be exported. Use it through pseudotrack.load_tracker."
        )


class EncoderNetwork(StudentNetwork):
    """A network that puts each frame through `encoder`. A subclass writes `follow`."""

    encoder: nn.Module  # channels-last images (F, 3, H, W) from -1 to 1 -> a list of maps (F, ...)

    def forward(self, frames: Tensor, queries: Tensor, iterations: int) -> Prediction:
        return self.follow(self.encode(frames), queries, iterations)

    def encode(self, frames: Tensor) -> list[Tensor]:
        images = frames.flatten(0, 1)
        count = max(1, (_CPU_PIXELS if frames.is_cpu else _GPU_PIXELS) // images[0, ..., 0].numel())
        blocks = (self.checkpointed(self.encode_frames, some) for some in images.split(count))
        return [level.unflatten(0, frames.shape[:2]) for level in concatenated(blocks, len(images))]

    def follow(self, levels: list[Tensor], queries: Tensor, iterations: int) -> Prediction:
        raise NotImplementedError

    def encode_frames(self, frames: Tensor) -> list[Tensor]:
        return self.encoder((frames.float() * (2 / 255) - 1).to(compute_dtype(self)).permute(0, 3, 1, 2))


def compute_dtype(module: nn.Module) -> torch.dtype:
    """The format in which the module's matrix products come out."""
    weight = next(module.parameters())
    mixed = torch.is_autocast_enabled(weight.device.type)
    return torch.get_autocast_dtype(weight.device.type) if mixed else weight.dtype
