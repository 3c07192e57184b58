"""The fast teacher: pyramidal Lucas-Kanade from frame to frame, checked by tracking each step back."""

import cv2
import numpy as np

from pseudotrack.teachers.base import BaseTracker, Resolution, checked_resolution
from pseudotrack.teachers.images import SMALLEST_SIDE, grey, tracking_size
from pseudotrack.tracks import Size, TrackerInfo, Tracks, VisibilityRule, inside, rescale

_WINDOW = 15
_LEVELS = 3
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.03)
_LOST_AT = 1.5  # pixels of one step's cycle error at which the point is as likely hidden as seen
_DRIFT_AT = 6.0  # pixels of summed cycle error at which the position is as likely wrong as right


class LucasKanade(BaseTracker):
    """A point that is lost stays lost: nothing here looks for it again."""

    info = TrackerInfo(licence="Apache-2.0", rule=VisibilityRule(0.3, times_confidence=True))

    def __init__(self, resolution: Resolution | None = None) -> None:
        self.resolution = resolution and checked_resolution(resolution, least=SMALLEST_SIDE)

    def _track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        size = tracking_size(self.resolution, frames)
        own = queries[:, 0].astype(int)
        xy = np.tile(rescale(queries[:, 1:], frames.shape[1:3], size), (len(frames), 1, 1))
        worst, total = np.zeros((2, *xy.shape[:2]), np.float32)  # of the cycle errors since the query
        _chain(frames, size, own, xy, worst, total)
        _chain(frames[::-1], size, len(frames) - 1 - own, xy[::-1], worst[::-1], total[::-1])
        visibility = inside(xy, size) / (1 + (worst / _LOST_AT) ** 2)
        confidence = 1 / (1 + (total / _DRIFT_AT) ** 2)
        return self.info.rule.tracks(rescale(xy, size, frames.shape[1:3]), visibility, confidence)


def _chain(
    frames: np.ndarray, size: Size, own: np.ndarray, xy: np.ndarray, worst: np.ndarray, total: np.ndarray
) -> None:
    """Fill in `xy` (T, N, 2), `worst` and `total` (T, N) for the frames after each point's `own`."""
    image = grey(frames[own.min()], size)
    for t in range(own.min() + 1, len(frames)):
        previous, image = image, grey(frames[t], size)
        points = np.flatnonzero(own < t)
        start = xy[t - 1, points]
        end, found = _step(previous, image, start)
        returned, found_back = _step(image, previous, end)
        error = np.where(found & found_back, np.linalg.norm(returned - start, axis=-1), 2 * _LOST_AT)
        xy[t, points] = np.where(found[:, None], end, start)
        worst[t, points] = np.maximum(worst[t - 1, points], error)
        total[t, points] = total[t - 1, points] + error


def _step(source: np.ndarray, target: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        xy,
        None,
        winSize=(_WINDOW, _WINDOW),
        maxLevel=_LEVELS,
        criteria=_STOP,
        minEigThreshold=1e-5,
    )
    return moved, status[:, 0] == 1
