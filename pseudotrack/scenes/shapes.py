"""Silhouettes, as polygons of complex points x + iy within the square from -1 to 1."""

import cv2
import numpy as np

from pseudotrack.tracks import Size

Shape = list[np.ndarray]

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_RING = np.exp(1j * _ANGLES)
_FILL = 0.94  # leaves an empty rim, so that no silhouette is cut off by the edge of its mask


def blob(rng: np.random.Generator) -> Shape:
    orders = np.arange(2, 10)[:, None]
    waves = rng.normal(0, rng.uniform(0.1, 0.45), (8, 1)) / orders
    outline = _RING * np.exp((waves * np.cos(orders * _ANGLES + rng.uniform(0, 7, (8, 1)))).sum(0))
    return [outline / np.abs(outline).max()]


def oval(rng: np.random.Generator) -> Shape:
    """Along x, and blunter at one end than at the other."""
    outline = _RING.real + 1j * _RING.imag * (1 - rng.uniform(0, 0.5) * _RING.real)
    return [outline.real + 1j * outline.imag / outline.imag.max()]


def rod(rng: np.random.Generator) -> Shape:
    """Along x, thinning towards its end. It fills half the square's height, to leave room for soft edges."""
    taper = rng.uniform(0.6, 1)
    return [np.array([-1 + 0.5j, 1 + 0.5j * taper, 1 - 0.5j * taper, -1 - 0.5j])]


def block(rng: np.random.Generator) -> Shape:
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    return [corners.real * rng.uniform(0.6, 1, 4) + 1j * corners.imag * rng.uniform(0.85, 1, 4)]


def wheel(rng: np.random.Generator) -> Shape:
    closed = np.append(_RING, 1)
    rim = np.concatenate([closed, closed[::-1] * rng.uniform(0.6, 0.88)])
    return [rim, *(_bar(0, 0.9 * end, 0.04) for end in _RING[:: rng.choice((6, 8, 12, 16))])]


def branches(rng: np.random.Generator) -> Shape:
    joints, bars = [1j, 0.2j], [_bar(0.95j, 0.2j, 0.05)]
    for _ in range(rng.integers(4, 12)):
        start, end = joints[rng.integers(1, len(joints))], complex(*rng.uniform(-0.9, 0.9, 2))
        bars.append(_bar(start, end, rng.uniform(0.012, 0.05)))
        joints.append((start + end) / 2)
    return bars


def fence(rng: np.random.Generator) -> Shape:
    width = rng.uniform(0.01, 0.04)
    posts = [_bar(x - 1j, x + 1j, width) for x in np.linspace(-0.9, 0.9, rng.integers(2, 8))]
    return posts + [_bar(y * 1j - 1, y * 1j + 1, width) for y in rng.uniform(-0.9, 0.9, 2)]


def skyline(rng: np.random.Generator) -> Shape:
    heights = np.abs(np.cumsum(rng.normal(0, rng.uniform(0, 0.03), 64))).clip(0, 0.5)
    return [np.append(np.linspace(-1, 1, 64) + 1j * (heights - 1), [1 + 1j, -1 + 1j])]


def mask(shape: Shape, size: Size) -> np.ndarray:
    """Opacity (H, W) float32, with the square's corners on the corner pixels."""
    canvas = np.zeros(size, np.uint8)
    for polygon in shape:
        points = (np.column_stack([polygon.real, polygon.imag]) * _FILL + 1) * (size[1] - 1, size[0] - 1) / 2
        cv2.fillPoly(canvas, [(points * 16).astype(np.int32)], 255, cv2.LINE_AA, 4)
    return canvas * np.float32(1 / 255)


def _bar(start: complex, end: complex, half_width: float) -> np.ndarray:
    across = 1j * half_width * (end - start) / abs(end - start)
    return np.array([start + across, end + across, end - across, start - across])
