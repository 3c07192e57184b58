"""Which clips are cut from a video, and which points are asked about."""

from dataclasses import dataclass

from pseudotrack.configs.fields import setting


@dataclass
class ClipSettings:
    frames: int = setting(24, "Frames in a clip.", least=2, most=1024)
    height: int = setting(256, "Height of a landscape clip in pixels.", least=32, most=2160)
    width: int = setting(384, "Width of a landscape clip in pixels.", least=32, most=4096)
    per_video: int = setting(4, "Clips cut from each video.", least=1, most=10_000)


@dataclass
class QuerySettings:
    count: int = setting(256, "Query points in a clip.", least=1, most=100_000)
    key_frames: int = setting(4, "Frames from which a clip's queries are drawn.", least=1, most=1024)
