"""The warping teacher: dense optical flow over several frame gaps, and per point the most reliable chain."""

import cv2
import numpy as np

from pseudotrack.teachers.base import BaseTracker, Resolution, checked_resolution
from pseudotrack.teachers.images import SMALLEST_SIDE, grey, inside, sample, square, tracking_size
from pseudotrack.tracks import Size, TrackerInfo, Tracks, rescale

_GAPS = (1, 2, 4, 8, 16)
_PATCH = square(3)


class FlowWarp(BaseTracker):
    info = TrackerInfo(licence="Apache-2.0")

    def __init__(self, resolution: Resolution | None = None) -> None:
        self.resolution = resolution and checked_resolution(resolution, least=SMALLEST_SIDE)

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        size = tracking_size(self.resolution, frames)
        own = queries[:, 0].astype(int)
        xy = np.tile(rescale(queries[:, 1:], frames.shape[1:3], size), (len(frames), 1, 1))
        last, total = np.zeros((2, *xy.shape[:2]), np.float32)
        _chain(frames, size, own, xy, last, total)
        _chain(frames[::-1], size, len(frames) - 1 - own, xy[::-1], last[::-1], total[::-1])
        visibility = inside(xy, size) / (1 + (last / 3) ** 2)
        return self.info.rule.tracks(
            rescale(xy, size, frames.shape[1:3]), visibility, 1 / (1 + (total / 12) ** 2)
        )


def _chain(
    frames: np.ndarray, size: Size, own: np.ndarray, xy: np.ndarray, last: np.ndarray, total: np.ndarray
) -> None:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    images = {}
    for t in range(own.min(), len(frames)):
        images[t] = grey(frames[t], size)
        total[t, own < t] = np.inf
        for source in (t - gap for gap in _GAPS if t - gap >= own.min()):
            points = np.flatnonzero(own <= source)
            start = xy[source, points, None]
            end = start + sample(flow.calc(images[source], images[t], None), start)
            returned = end + sample(flow.calc(images[t], images[source], None), end)
            change = cv2.absdiff(sample(images[source], start + _PATCH), sample(images[t], end + _PATCH))
            error = np.linalg.norm(returned - start, axis=-1)[:, 0] + change.mean(axis=1) / 10
            better = total[source, points] + error < total[t, points]
            points = points[better]
            xy[t, points], last[t, points] = end[better, 0], error[better]
            total[t, points] = total[source, points] + error[better]
        images.pop(t - _GAPS[-1], None)
