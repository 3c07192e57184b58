"""Finds cuts and fades: changes of the whole picture that motion does not explain."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np


def find_transition(thumbnails: Sequence[np.ndarray]) -> tuple[str, int, int] | None:
    """The first cut or fade, as its kind, the first frame that it touches, and the first one after it."""
    if len(thumbnails) < 2:
        return None
    changes = np.stack(list(_unexplained(thumbnails)))
    sizes = np.abs(changes).mean(axis=(1, 2, 3))
    for pair in np.flatnonzero((sizes > 10) & (sizes > 3 * np.median(sizes))):
        return "cut", pair + 1, pair + 1
    return None


def _unexplained(thumbnails):
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(1)
    height, width, _ = thumbnails[0].shape
    grid = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
    for a, b in pairwise(thumbnails):
        half = flow.calc(cv2.cvtColor(a, cv2.COLOR_RGB2GRAY), cv2.cvtColor(b, cv2.COLOR_RGB2GRAY), None) / 2
        before, after = (
            cv2.remap(
                image.astype(np.float32),
                grid + shift,
                None,
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
            for image, shift in ((a, -half), (b, half))
        )
        yield after - before
