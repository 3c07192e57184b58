"""Replacing the depth of pixels that hang between two surfaces, as the network saw it in training."""

import cv2
import numpy as np

_JUMP = 0.08
_BEND = np.cos(np.radians(15))
_BLOCK = np.ones((3, 3), np.uint8)
_AROUND = ((-1, 0), (0, -1), (1, 0), (0, 1))  # above, left, below, right


def clean_edges(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """One map (H, W) in which each edge pixel has the depth of the nearest known pixel that is no edge."""
    known = depth > 0
    spread = cv2.dilate(depth, _BLOCK) - cv2.erode(np.where(known, depth, np.float32(np.inf)), _BLOCK)
    jumps = np.divide(spread, depth, out=np.zeros_like(depth), where=known) > _JUMP
    edges = jumps & _grown(_bent(depth, intrinsics, _grown(jumps)))
    return _filled(depth, edges, known & ~edges)


def _grown(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), _BLOCK) > 0


def _bent(depth: np.ndarray, intrinsics: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Which of the wanted pixels have a neighbour whose normal differs. Few are wanted, which saves time."""
    normals = np.zeros((*depth.shape, 3))
    needed = np.nonzero(_grown(wanted))
    normals[needed] = _normals(depth, intrinsics, *needed)
    y, x = np.nonzero(wanted)
    own = normals[y, x]

    def neighbours(down: int, across: int) -> np.ndarray:
        return normals[(y + down).clip(0, depth.shape[0] - 1), (x + across).clip(0, depth.shape[1] - 1)]

    around = {(a, b): neighbours(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)}
    bent = np.zeros(depth.shape, bool)
    # The original asks whether the transposed neighbour has a normal, and the weights were trained so.
    bent[y, x] = np.any([(np.vecdot(own, around[a, b]) < _BEND) & around[b, a].any(1) for a, b in around], 0)
    return bent


def _normals(depth: np.ndarray, intrinsics: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Unit normals (N, 3) at pixels y, x; zero where no two adjacent neighbours are known."""
    padded = np.pad(np.where(depth > 0, depth, np.nan), 1, constant_values=np.nan)
    to_ray = np.linalg.inv(intrinsics.astype(np.float64)).T

    def points(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (
            np.stack([columns, rows, np.ones(len(rows))], -1) @ to_ray * padded[rows + 1, columns + 1, None]
        )

    spokes = np.stack([points(y + down, x + across) for down, across in _AROUND]) - points(y, x)
    return _unit(_unit(np.cross(spokes, np.roll(spokes, -1, axis=0))).sum(0))


def _unit(vectors: np.ndarray) -> np.ndarray:
    length = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.divide(vectors, length, out=np.zeros_like(vectors), where=length > 0)


def _filled(depth: np.ndarray, edges: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Fill edges from the nearest source, exactly; a tie goes to the smallest x, then to the smallest y."""
    if not sources.any():
        return depth
    height, width = depth.shape
    rows, far = np.arange(height)[:, None], 2 * (height + width)
    above = np.maximum.accumulate(np.where(sources, rows, -far))
    below = np.minimum.accumulate(np.where(sources, rows, far)[::-1])[::-1]
    nearest_row = np.where(rows - above <= below - rows, above, below)  # within each column
    filled = depth.copy()
    for y in np.flatnonzero(edges.any(1)):
        x = np.flatnonzero(edges[y])
        column = ((x[:, None] - np.arange(width)) ** 2 + (nearest_row[y] - y) ** 2).argmin(1)
        filled[y, x] = depth[nearest_row[y, column], column]
    return filled
