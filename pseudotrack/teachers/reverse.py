"""Answers for the frames before a query, from a tracker that runs only forwards."""

from collections.abc import Callable

import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.teachers.lifting import track_with_geometry
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.tracks import Tracks

# Tracks queries (N, 3) through a slice of the video's frames. Their t counts within the slice.
SliceTracker = Callable[[slice, np.ndarray], Tracks]


def slice_tracker(tracker: Tracker, frames: np.ndarray, geometry: Geometry | None = None) -> SliceTracker:
    def track(part: slice, queries: np.ndarray) -> Tracks:
        shown, queries = np.ascontiguousarray(frames[part]), queries.astype(np.float32)
        if geometry is None:
            return tracker.track(shown, queries)
        return track_with_geometry(tracker, shown, queries, geometry[part])

    return track


def track_reversed(track: SliceTracker, queries: np.ndarray, last: int) -> Tracks:
    """Tracks for frames 0 to `last`, from playing them backwards."""
    mirrored = np.column_stack([last - queries[:, 0], queries[:, 1:]])
    return track(np.s_[last::-1], mirrored)[::-1]


def track_both_ways(track: SliceTracker, queries: np.ndarray, last: int) -> Tracks:
    """Forwards from each query, and for the frames before it, backwards from the frame `last`."""
    forward = track(np.s_[:], queries)
    earlier = np.nonzero(np.arange(last + 1)[:, None] < queries[:, 0])
    if not len(earlier[0]):
        return forward
    backward = track_reversed(track, queries, last)
    joined = {name: array.copy() for name, array in vars(forward).items() if array is not None}
    for name, array in joined.items():
        array[earlier] = getattr(backward, name)[earlier]
    return Tracks(**joined)
