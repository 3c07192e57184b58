"""Evidence that needs no ground truth: follow each track back from its far end, and see if it comes home."""

import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.teachers.protocol import Tracker, declared_info
from pseudotrack.teachers.reverse import slice_tracker, track_reversed
from pseudotrack.tracks import Tracks, inside


def cycle_error(
    tracker: Tracker,
    frames: np.ndarray,
    queries: np.ndarray,
    tracks: Tracks,
    geometry: Geometry | None = None,
) -> np.ndarray:
    """Pixels (N,) by which tracking back from the farthest visible frame misses each query.

    NaN for a point that is visible in no frame but its own, or on which the tracker gives no answer.
    `geometry` is used only by a tracker that cannot do without it.
    """
    own = queries[:, 0].astype(int)
    usable = tracks.visible & inside(tracks.xy, frames.shape[1:3])
    distance = np.abs(np.arange(len(frames))[:, None] - own) * usable
    points = np.flatnonzero(distance.any(axis=0))
    errors = np.full(len(queries), np.nan, np.float32)
    if not len(points):
        return errors

    own, far = own[points], distance.argmax(axis=0)[points]
    back = np.column_stack([far, tracks.xy[far, points]])
    track = slice_tracker(tracker, frames, geometry if declared_info(tracker).needs_geometry else None)
    if tracker.info.tracks_backwards:
        returned = track(np.s_[:], back)
    else:
        returned = track_reversed(track, back, len(frames) - 1)
    home = returned[own, np.arange(len(points))]
    errors[points] = np.where(home.valid, np.linalg.norm(home.xy - queries[points, 1:], axis=-1), np.nan)
    return errors
