"""Tracks over frames: a dot for each visible point, and a trail that tapers behind it."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from pseudotrack.tracks import Tracks

_SHADES = 24
_RAMP = np.linspace(25, 235, _SHADES).astype(np.uint8)
_PALETTE = cv2.applyColorMap(_RAMP, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1].tolist()
_SHIFT = 4  # OpenCV draws between pixels if given positions with this many binary places
_OUTLINE = (20, 20, 20)


def overlay(
    frames: Iterable[np.ndarray], tracks: Tracks, queries: np.ndarray, trail: int = 12
) -> Iterator[np.ndarray]:
    """Copies of the frames, with trails of `trail` frames. Colour follows where a point was queried."""
    place = queries[:, 2] + 0.3 * queries[:, 1]
    shades = np.interp(place, (place.min(), place.max()), (0, _SHADES - 1)).round()
    groups = [(colour, shades == shade) for shade, colour in enumerate(_PALETTE) if shade in shades]
    for t, frame in enumerate(frames):
        yield _drawn(frame, tracks[max(0, t - trail) : t + 1], groups)


def _drawn(frame: np.ndarray, recent: Tracks, groups: list[tuple[list[int], np.ndarray]]) -> np.ndarray:
    image = frame.copy()
    unit = max(1, np.sqrt(frame.shape[0] * frame.shape[1]) / 450)
    seen = recent.visible & (np.abs(recent.xy) < 2 * max(frame.shape)).all(-1)
    xy = np.rint(np.where(seen[..., None], recent.xy, 0) * 2**_SHIFT).astype(np.int32)
    # A trail reaches back from a visible point to where it was last hidden.
    unbroken = np.logical_and.accumulate(seen[::-1])[::-1]
    steps = np.stack([xy[:-1], xy[1:]], axis=2)  # (T - 1, N, 2, 2)
    is_new = np.arange(len(steps))[:, None] >= len(steps) - 4
    for colour, members in groups:
        for part, width in ((~is_new, 0.7 * unit), (is_new, 1.5 * unit)):
            lines = list(steps[unbroken[:-1] & members & part])
            cv2.polylines(image, lines, False, colour, round(width), cv2.LINE_AA, _SHIFT)
    for colour, members in groups:
        for centre in xy[-1, seen[-1] & members].tolist():
            for radius, fill in ((2.8 * unit, _OUTLINE), (2 * unit, colour)):
                cv2.circle(image, centre, round(radius * 2**_SHIFT), fill, cv2.FILLED, cv2.LINE_AA, _SHIFT)
    return image
