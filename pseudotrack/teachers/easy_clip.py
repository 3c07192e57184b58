"""A clip so easy that any working tracker follows it: a camera glides towards a flat, sharp picture.

Its sides differ from every network's own, and its motion from place to place and between the axes.
So it shows a wrong coordinate convention, as well as weights or a number format that do not work.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.seeds import generator
from pseudotrack.teachers.protocol import Tracker, declared_info

FRAMES, SIZE = 8, (240, 320)
_QUERY_FRAME, _POINTS = 2, 48
_SHIFT, _ZOOM = np.array([4.0, -2.0]), 1.01  # from frame to frame
_MARGIN = 40  # pixels of picture beyond the query frame, and free of queries within it
_FOCAL, _DISTANCE = 300.0, 3.0
_RADIUS, _MIN_SHARE = 3, 0.7


@dataclass(frozen=True)
class EasyClip:
    frames: np.ndarray
    queries: np.ndarray
    xy: np.ndarray  # (T, N, 2); every point is visible throughout
    geometry: Geometry


@dataclass(frozen=True)
class Grade:
    error: float  # the median, in pixels
    problem: str | None


def grade(tracker: Tracker) -> Grade:
    """Frames before the queries count only if the tracker says that it answers for them."""
    clip, info = easy_clip(), declared_info(tracker)
    geometry = {"geometry": clip.geometry} if info.needs_geometry else {}
    tracks = tracker.track(clip.frames.copy(), clip.queries.copy(), **geometry)
    if tracks.xy.shape != clip.xy.shape:
        return Grade(np.nan, f"its tracks have the shape {tracks.xy.shape}, not {clip.xy.shape}")
    errors = np.where(tracks.valid, np.linalg.norm(tracks.xy - clip.xy, axis=-1), np.inf)
    parts = {"after": np.s_[_QUERY_FRAME + 1 :]} | (
        {"before": np.s_[:_QUERY_FRAME]} if info.tracks_backwards else {}
    )
    median = float(np.median(np.concatenate([errors[part] for part in parts.values()])))
    for side, part in parts.items():
        for share, what in (
            (1 - np.isnan(errors[part]).mean(), "are numbers"),
            (np.mean(errors[part] <= _RADIUS), f"are within {_RADIUS} pixels"),
            (tracks.visible[part].mean(), "are called visible"),
        ):
            if share < _MIN_SHARE:
                return Grade(
                    median, f"on an easy clip, only {share:.0%} of its points {side} the query {what}"
                )
    return Grade(median, None)


@cache
def easy_clip() -> EasyClip:
    (height, width), steps = SIZE, np.arange(FRAMES) - _QUERY_FRAME
    centre = np.array([width - 1, height - 1]) / 2
    zooms, shifts = _ZOOM**steps, steps[:, None] * _SHIFT
    picture = _picture(height + 2 * _MARGIN, width + 2 * _MARGIN)
    frames = np.stack(
        [
            cv2.warpAffine(
                picture,
                np.column_stack([zoom * np.eye(2), centre + zoom * (shift - centre - _MARGIN)]),
                (width, height),
            )
            for zoom, shift in zip(zooms, shifts, strict=True)
        ]
    )
    middle = cv2.cvtColor(frames[_QUERY_FRAME, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], cv2.COLOR_RGB2GRAY)
    corners = cv2.goodFeaturesToTrack(middle, _POINTS, 0.01, 12)[:, 0] + _MARGIN
    xy = centre + zooms[:, None, None] * (corners - centre + shifts[:, None])
    depths, extrinsics = _DISTANCE / zooms, np.tile(np.eye(4), (FRAMES, 1, 1))
    extrinsics[:, :3, 3] = np.column_stack([shifts * _DISTANCE / _FOCAL, depths - _DISTANCE])
    intrinsics = np.array([[_FOCAL, 0, centre[0]], [0, _FOCAL, centre[1]], [0, 0, 1]])
    geometry = Geometry(depths[:, None, None] * np.ones(SIZE), intrinsics, extrinsics)
    return EasyClip(frames, np.insert(corners, 0, _QUERY_FRAME, axis=1), xy, geometry)


def _picture(height: int, width: int) -> np.ndarray:
    """Coloured shapes of falling size on a mottled ground, so that no two places look alike."""
    rng = generator(0, "easy clip")
    picture = cv2.resize(rng.integers(256, size=(6, 8, 3), dtype=np.uint8), (width, height))
    for radius in np.geomspace(40, 7, 220):
        outline = rng.uniform(0, (width, height)) + rng.uniform(-radius, radius, (3, 2))
        cv2.fillConvexPoly(picture, outline.astype(np.int32), rng.uniform(0, 255, 3).tolist(), cv2.LINE_AA)
    grain = cv2.resize(rng.normal(0, 12, (height // 4, width // 4, 3)), (width, height))
    return cv2.GaussianBlur(picture + grain, (0, 0), 0.7).clip(0, 255).astype(np.uint8)
