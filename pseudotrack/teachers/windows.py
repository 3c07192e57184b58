"""Tracking a long video in overlapping windows: one scheme for every tracker.

One sweep runs forwards from the earliest query and one backwards from the latest. Each window hands its
points to the next as new queries, in a shared frame where they are clearly seen. A point that is hidden in
all shared frames is not queried there, since it would stick to what hides it. Instead an earlier frame
that shows it is put in front of the next window, so that the tracker can find it again.
"""

from collections.abc import Callable
from dataclasses import fields

import numpy as np

from pseudotrack.tracks import Size, Tracks, inside

# Tracks queries (N, 3) through the video's frames of the given numbers. Their t counts within those.
WindowTracker = Callable[[np.ndarray, np.ndarray], Tracks]

_OVERLAP = 8
_MEMORY = 4  # earlier frames kept for hidden points
_GOOD_ENOUGH = 0.8  # of a point's best clarity; sharing few query frames makes some trackers much cheaper


def track_in_windows(
    track: WindowTracker, count: int, size: Size, queries: np.ndarray, length: int
) -> Tracks:
    """Tracks through `count` frames of `size`, from calls on at most `length` (2 or more) frames each.

    Within a sweep, a call needs only frames of the call before it and the next ones in order.
    A point that has to be given up keeps its last position and is not `valid`.
    """
    if count <= length:
        return track(np.arange(count), queries)
    shape = (count, len(queries))
    own = np.arange(count)[:, None] == queries[:, 0]
    arrays = {
        "xy": np.broadcast_to(queries[:, 1:], (*shape, 2)).astype(np.float32),
        "visibility": own.astype(np.float32),
        "confidence": own.astype(np.float32),
        "visible": own,
        "valid": own.copy(),
    }
    query_frames = queries[:, 0].astype(int)
    _sweep(track, np.arange(count), query_frames, queries[:, 1:], size, length, arrays)
    _sweep(track, np.arange(count)[::-1], count - 1 - query_frames, queries[:, 1:], size, length, arrays)
    if "dynamic" in arrays:
        arrays["dynamic"][:] = arrays["dynamic"].any(0)
    return Tracks(**arrays)


def _sweep(
    track: WindowTracker,
    order: np.ndarray,
    begins: np.ndarray,
    xy: np.ndarray,
    size: Size,
    length: int,
    arrays: dict[str, np.ndarray],
) -> None:
    """Fill in each point from the step at which it `begins`. Step s is frame `order[s]`."""
    overlap, memory = min(_OVERLAP, max(1, length // 4)), min(_MEMORY, length // 8)
    anchors, anchor_xy = begins.copy(), xy.copy()  # where each point is queried next; -1 once given up
    done = begins.min()
    carried = np.empty(0, int)
    while done < len(order) and begins.min() < len(order) - 1:
        stop = min(done + length - len(carried), len(order))
        steps = np.concatenate([carried, np.arange(done, stop)])
        points = np.flatnonzero((anchors >= 0) & (anchors < stop))
        lost = np.flatnonzero(anchors < 0)
        arrays["xy"][order[done:stop, None], lost] = arrays["xy"][order[done - 1], lost]
        if len(points):
            own = np.searchsorted(steps, anchors[points])
            tracks = track(order[steps], np.column_stack([own, anchor_xy[points]]).astype(np.float32))
            rows, columns = np.nonzero(steps[:, None] >= np.maximum(begins[points], done))
            _store(arrays, (order[steps[rows]], points[columns]), tracks[rows, columns])

            chosen = _hand_over(_clarity(tracks, own, size), overlap, memory)
            moved = (chosen != own)[:, None]
            anchor_xy[points] = np.where(moved, tracks.xy[chosen, np.arange(len(points))], anchor_xy[points])
            anchors[points] = np.where(chosen < 0, -1, steps[chosen])
        carried = np.union1d(anchors[(anchors >= 0) & (anchors < stop)], steps[-overlap:])
        done = stop


def _store(arrays: dict[str, np.ndarray], places: tuple[np.ndarray, np.ndarray], tracks: Tracks) -> None:
    shape = arrays["valid"].shape
    if tracks.xyz is not None and "xyz" not in arrays:
        arrays["xyz"] = np.full((*shape, 3), np.nan, np.float32)
    if tracks.dynamic is not None and "dynamic" not in arrays:
        arrays["dynamic"] = np.zeros(shape, bool)
    for field in fields(tracks):
        if getattr(tracks, field.name) is not None:
            arrays[field.name][places] = getattr(tracks, field.name)


def _clarity(tracks: Tracks, own: np.ndarray, size: Size) -> np.ndarray:
    """How good a place (T, N) each frame is to query each point again; 0 where it must not be."""
    # Networks call some points visible that have just left the picture.
    visible = tracks.visible & inside(tracks.xy, size)
    seen = np.pad(visible, ((1, 1), (0, 0)), "edge")
    # Just before and after an occlusion, a point's surroundings are partly the occluder's.
    clarity = visible * tracks.visibility * tracks.confidence * np.where(seen[:-2] & seen[2:], 1, 0.3)
    clarity[np.arange(len(clarity))[:, None] < own] = 0
    clarity[own, np.arange(len(own))] = 1
    return np.nan_to_num(clarity)


def _hand_over(clarity: np.ndarray, overlap: int, memory: int) -> np.ndarray:
    """For each point the frame of this window in which the next one queries it, or -1."""
    first_shared = max(0, len(clarity) - overlap)
    chosen = _cover(clarity[first_shared:], overlap)
    hidden = chosen < 0
    chosen += first_shared
    # Of the earlier frames, the latest look most like what is to come.
    recency = np.linspace(0.3, 1, first_shared)[:, None]
    earlier = np.where(clarity[:first_shared, hidden] > 0, clarity[:first_shared, hidden] + 1, 0)
    chosen[hidden] = _cover(earlier * recency, memory)
    return chosen


def _cover(clarity: np.ndarray, most: int) -> np.ndarray:
    """A frame for each point, or -1, out of at most `most` frames. Greedy: the most useful frame first."""
    good = (clarity > 0) & (clarity >= _GOOD_ENOUGH * clarity.max(0, initial=0))
    chosen = np.full(clarity.shape[1], -1)
    frames: list[int] = []
    while len(frames) < most and good[:, chosen < 0].any():
        frames.append(int((clarity * good)[:, chosen < 0].sum(1).argmax()))
        chosen[(chosen < 0) & good[frames[-1]]] = frames[-1]
    for frame in frames:
        chosen[(chosen < 0) & (clarity[frame] > 0)] = frame
    return chosen
