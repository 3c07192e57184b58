"""Finds cuts and fades: changes of the whole picture that motion does not explain.

Each pair of frames is aligned by optical flow. What still differs is measured against the pictures' contrast.
A cut is one large difference among small ones. A fade or dissolve is a small one that keeps its direction.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

THUMBNAIL = 96, 64  # width and height
BLACK = 16  # the highest grey level that counts as black
FADE_MARGIN = 2  # frames of a fade that can go unnoticed at either end of a run

_BLOCKS = 12, 8
# A cut is a mismatch of at least this much, and this many times that of the pairs around it.
_CUTS = (0.9, 1.6), (0.4, 2.2), (0.2, 4.0)
_NEIGHBOURS = 4
# Speeds in pixels a frame, and by how much a fade changes half the picture in a frame at each.
# Fast motion is aligned less well, and what is left of it also keeps its direction.
_FADES = (0, 1, 2, 3, 10), (0.008, 0.012, 0.03, 0.07, 0.17)


class Flaw(NamedTuple):
    """The frames before `begin` are sound, and those from `end` on may be."""

    reason: str
    begin: int
    end: int


def find_transition(thumbnails: Sequence[np.ndarray]) -> Flaw | None:
    """The first cut or fade in these (h, w, 3) uint8 frames."""
    if len(thumbnails) < 2:
        return None
    mismatch, drift, speed = _compare(_without_bars(thumbnails))
    cut = next((pair for pair in range(len(mismatch)) if _is_cut(mismatch, pair)), None)
    fading = _fading(drift[:cut], speed[:cut])
    if fading.any():
        first = int(fading.argmax())
        return Flaw("fade", first + 1, [*fading, False].index(False, first))
    return None if cut is None else Flaw("cut", cut + 1, cut + 1)


def _without_bars(thumbnails: Sequence[np.ndarray]) -> list[np.ndarray]:
    lit = np.max(thumbnails, axis=0).max(axis=2) > BLACK
    left, top, width, height = cv2.boundingRect(lit.view(np.uint8))
    # A small bright subject in the dark is not a picture between bars, which would span one axis.
    if width < THUMBNAIL[0] and height < THUMBNAIL[1]:
        return list(thumbnails)
    return [cv2.resize(image[top : top + height, left : left + width], THUMBNAIL) for image in thumbnails]


def _compare(images: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """For P pairs: the mean difference (P,), the signed one in B blocks (P, B), and the speed (P,)."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(1)
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in THUMBNAIL)))
    measures = []
    for pair in pairwise(images):
        # Both move half the way, so that interpolation blurs them alike.
        first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair)
        half = flow.calc(first, second, None) / 2  # type: ignore[call-overload]
        before, after = (
            cv2.remap(
                image.astype(np.float32), grid + shift, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
            )
            for image, shift in zip(pair, (-half, half), strict=True)
        )
        contrast = 2 + 0.8 * np.mean([cv2.meanStdDev(image)[1] for image in pair])
        difference = (after - before) / np.float32(contrast)
        blocks = cv2.resize(difference, _BLOCKS, interpolation=cv2.INTER_AREA)
        measures.append((np.abs(difference).mean(), blocks.ravel(), 4 * np.abs(half).mean()))
    return tuple(map(np.array, zip(*measures, strict=True)))


def _is_cut(mismatch: np.ndarray, pair: int) -> bool:
    if mismatch[pair] < min(least for least, _ in _CUTS):
        return False
    around = np.delete(mismatch, pair)[max(0, pair - _NEIGHBOURS) : pair + _NEIGHBOURS]
    # A high quantile, because in footage whose frames are each shown twice half of the pairs are equal.
    usual = np.quantile(around, 0.75) if len(around) else 0.5
    return any(mismatch[pair] > max(least, times * usual) for least, times in _CUTS)


def _fading(drift: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """(P,) bool: the pairs that belong to a fade."""
    if len(drift) < 3:
        return np.zeros(len(drift), bool)
    threes = np.stack([drift[:-2], drift[1:-1], drift[2:]])
    lasting = np.maximum(threes.min(axis=0), 0) - np.minimum(threes.max(axis=0), 0)
    return np.convolve(np.median(lasting, axis=1) > np.interp(speed[1:-1], *_FADES), np.ones(3)) > 0
