"""Views for a network that learns only to find points again in other frames, and needs no smooth motion.

Far-apart frames, each turned by itself, show a point as differently as a long video would.
"""

from dataclasses import replace

import cv2
import numpy as np

from pseudotrack.configs.student import StudentSettings
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.transforms import degrade, mirrored
from pseudotrack.tracks import Size, inside

MATCHED_FRAMES = 6
_TURN = np.radians(15)  # typical, for each frame
_ZOOM = 1.15  # at most, in or out
_OFF_CENTRE = 0.2  # of the window's sides, at most
_STILL, _LIVELY = 0.3, 8.0  # how often a point is drawn: the least, and the most that its motion adds


def matching_view(
    clip: Example, size: Size, window: Size, settings: StudentSettings, rng: np.random.Generator
) -> Example:
    """Frames from anywhere in a clip that measures `size` at the working scale, cut around one point."""
    seen = clip.weight * clip.visible
    interest = _interest(clip.xy, seen)
    anchor = rng.choice(len(interest), p=interest / interest.sum())
    # Its keyframes come first, and then the frames in which it is seen.
    rank = (
        rng.random(len(seen)) + (seen[:, anchor] > 0) + (clip.marked is not None and clip.marked[:, anchor])
    )
    times = np.argsort(-rank)[: settings.frames]
    clip, source = clip.labels_at(times), clip.frames

    scale = np.divide(size, source.shape[1:3])[::-1]
    to_view = _placements(clip.xy[:, anchor], scale, window, settings.augment, rng)
    frames = np.stack(
        [
            cv2.warpAffine(source[time], matrix, window[::-1], borderMode=cv2.BORDER_REPLICATE)
            for time, matrix in zip(times, to_view, strict=True)
        ]
    )
    xy = (clip.xy @ to_view[:, :, :2].transpose(0, 2, 1) + to_view[:, None, :, 2]).astype(np.float32)
    visible = clip.visible & inside(xy, window)

    unmatched = np.count_nonzero(clip.weight * visible, axis=0) < 2
    points = np.lexsort([rng.exponential(size=len(interest)) / interest, unmatched])[: settings.points]
    example = replace(clip, frames=frames, xy=xy, visible=visible).labels_at(np.s_[:, points])
    example = replace(example, queries=np.pad(example.xy[0], ((0, 0), (1, 0))))
    if not settings.augment:
        return example
    degrade(frames, rng)
    return mirrored(example, rng, upright=True, causal=True)


def _interest(xy: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(N,) how often to draw each point: by its weight, and by how many pixels it moves."""
    share = (seen + 1e-6) / (seen + 1e-6).sum(0)
    centre = (xy * share[..., None]).sum(0)
    motion = 2 * (np.linalg.norm(xy - centre, axis=-1) * share).sum(0, dtype=np.float64)
    return (_STILL + np.minimum(motion, _LIVELY)) * np.maximum(seen.max(0), 1e-3)


def _placements(
    centres: np.ndarray, scale: np.ndarray, window: Size, augment: bool, rng: np.random.Generator
) -> np.ndarray:
    """(T, 2, 3) matrices from the clip to the window, which put `centres` (T, 2) near its middle."""
    angle, zoom = rng.normal(0, _TURN * augment, len(centres)), _ZOOM ** (rng.uniform(-1, 1) * augment)
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    linear = scale[:, None] * np.stack([cos, -sin, sin, cos], -1).reshape(-1, 2, 2)
    targets = (0.5 + rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, centres.shape)) * window[::-1]
    return np.concatenate([linear, targets[..., None] - linear @ centres[..., None]], -1)
