"""A video with its geometry, as the network takes it: resized, cleaned, and in the normalised frame.

The normalised frame is the first camera's, with lengths divided by the scene's median distance. The rules
here disagree with each other by fractions of a pixel. The weights were trained that way, so they stay.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.networks.trackeverything.depth_edges import clean_edges
from pseudotrack.tracks import Size

CELL = 4  # pixels along the side of a cell
_NEAR, _FAR = 0.1, 15.0  # depths that count: in metres for the scale, in normalised units for a cell
_LEAST_SHARE_IN_RANGE = 0.05


@dataclass(frozen=True)
class Clip:
    frames: np.ndarray  # (T, H, W, 3) uint8 at the working size
    geometry: Geometry  # cleaned and normalised
    query_frames: np.ndarray  # (N,) int
    query_xyz: np.ndarray  # (N, 3) float32
    scale: float  # one normalised unit in the caller's units
    to_caller: np.ndarray  # (4, 4) from the first camera to the caller's world

    def to_world(self, xyz: np.ndarray) -> np.ndarray:
        """Normalised points (..., 3) in the caller's frame and units."""
        return (self.scale * xyz) @ self.to_caller[:3, :3].T + self.to_caller[:3, 3]

    def point_maps(self, frames: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's point (L, h, w, 3), and whether its depth is one that the network can use (L, h, w)."""
        geometry = self.geometry[frames]
        depth = geometry.depth_maps[:, CELL // 2 :: CELL, CELL // 2 :: CELL]
        xy = _pixels(geometry.size, CELL) + CELL // 2 + 0.5
        points = geometry.unproject(xy, depth.reshape(len(depth), -1))
        return points.reshape(*depth.shape, 3).astype(np.float32), (depth > _NEAR) & (depth < _FAR)


def prepare_clip(frames: np.ndarray, queries: np.ndarray, geometry: Geometry, size: Size) -> Clip:
    if size != geometry.size:
        frames, queries, geometry = resize_inputs(frames, queries, geometry, size)
    depth = np.empty_like(geometry.depth_maps, order="C")
    for t, depth_map in enumerate(geometry.depth_maps):
        depth[t] = clean_edges(np.ascontiguousarray(depth_map), geometry.intrinsics[t])
    to_caller = np.linalg.inv(geometry.extrinsics[0])
    extrinsics = geometry.extrinsics @ to_caller
    scale = _median_distance(Geometry(depth, geometry.intrinsics, extrinsics))
    depth /= scale
    extrinsics[:, :3, 3] /= scale
    normalised = Geometry(depth, geometry.intrinsics, extrinsics)
    query_frames = queries[:, 0].astype(int)
    query_depth = np.array([_query_depth(depth[int(t)], x, y) for t, x, y in queries]).reshape(-1, 1)
    query_xyz = np.empty((len(queries), 3), np.float32)
    for t in np.unique(query_frames):
        own = query_frames == t
        query_xyz[own] = normalised[t : t + 1].unproject(queries[None, own, 1:], query_depth[own].T)[0]
    return Clip(frames, normalised, query_frames, query_xyz, scale, to_caller)


def resize_inputs(
    frames: np.ndarray, queries: np.ndarray, geometry: Geometry, size: Size
) -> tuple[np.ndarray, np.ndarray, Geometry]:
    """Images go edge to edge, but intrinsics and queries from corner pixel to corner pixel."""

    def resize(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)

    def resize_known(depth: np.ndarray) -> np.ndarray:
        known = resize((depth > 0).astype(np.float32))
        return np.where(known > 1e-6, resize(depth) / (known + 1e-6), 0)

    down, across = ((new - 1) / max(old - 1, 1) for new, old in zip(size, geometry.size, strict=True))
    depth = np.stack([resize_known(depth_map) for depth_map in geometry.depth_maps])
    return (
        np.stack([resize(frame) for frame in frames]),
        queries * np.array([1, across, down], np.float32),
        Geometry(depth, np.diag([across, down, 1]) @ geometry.intrinsics, geometry.extrinsics),
    )


def _median_distance(geometry: Geometry) -> float:
    """How far the scene is from the first camera, over every other row and column."""
    depth = geometry.depth_maps[:, ::2, ::2]
    counted = _in_range(depth)
    xy = _pixels(geometry.size, 2)
    distances = [
        np.linalg.norm(geometry[t : t + 1].unproject(xy, depth[t].reshape(1, -1))[0], axis=-1)[mask.ravel()]
        for t, mask in enumerate(counted)
    ]
    return float(np.median(np.concatenate(distances, dtype=np.float32))) if counted.any() else 1.0


def _in_range(depth: np.ndarray) -> np.ndarray:
    """The depths that set the scale.

    The original takes every unit for a metre, and so finds nothing to track in millimetres. Where hardly any
    depth is in its range, we try millimetres, and then the median depth as the unit.
    """
    known = depth > 0
    for unit in (1, 1000):
        counted = (depth > _NEAR * unit) & (depth < _FAR * unit)
        if counted.sum() >= _LEAST_SHARE_IN_RANGE * known.sum():
            return counted
    median = np.median(depth[known])
    return (depth > _NEAR * median) & (depth < _FAR * median)


def _query_depth(depth: np.ndarray, x: float, y: float) -> float:
    row, column = (min(max(round(at), 0), side - 1) for at, side in zip((y, x), depth.shape, strict=True))
    if depth[row, column] > 0:
        return depth[row, column]
    block = depth[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
    return block[block > 0].mean() if block.any() else 1.0


def _pixels(size: Size, step: int) -> np.ndarray:
    """(1, n, 2): x, y of every `step`th pixel, row by row."""
    y, x = np.mgrid[: size[0] : step, : size[1] : step]
    return np.stack([x, y], -1).reshape(1, -1, 2).astype(np.float64)
