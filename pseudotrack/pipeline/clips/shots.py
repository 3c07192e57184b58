"""Finds cuts and fades: changes of the whole picture that motion does not explain.

Each pair of frames is aligned by optical flow. What still differs is measured against the pictures' contrast.
A cut is one large difference among small ones. A fade or dissolve is a small one that keeps its direction.
So is light that drifts, but that only scales the colours of each region, and leaves the picture to be seen.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

THUMBNAIL = 96, 64  # width and height
BLACK = 16  # the highest grey level that counts as black
FADE_MARGIN = 2  # frames of a fade that can go unnoticed at either end of a run
LIGHT_MARGIN = 12  # frames that it takes to tell the start of a fade from light that drifts

_BLOCKS, _CELLS = (12, 8), (24, 16)
# A cut is a mismatch of at least this much, and this many times that of the pairs around it.
_CUTS = (0.9, 1.6), (0.4, 2.2), (0.2, 4.0)
_NEIGHBOURS = 4
# Speeds in pixels a frame, and by how much a fade changes half the picture in a frame at each.
# Fast motion is aligned less well, and what is left of it also keeps its direction.
_FADES = (0, 1, 2, 3, 10), (0.008, 0.012, 0.03, 0.07, 0.17)
# Codecs pass a slow change on in jumps, so it is also sought over several pairs, where less will do.
_SPANS = (1, 1.0), (3, 0.7)
_NOT_LIGHT = 0.1  # share of that change which, if no lighting explains it, is another picture showing through
_MAX_DIMMING = 2  # light that changes the contrast by a larger factor is a fade to black or white


class Flaw(NamedTuple):
    """The frames before `begin` are sound, and those from `end` on may be."""

    reason: str
    begin: int
    end: int


class _Changes(NamedTuple):
    """What is left between each of P pairs of aligned frames, as a share of their contrast."""

    mismatch: np.ndarray  # (P,): the mean difference
    drift: np.ndarray  # (P, B): the signed difference in blocks
    blend: np.ndarray  # (P, C): the same in cells, without what lighting explains; only if light is allowed
    speed: np.ndarray  # (P,)
    contrast: np.ndarray  # (P,) grey levels


def find_transition(thumbnails: Sequence[np.ndarray], allow_light: bool = False) -> Flaw | None:
    """The first cut or fade in these (h, w, 3) uint8 frames. Drifting light is a fade, unless allowed."""
    if len(thumbnails) < 2:
        return None
    changes = _compare(_without_bars(thumbnails), allow_light)
    cut = next((pair for pair in range(len(changes.mismatch)) if _is_cut(changes.mismatch, pair)), None)
    fading = _fading(_Changes(*(measure[:cut] for measure in changes)), allow_light)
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


def _compare(images: list[np.ndarray], allow_light: bool) -> _Changes:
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
        cells = _without_light(difference, before + after) if allow_light else np.empty(0)
        speed = 4 * np.abs(half).mean()
        measures.append((np.abs(difference).mean(), blocks.ravel(), cells.ravel(), speed, contrast))
    return _Changes(*map(np.array, zip(*measures, strict=True)))


def _without_light(difference: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """The difference in cells, less a gain on each colour channel and one that varies smoothly."""
    left, colour = (
        cv2.resize(image, _CELLS, interpolation=cv2.INTER_AREA) for image in (difference, picture)
    )
    left = left - colour * (left * colour).sum(axis=(0, 1)) / (1 + np.square(colour).sum(axis=(0, 1)))
    power = 1 + cv2.GaussianBlur(np.square(colour).sum(axis=2), (0, 0), 1)
    for _ in range(2):  # blurring flattens the gain, which the second round makes up for
        left -= colour * (cv2.GaussianBlur((left * colour).sum(axis=2), (0, 0), 1) / power)[..., None]
    return left


def _is_cut(mismatch: np.ndarray, pair: int) -> bool:
    if mismatch[pair] < min(least for least, _ in _CUTS):
        return False
    around = np.delete(mismatch, pair)[max(0, pair - _NEIGHBOURS) : pair + _NEIGHBOURS]
    # A high quantile, because in footage whose frames are each shown twice half of the pairs are equal.
    usual = np.quantile(around, 0.75) if len(around) else 0.5
    return any(mismatch[pair] > max(least, times * usual) for least, times in _CUTS)


def _fading(changes: _Changes, allow_light: bool) -> np.ndarray:
    """(P,) bool: the pairs that belong to a fade."""
    change = changes.drift
    if allow_light and len(change) and changes.contrast.max() < _MAX_DIMMING * changes.contrast.min():
        change = changes.blend / _NOT_LIGHT
    fading = np.zeros(len(change), bool)
    for span, share in _SPANS:
        if len(change) >= 3 * span:
            # By how much half the picture changes in one direction, in each of three spans in a row.
            means = _running_mean(change, span)
            threes = np.stack([means[: -2 * span], means[span:-span], means[2 * span :]])
            lasting = np.median(np.maximum(threes.min(axis=0), 0) - np.minimum(threes.max(axis=0), 0), axis=1)
            least = share * np.interp(_running_mean(changes.speed, span)[span:-span], *_FADES)
            fading |= np.convolve(lasting > least, np.ones(3 * span)) > 0
    return fading


def _running_mean(values: np.ndarray, span: int) -> np.ndarray:
    return sliding_window_view(values, span, axis=0).mean(axis=-1)
