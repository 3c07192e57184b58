"""What makes a run of frames not worth a teacher's time: cuts, fades, blackness, stillness and repetition."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pseudotrack.pipeline.shots import BLACK, THUMBNAIL, Flaw, find_transition

_NOISE = 5, 12  # grey levels: the least and most allowed for noise when asking whether anything moved
_SAME = 6  # grey levels by which thumbnails of one picture may differ
_LEAST_MOVING = 1 / 6  # share of a clip's frames that must show something new
_BAR_MARGIN = 3  # pixels, for the blur and ringing at a bar's edge


def thumbnail(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, THUMBNAIL, interpolation=cv2.INTER_AREA)


def find_flaw(crops: Sequence[np.ndarray], thumbnails: Sequence[np.ndarray]) -> Flaw | None:
    """The first thing wrong with these frames. The thumbnails show them before cropping."""
    flaw = None
    black = [int(crop.max()) <= BLACK for crop in crops]
    if any(black):
        begin = black.index(True)
        flaw = Flaw("black", begin, [*black, False].index(False, begin))
    flaw = find_transition(thumbnails[: flaw.begin if flaw else None]) or flaw
    sound = crops[: flaw.begin if flaw else None]
    if len(sound) > 1 and _is_frozen(sound):
        return Flaw("frozen", 0, flaw.end if flaw else (len(crops) + 1) // 2)
    return flaw


def _is_frozen(crops: Sequence[np.ndarray]) -> bool:
    """Change anywhere counts, however small the subject, and slow change adds up until it does."""
    needed = math.ceil(_LEAST_MOVING * (len(crops) - 1))
    reduced = (cv2.resize(crop, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA) for crop in crops)
    shown = next(reduced)
    for frame in reduced:
        difference = cv2.absdiff(frame, shown)
        if difference.max() > np.clip(8 * difference.mean(), *_NOISE):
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
    """(H, W) bool for a (T, H, W) clip: false on black bars, and on black surrounds such as an endoscope's."""
    dark = grey.max(axis=0) <= BLACK
    area = np.zeros_like(dark)
    rows, columns = dark.mean(axis=1), dark.mean(axis=0)
    top, bottom, left, right = (_bar(shares) for shares in (rows, rows[::-1], columns, columns[::-1]))
    area[top : len(rows) - bottom, left : len(columns) - right] = True
    _, regions = cv2.connectedComponents(dark.view(np.uint8))
    area &= ~(dark & np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]]))
    return area if area.any() else ~dark


def _bar(dark_shares: np.ndarray) -> int:
    """How many lines from an edge are a bar. It ends where the picture begins at once, past any subtitles."""
    black = dark_shares > 0.98
    if not black[0]:
        return 0
    lit = 1 - dark_shares
    edge = int(np.argmax(lit > 0.75 * lit.max()))
    is_sharp = lit[edge] > 0.25 and black[max(0, edge - _BAR_MARGIN) : edge].any()
    return edge + _BAR_MARGIN if is_sharp else 0
