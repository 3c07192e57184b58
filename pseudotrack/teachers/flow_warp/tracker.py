"""The warping teacher: dense flow over several frame gaps, and per point the most reliable chain."""

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.teachers.base import BaseTracker, Resolution, checked_resolution
from pseudotrack.teachers.flow_warp.chains import Chains
from pseudotrack.teachers.flow_warp.optical_flow import FlowClip
from pseudotrack.teachers.images import SMALLEST_SIDE, size_within, tracking_size
from pseudotrack.tracks import Size, TrackerInfo, Tracks, inside, rescale

_BLOCK = 512  # points worked on together: enough to hide NumPy's overhead, few enough for the cache
_MEMORY = 0.99  # the share of a doubt that lasts from one frame to the next


class FlowWarp(BaseTracker):
    """Needs no weights. A point's track does not depend on the other queries."""

    info = TrackerInfo(licence="Apache-2.0")

    def __init__(self, resolution: Resolution | None = None, scale: float = 1.0) -> None:
        """`scale` shrinks the working size further, so that each patch takes in more of the scene."""
        if not isinstance(scale, int | float) or not 0 < scale <= 1:
            raise UsageError(f"scale must be above 0 and at most 1, not {scale!r}.")
        self.scale = scale
        self.resolution = resolution and checked_resolution(resolution, least=SMALLEST_SIDE)

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        height, width = tracking_size(self.resolution, frames)
        clip = FlowClip(frames, size_within((height, width), height * width * self.scale**2))
        own, start = queries[:, 0].astype(int), rescale(queries[:, 1:], frames.shape[1:3], clip.size)
        groups = np.array_split(np.argsort(own), -(-len(own) // _BLOCK))
        blocks = [Chains(clip, len(frames), own[points], start[points]) for points in groups]
        for direction in (1, -1):
            for t in range(len(frames))[::direction]:
                for chains in blocks:
                    chains.extend(t, direction)

        xy = np.empty((len(frames), len(own), 2), np.float32)
        visibility, confidence = np.empty((2, len(frames), len(own)), np.float32)
        for points, chains in zip(groups, blocks, strict=True):
            xy[:, points] = chains.poses[..., 2]
            visibility[:, points], confidence[:, points] = _probabilities(chains, own[points], clip.size)
        return self.info.rule.tracks(rescale(xy, clip.size, frames.shape[1:3]), visibility, confidence)


def _probabilities(chains: Chains, own: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """That the point can be seen, and that it is within 4 pixels at 256 x 256."""
    hidden = 1.7 * chains.rupture + chains.link_mismatch / 2 + chains.cycle_error / 10 + chains.cost / 50
    # A chain that has been in trouble may have settled on a look-alike, where nothing else shows the error.
    trouble = _remembered(np.square(hidden).clip(0, 1), own)
    # That is likeliest once it has left the frame, so its return needs better evidence.
    outside = ~inside(chains.poses[..., 2], size)
    hidden = hidden * (1 + _remembered(outside.astype(np.float32), own).clip(0, 1) / 2)
    return ~outside / (1 + hidden**3), 1 / (1 + (chains.cost / 12) ** 2 + (trouble / 7) ** 4)


def _remembered(events: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A fading sum of events (T, N) from each query outwards. It is made in place."""
    for t in range(1, len(events)):
        events[t] += _MEMORY * events[t - 1] * (t > own)
    for t in reversed(range(len(events) - 1)):
        events[t] += _MEMORY * events[t + 1] * (t < own)
    return events
