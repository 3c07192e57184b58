"""Which clips are cut from a video, and which points are asked about."""

from dataclasses import dataclass

from pseudotrack.configs.fields import setting


@dataclass
class ClipSettings:
    frames: int = setting(24, "Frames in a clip.", least=2, most=1024)
    min_frames: int = setting(
        8, "A video with no shot of `frames` frames gives shorter clips, down to this.", least=2, most=1024
    )
    random_length: bool = setting(False, "Draw each clip's length from `min_frames` to `frames`.")
    height: int = setting(384, "Height of a landscape clip in pixels.", least=32, most=2160)
    width: int = setting(512, "Width of a landscape clip in pixels.", least=32, most=4096)
    resize: bool = setting(True, "Resize to about the clip's size before cropping, or else only crop.")
    per_video: int = setting(6, "Clips cut from each video.", least=1, most=10_000)
    step: str = setting(
        "time",
        "How the frame step is drawn: to give `min_fps` to `max_fps`, or from 1 to 3 by the video's length.",
        choices=("time", "length"),
    )
    min_fps: float = setting(12.0, "Slowest frame rate to which footage is thinned.", least=0.001, most=1e6)
    max_fps: float = setting(
        30.0, "Footage faster than this is thinned, as far as `max_motion` allows.", least=0.001, most=1e6
    )
    max_motion: float | None = setting(
        8.0,
        "With `step: time`, thin less where things would move more pixels than this; null for no limit.",
        least=0.001,
    )
    image_fps: float = setting(25.0, "Frame rate of image folders and TIFF stacks.", least=0.001, most=1e6)
    channel: int = setting(0, "Which channel is read from TIFF files that have several.", least=0)
    curate: bool = setting(True, "Keep clips off cuts and fades, and drop frozen and black ones.")


@dataclass
class QuerySettings:
    count: int = setting(256, "Query points in a clip.", least=1, most=100_000)
    sampler: str = setting("sift", "What picks the points: `sift`, `uniform` or `moving`.")
    key_frames: int = setting(4, "Frames from which a clip's queries are drawn.", least=1, most=1024)
    key_span: float = setting(1.0, "Key frames come from this first share of the clip.", least=0, most=1)
    moving_share: float = setting(
        0.75, "Share of the queries kept for what moves in front of a fixed camera.", least=0, most=1
    )
    too_few: str = setting(
        "top_up",
        "When the sampler finds too few points: add moving and random ones, or skip the clip.",
        choices=("top_up", "skip"),
    )
    mask: str | None = setting(
        None, "An image, white where queries may fall, for videos that have no mask of their own."
    )
    keyframes: str | None = setting(
        None, "Annotations, in any form that `evaluate` reads, whose tracks are labelled and learnt too."
    )
