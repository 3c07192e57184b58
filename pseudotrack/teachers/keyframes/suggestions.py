"""Which frames are most worth marking next.

Each point has a clock that runs fast where it moves or its confidence changes, since that is where tracks
go astray. Its error in a frame is taken to grow as the root of that clock's distance to a keyframe.
"""

import numpy as np

from pseudotrack.teachers.keyframes.joining import error_scale
from pseudotrack.tracks import Size, Tracks

_MOTION_RISK, _MAX_MOTION = 4, 3  # for each pixel a frame at 256 x 256, up to so many
_DOUBT_RISK = 50
_MAX_FRAMES, _MAX_POINTS = 300, 64  # that are weighed; of more, a sample stands for all
_ROUNDS = 4


def frames_to_mark(tracks: Tracks, marked: np.ndarray, size: Size, count: int) -> list[int]:
    """Up to `count` frames that together take away the most error, given the `marked` entries (T, N)."""
    points = np.flatnonzero(marked.any(axis=0))
    points = points[:: max(1, -(-len(points) // _MAX_POINTS))]
    clock, marked = _clock(tracks[:, points], size), marked[:, points]
    before = np.maximum.accumulate(np.where(marked, clock, -np.inf))
    after = np.minimum.accumulate(np.where(marked, clock, np.inf)[::-1])[::-1]
    error = np.sqrt(np.minimum(clock - before, after - clock))

    total = error.sum(axis=1)
    frames, weights = np.flatnonzero(total), np.ones(np.count_nonzero(total))
    if len(frames) > _MAX_FRAMES:
        shares = (np.arange(_MAX_FRAMES) + 0.5) / _MAX_FRAMES
        frames, draws = np.unique(np.searchsorted(total.cumsum(), shares * total.sum()), return_counts=True)
        weights = draws / total[frames]
    if len(frames) <= count:
        return frames.tolist()
    with_mark = np.minimum(error[frames], np.sqrt(np.abs(clock[frames, None] - clock[frames]))).astype(
        np.float32
    )
    chosen: list[int] = []
    for _ in range(_ROUNDS * count):  # each choice is made again in the light of the others
        chosen = chosen[1:] if len(chosen) == count else chosen
        left = with_mark[chosen].min(axis=0, initial=np.inf)
        chosen.append(int((np.minimum(left, with_mark).sum(axis=2) @ weights).argmin()))
    return sorted(set(frames[chosen].tolist()))


def _clock(tracks: Tracks, size: Size) -> np.ndarray:
    steps = np.linalg.norm(np.diff(tracks.xy, axis=0) * error_scale(size), axis=-1)
    doubt = np.abs(np.diff(tracks.confidence, axis=0))
    risk = 1 + np.nan_to_num(_MOTION_RISK * np.minimum(steps, _MAX_MOTION) + _DOUBT_RISK * doubt)
    return np.pad(risk.cumsum(axis=0), ((1, 0), (0, 0)))
