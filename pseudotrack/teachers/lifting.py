"""3D tracks from any 2D tracker, by reading depth under its tracks.

Trackers like corners, and corners lie on depth edges, where half a pixel of error reads the wrong surface.
So each point is walked outward from its query, and reads the surface on which it was last seen.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pseudotrack.geometry import SAME_SURFACE, Geometry
from pseudotrack.teachers.protocol import declared_info
from pseudotrack.tracks import Tracks

_PATCH = np.stack(np.meshgrid(np.arange(-1, 3), np.arange(-1, 3)), -1).reshape(-1, 2)  # 4 x 4, as x, y
_COMPASS = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])
_SURROUNDINGS = np.concatenate([radius * _COMPASS for radius in (4, 12, 36, 96)])
_EDGE = np.log(SAME_SURFACE)
_STEP = np.log(1.12)  # a larger change of depth between frames suggests another surface
_UNSEEN_STEP = 0.02  # added to that for each frame in which the point could not be measured
_MOVING = 0.025  # a dynamic point strays from its median position by this share of its depth


def track_with_geometry(tracker: Any, frames: np.ndarray, queries: np.ndarray, geometry: Geometry) -> Tracks:
    """Any tracker's tracks in 3D too, even if the tracker has never heard of geometry."""
    geometry.check_fits(frames)
    options = {"geometry": geometry} if declared_info(tracker).takes_geometry else {}
    tracks = tracker.track(frames, queries, **options)
    if tracks.xyz is None:
        return lift(tracks, queries, geometry)
    if tracks.dynamic is None:
        return replace(tracks, dynamic=_moves(tracks.xyz, geometry.to_camera(tracks.xyz)[..., 2]))
    return tracks


def lift(tracks: Tracks, queries: np.ndarray, geometry: Geometry) -> Tracks:
    """Add `xyz` and `dynamic`. A point that is hidden, or whose depth is in doubt, is NaN."""
    xy = np.where(tracks.visible[..., None], tracks.xy, np.nan)
    query_frames = queries[:, 0].astype(int)
    forward = _depth_along(xy, query_frames, geometry)
    backward = _depth_along(xy[::-1], len(xy) - 1 - query_frames, geometry[::-1])[::-1]
    depth = np.where(np.isnan(forward), backward, forward)
    xyz = geometry.unproject(xy, depth)
    return replace(tracks, xyz=xyz.astype(np.float32), dynamic=_moves(xyz, depth))


def _depth_along(xy: np.ndarray, query_frames: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Depth (T, N) of tracks (T, N, 2) from each one's query frame onward, NaN where it is unknown."""
    height, width = geometry.size
    in_view = (xy >= -1) & (xy <= (width, height))
    depth = np.full(xy.shape[:2], np.nan)
    last_seen = np.full((xy.shape[1], 3), np.nan)
    allowed = np.full(xy.shape[1], _STEP)
    astray = np.zeros(xy.shape[1], bool)
    for t, depth_map in enumerate(geometry.depth_maps):
        camera = geometry[t : t + 1]
        live = np.flatnonzero(in_view[t].all(1) & (query_frames <= t))
        expected = camera.to_camera(last_seen[None, live])[0, :, 2]
        expected[expected <= 0] = np.nan
        found = _read_surface(depth_map, xy[t, live], expected)

        # After a jump, the old surface still being nearby means that the track slid off it or went behind
        # something. If the surroundings jumped too, the surface itself has moved.
        around = _gather(depth_map, np.rint(xy[t, live, None]) + _SURROUNDINGS)
        still_there = (_log_ratio(around, expected[:, None]) < _EDGE).any(1)
        jumped = _log_ratio(found, expected) > allowed[live]
        astray[live] = np.where(np.isnan(found), astray[live], jumped & (still_there | astray[live]))

        depth[t, live] = np.where(astray[live], np.nan, found)
        lifted = ~np.isnan(depth[t])
        last_seen[lifted] = camera.unproject(xy[None, t, lifted], depth[None, t, lifted])[0]
        allowed = np.where(lifted, _STEP, allowed + _UNSEEN_STEP * (~astray & (query_frames <= t)))
    return depth


def _read_surface(depth_map: np.ndarray, xy: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Depth (N,) at positions (N, 2), on one surface: beside an edge, the one nearer to `expected`."""
    pixels = np.floor(xy[:, None]) + _PATCH
    patch = _gather(depth_map, pixels)
    offsets = np.abs(pixels - xy[:, None])
    distance = np.linalg.norm(offsets, axis=-1)
    surprise = np.nan_to_num(np.minimum(_log_ratio(patch, expected[:, None]) / _STEP, 1))
    cost = np.where(np.isnan(patch), np.inf, distance + 4 * surprise)
    rows = np.arange(len(xy))
    anchor = patch[rows, cost.argmin(1)]

    same = _log_ratio(patch, anchor[:, None]) < _EDGE
    weights = np.maximum(1 - offsets, 0).prod(-1) * same
    # The anchor's small weight decides only where none of the four nearest pixels lies on its surface.
    depth = (weights.sum(1) + 1e-9) / (np.nansum(weights / patch, axis=1) + 1e-9 / anchor)

    # In a hole between two surfaces, with no history to go by, either could be the right one.
    in_hole = np.isnan(patch[rows, distance.argmin(1)])
    two_surfaces = (~same & ~np.isnan(patch)).any(1)
    return np.where(in_hole & two_surfaces & np.isnan(expected), np.nan, depth)


def _gather(depth_map: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Depth at whole pixels (..., 2), clamped to the image; NaN where it is unknown."""
    x, y = np.moveaxis(pixels.astype(int), -1, 0)
    depth = depth_map[y.clip(0, depth_map.shape[0] - 1), x.clip(0, depth_map.shape[1] - 1)]
    return np.where(depth > 0, depth.astype(np.float64), np.nan)


def _log_ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(np.log(first / second))


def _moves(xyz: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(T, N): the tracks (T, N, 3) that move in the world. A stray fifth of their entries does not count."""
    known = ~np.isnan(depth)
    centre = np.ma.median(np.ma.masked_invalid(xyz), axis=0).filled(np.nan)
    far = np.linalg.norm(xyz - centre, axis=-1) > _MOVING * depth
    return np.tile(far.sum(0) > 0.2 * known.sum(0), (len(xyz), 1))
