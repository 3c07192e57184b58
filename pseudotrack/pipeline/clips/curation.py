"""What makes a run of frames not worth a teacher's time: cuts, fades, blackness, stillness and repetition."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pseudotrack.pipeline.clips.shots import BLACK, THUMBNAIL, Flaw, find_transition

_NOISE = 8, 16  # grey levels: the least and most allowed for noise when asking whether anything moved
_SAME = 6  # grey levels by which thumbnails of one picture may differ
_MIN_MOVING = 1 / 6  # share of a clip's frames that must show something new
_BAR = 24  # the highest grey level of a bar, which is often noisy
_BAR_MARGIN = 3  # pixels, for the blur and ringing at a bar's edge


def thumbnail(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, THUMBNAIL, interpolation=cv2.INTER_AREA)


def find_flaw(
    crops: Sequence[np.ndarray], thumbnails: Sequence[np.ndarray], allow_light: bool
) -> Flaw | None:
    """The first cut, fade or black frame. The thumbnails show the frames before cropping."""
    black = [int(crop.max()) <= BLACK for crop in crops]
    if not any(black):
        return find_transition(thumbnails, allow_light)
    begin = black.index(True)
    end = [*black, False].index(False, begin)
    return find_transition(thumbnails[:begin], allow_light) or Flaw("black", begin, end)


def is_frozen(crops: Sequence[np.ndarray]) -> bool:
    """Change anywhere counts, however small the subject, and slow change adds up until it does."""
    needed = math.ceil(_MIN_MOVING * (len(crops) - 1))
    reduced = (cv2.resize(crop, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) for crop in crops)
    shown = next(reduced)
    for frame in reduced:
        difference = cv2.absdiff(frame, shown)
        if difference.max() > np.clip(14 * difference.mean(), *_NOISE):
            shown, needed = frame, needed - 1
            if not needed:
                return False
    return True


def is_repeat(thumbnails: np.ndarray, others: np.ndarray) -> bool:
    """Whether the frames of one clip, (T, h, w, 3), are all in a row in another."""
    length = len(thumbnails)
    return any(
        all(cv2.norm(a, b, cv2.NORM_INF) <= _SAME for a, b in zip(thumbnails, others[at:], strict=False))
        for at in range(len(others) - length + 1)
    )


def picture_area(grey: np.ndarray) -> np.ndarray:
    """(H, W) bool for a (T, H, W) clip: false on black bars, and on a black surround like an endoscope's."""
    brightest = grey.max(axis=0)
    dark = brightest <= np.clip(brightest.max() // 6, BLACK, _BAR)
    area = np.outer(_between_bars(1 - dark.mean(axis=1)), _between_bars(1 - dark.mean(axis=0)))
    _, regions = cv2.connectedComponents(dark.view(np.uint8))
    return area & ~(dark & np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]]))


def _between_bars(lit: np.ndarray) -> np.ndarray:
    """Which rows, or columns, hold the picture, given the share of each that is ever lit."""
    lines = np.arange(len(lit))
    inside = (lines >= _bar(lit)) & (lines < len(lit) - _bar(lit[::-1]))
    return inside if inside.mean() > 0.2 else lines >= 0  # a narrow band is a subject on a dark field


def _bar(lit: np.ndarray) -> int:
    """How many lines from an edge are a bar. It ends where the picture begins at once, past any subtitles."""
    black = lit < 0.02
    if not black[0]:
        return 0
    for edge in (int(np.argmax(lit > 0.75 * lit.max())), int(np.argmax(lit > 0.25))):
        if lit[edge] > 0.25 and black[max(0, edge - _BAR_MARGIN) : edge].any():
            return edge + _BAR_MARGIN
    return 0
