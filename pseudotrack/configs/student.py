"""How a network is trained: fine-tuned on pseudo-labels (`student`), or from scratch (`pretrain`)."""

from dataclasses import dataclass
from typing import Any

from pseudotrack.configs.fields import setting

# These say how the work is spread and watched, so a run may be resumed with other values.
FREE_ON_RESUME = (
    "workers",
    "accumulation",
    "device",
    "activation_checkpointing",
    "compile",
    "loader_threads",
    "checkpoint_seconds",
)


@dataclass
class TrainingSettings:
    """What `student` and `pretrain` have in common."""

    steps: int = setting(3000, "Optimiser steps.", least=1)
    workers: int = setting(1, "Training processes. Several run as DDP under Ray Train.", least=1)
    batch_size: int = setting(1, "Clips in one forward pass of one worker.", least=1, most=4096)
    accumulation: int = setting(1, "Forward passes of each worker in one step.", least=1)
    frames: int = setting(12, "Frames that the network sees of a clip, at most.", least=2, most=1024)
    min_frames: int | None = setting(None, "If set, each length is drawn from this up to `frames`.", least=2)
    points: int = setting(112, "Points that the network sees of a clip, at most.", least=1, most=100_000)
    span: list[int] | None = setting(
        [8, 36], "Least and most frames of ordinary video that a generated scene covers.", least=2, most=1024
    )
    scenes: dict[str, Any] = setting({"speed": 1.5}, "Further arguments of `generate_scene`.")
    optimiser: str | None = setting(
        None,
        "The update rule. By default the network's own.",
        choices=("adamw", "muon"),
    )
    iterations: int | None = setting(
        None,
        "Refinement iterations, all supervised. By default the network's own.",
        least=1,
        most=64,
    )
    track_weight: float | None = setting(
        None,
        "Factor on the position losses. By default the network's own.",
        least=0,
        most=1e6,
    )
    learning_rate: float | None = setting(
        None, "Peak of the learning rate. By default, what suits the network and its start.", least=0, most=1
    )
    schedule: str = setting("linear", "Learning-rate schedule.", choices=("cosine", "linear"))
    warmup: float = setting(0.05, "Share of the steps over which the learning rate rises.", least=0, most=0.9)
    weight_decay: float = setting(1e-5, "Decoupled weight decay.", least=0, most=1)
    gradient_limit: float = setting(1.0, "Gradients are clipped to this norm.", least=1e-6)
    auxiliary_weight: float = setting(
        1.0, "Factor on a network's own loss, if it has one.", least=0, most=1e6
    )
    huber_delta: float = setting(
        6.0, "Pixels beyond which CoTracker3's track loss grows linearly.", least=1e-3
    )
    confidence_radius: float = setting(
        12.0, "Pixels within which CoTracker3's loss counts a position as right.", least=1e-3
    )
    compile: bool = setting(False, "Use `torch.compile`, which is meant for long runs on GPUs.")
    device: str = setting("auto", "Where to train.", choices=("auto", "cpu", "cuda"))
    precision: str = setting(
        "auto",
        "Format of mixed precision; `auto` is the fastest that the hardware has.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    activation_checkpointing: bool = setting(
        False, "Recompute activations from the start, and not only once memory runs out."
    )
    loader_threads: int = setting(2, "Threads that prepare each worker's batches.", least=1, most=256)
    checkpoint_seconds: float = setting(120.0, "Seconds between checkpoints.", least=0)
    validations: int | None = setting(
        None,
        "Times that the weights are kept and validated after the start. By default 4; fewer under 80 steps.",
        least=1,
    )
    validation_clips: int | None = setting(
        None, "Clips of each kind in a validation. By default one per 500 steps, from 1 to 32.", least=0
    )

    @property
    def clips_per_validation(self) -> int:
        return min(max(self.steps // 500, 1), 32) if self.validation_clips is None else self.validation_clips

    @property
    def validation_steps(self) -> set[int]:
        count = min(self.validations or min(max(self.steps // 20, 1), 4), self.steps)
        return {self.steps * number // count for number in range(count + 1)}


def _with_default(name: str, default: Any) -> Any:
    """A common setting, with its help and limits but another default."""
    return setting(default, **TrainingSettings.__dataclass_fields__[name].metadata)


@dataclass
class StudentSettings(TrainingSettings):
    init: str = setting("tiny", "The network to start from: a name, a student's file or module:Class.")
    weights: str | None = setting(None, "A file or URL to use in place of that tracker's official weights.")
    options: dict[str, Any] = setting({}, "Further arguments of `load_tracker` for it, such as `resolution`.")
    rescale: bool = setting(True, "Bring clips to the scale at which the student will see whole frames.")
    crop: list[int] | None = setting(
        [128, 128], "Height and width of the window that a step sees; null for all.", least=32, most=4096
    )
    max_frame_step: int = setting(2, "Maximum stride between the frames taken from a stored clip.", least=1)
    augment: bool = setting(True, "Zoom, drift, flip, reverse, recolour, blur and cover stored clips.")
    labels: str = setting(
        "fused",
        "On each visit: a `random` teacher of the clip, the same `filtered`, or all of them `fused`.",
        choices=("random", "filtered", "fused"),
    )
    min_confidence: float = setting(
        0.5, "Filtered and fused labels under this visibility x confidence are ignored.", least=0, most=1
    )
    keyframe_weight: float = setting(
        4.0, "How much more a track through `queries.keyframes` counts than any other.", least=0, most=1e6
    )
    freeze_visibility: bool = setting(
        True, "Freeze the visibility and confidence head. A free one learns the teachers' verdicts."
    )
    freeze: list[str] | None = setting(
        None,
        "Parts of the network that stay as they are, such as `step`. The default depends on the network.",
    )
    hold_visibility: float = setting(
        0.0, "Weight of a loss that holds visibility to the starting model's.", least=0, most=1e6
    )
    synthetic_share: float | None = setting(
        None,
        "Share of samples that are generated scenes. By default 0.3, or 0 if only matching is learnt.",
        least=0,
        most=1,
    )
    dataset_weights: list[float] | None = setting(
        None, "Each dataset's weight in the mix. By default, its number of clips.", least=1e-9, most=1e12
    )
    filter: str | None = setting(None, "Only clips whose index row passes, such as `motion > 2`.")
    held_out_share: float = setting(
        0.1,
        "Share of the videos kept for validation, or of the clips if there are few videos.",
        least=0,
        most=0.5,
    )
    annotations: str | None = setting(
        None, "Annotated videos to validate on, in any form that `evaluate` reads."
    )


@dataclass
class PretrainSettings(TrainingSettings):
    network: str = setting("tiny", "The architecture to train from scratch: a name or module:Class.")
    size: str | None = setting(None, "A named size of that architecture, such as `debug`.")
    init: str | None = setting(None, "A trained student's file to go on from, instead of from scratch.")
    freeze: list[str] = setting([], "Parts of the network that stay as they are, such as `encoder`.")
    height: int = setting(144, "Height of a training clip in pixels.", least=32, most=2160)
    width: int = setting(144, "Width of a training clip in pixels.", least=32, most=4096)
    resolution: list[int] = setting(
        [384, 512],
        "Height and width at which the result tracks. `tapnext` keeps its clips' size.",
        least=32,
        most=4096,
    )
    kubric: str | None = setting(
        None, "A folder of CoTracker3 Kubric sequences, in place of generated scenes."
    )
    scene_uses: int = setting(1, "Times that each scene is shown, mirrored in space and time.", least=1)
    steps: int = _with_default("steps", 7000)
    min_frames: int | None = _with_default("min_frames", 6)
    warmup: float = _with_default("warmup", 0.005)
    weight_decay: float = _with_default("weight_decay", 0.05)
