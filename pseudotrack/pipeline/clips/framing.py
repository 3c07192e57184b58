"""The random choices for a clip: when it starts, its frame step and length, and where it is cropped."""

import math
from dataclasses import dataclass

import numpy as np

from pseudotrack.configs.clips import ClipSettings
from pseudotrack.errors import BadVideo
from pseudotrack.tracks import Size

MIN_SIDE = 16
MAX_ASPECT = 16
_MAX_ZOOM = 1.15  # leaves the crop room to move along both axes


@dataclass(frozen=True)
class Timing:
    first: int  # in frames at the video's usual rate
    step: int
    length: int


def draw_sizes(source: Size, settings: ClipSettings, rng: np.random.Generator) -> tuple[Size, Size]:
    """The size to which a video is resized, and the size of the clips that are cropped from that."""
    if min(source) < MIN_SIDE or max(source) > MAX_ASPECT * min(source):
        raise BadVideo(
            f"too small: frames of {source[1]} x {source[0]}; the shorter side needs "
            f"{MIN_SIDE} pixels and 1/{MAX_ASPECT} of the longer"
        )
    crop = settings.height, settings.width
    if not settings.resize:
        return source, (min(crop[0], source[0]), min(crop[1], source[1]))
    if source[0] > source[1]:
        crop = max(crop), min(crop)
    covering = max(crop[0] / source[0], crop[1] / source[1])
    scale = min(covering * rng.uniform(1, _MAX_ZOOM), max(covering, 1))  # enlarges no more than it must
    return (round(source[0] * scale), round(source[1] * scale)), crop


def draw_timing(
    duration: float, fps: float, settings: ClipSettings, part: tuple[float, float], rng: np.random.Generator
) -> Timing:
    """The start falls in `part`, a range within 0..1, of the starts that leave room for the clip."""
    total = max(1, round(duration * fps))
    length = settings.frames
    if settings.random_length:
        length = int(rng.integers(min(settings.min_frames, length), length + 1))
    if settings.step == "length":  # CoTracker3's rule
        least, most = 1, max(1, min(4, total // length) - 1)
    else:
        least = max(1, math.ceil(fps / settings.max_fps - 0.1))
        most = max(least, math.floor(fps / settings.min_fps + 0.1))
    fitting = max(1, (total - 1) // (length - 1))
    step = int(rng.integers(min(least, fitting), min(most, fitting) + 1))
    first = int(rng.uniform(*part) * max(1, total - (length - 1) * step))
    return Timing(first, step, length)


def draw_corner(
    resized: Size, crop: Size, mask: np.ndarray | None, rng: np.random.Generator
) -> tuple[int, int]:
    """The crop's top and left. With a mask, the crop is centred on one of the pixels that it allows."""
    room = np.subtract(resized, crop)
    if mask is None:
        top, left = rng.integers(room + 1)
    else:
        centre = np.unravel_index(rng.choice(np.flatnonzero(mask)), mask.shape)
        top, left = np.clip(np.subtract(centre, np.floor_divide(crop, 2)), 0, room)
    return int(top), int(left)
