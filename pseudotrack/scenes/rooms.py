"""RGB-D scenes: a camera wanders through a room of still and tumbling boxes. Lengths are in metres.

Everything is ray-cast, so depth, tracks and occlusions are exact. All motion repeats after `period` frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pseudotrack.geometry import Geometry
from pseudotrack.scenes.textures import paint, random_material
from pseudotrack.tracks import Size, Tracks, VisibilityRule, inside

_HALF_ROOM = np.array([3.0, 1.3, 4.0])  # y points down, so the floor is at y = 1.3
_STILL_BOXES = 4
_TEXTURE_SIDE = 384
_TYPICAL_DEPTH = 3.0  # where a texel covers a pixel


@dataclass(frozen=True)
class Box:
    half_size: np.ndarray  # (3,)
    poses: np.ndarray  # (T, 4, 4) from the box to the world
    texture: np.ndarray
    hollow: bool = False  # the room, which is seen from inside

    def hit(self, t: int, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How many lengths of each ray (3, n) away the box is; infinite where it is missed."""
        start, rays = self.to_local(t, origin[:, None]), self.poses[t, :3, :3].T @ rays
        with np.errstate(divide="ignore", invalid="ignore"):
            middle, reach = -start / rays, self.half_size[:, None] / np.abs(rays)
            enters, leaves = np.fmax.reduce(middle - reach), np.fmin.reduce(middle + reach)
        return leaves if self.hollow else np.where((enters > 0) & (enters <= leaves), enters, np.inf)

    def to_local(self, t: int, points: np.ndarray) -> np.ndarray:
        return self.poses[t, :3, :3].T @ (points - self.poses[t, :3, 3:])

    def texture_places(self, t: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where surface points (3, n) lie on the texture, in metres (2, n), and their face's brightness."""
        local = self.to_local(t, points)
        axis = np.abs(local / self.half_size[:, None]).argmax(0)
        return np.take_along_axis(local, (axis + np.array([[1], [2]])) % 3, 0) + 1 + axis, 1 - 0.15 * axis


class Room:
    """A rendered clip, `frames` (T, H, W, 3) with `geometry`, that knows the true track of any point."""

    def __init__(
        self, rng: np.random.Generator, frames: int, size: Size, *, period: float = 120, moving: int = 3
    ) -> None:
        phase = 2 * np.pi * np.arange(frames) / period
        self._boxes = [Box(_HALF_ROOM, np.tile(np.eye(4), (frames, 1, 1)), _texture(rng), hollow=True)]
        self._boxes += [_still_box(rng, frames) for _ in range(_STILL_BOXES)]
        self._boxes += [_tumbling_box(rng, phase) for _ in range(moving)]
        focal = rng.uniform(0.8, 1.1) * max(size)
        self._intrinsics = np.array([[focal, 0, (size[1] - 1) / 2], [0, focal, (size[0] - 1) / 2], [0, 0, 1]])
        self._cameras = _poses(
            _sway(rng, phase, (0.06, 0.3, 0.05)) + np.array([-0.15, 0, 0]),
            _sway(rng, phase, (0.6, 0.15, 0.5)) + np.array([0, 0, -1]),
        )
        self.moving_boxes = self._boxes[1 + _STILL_BOXES :]
        self.frames = np.empty((frames, *size, 3), np.uint8)
        self._shows_motion = np.empty((frames, *size), bool)
        depth = np.empty((frames, *size), np.float32)
        for t in range(frames):
            self.frames[t], depth[t], self._shows_motion[t] = self._render(t, size)
        self.geometry = Geometry(depth, self._intrinsics, np.linalg.inv(self._cameras))

    def random_queries(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(N, 3): half in frame 0 and the rest anywhere, a third on moving boxes if any are in view."""
        frames, height, width = self._shows_motion.shape
        queries = np.empty((count, 3), np.float32)
        for number in range(count):
            t = rng.integers(frames) if number % 2 else 0
            wanted = self._shows_motion[t] == (number % 3 == 0)
            y, x = divmod(rng.choice(np.flatnonzero(wanted) if wanted.any() else height * width), width)
            queries[number] = t, x + rng.uniform(-0.49, 0.49), y + rng.uniform(-0.49, 0.49)
        return queries

    def true_tracks(self, queries: np.ndarray) -> Tracks:
        """With `xyz` and `dynamic`, and with positions also where a point is hidden."""
        xyz = np.empty((len(self.frames), len(queries), 3))
        dynamic = np.empty(xyz.shape[:2], bool)
        for number, (t, x, y) in enumerate(queries):
            spot, _, (owner,) = self._seen_at(int(t), np.array([x]), np.array([y]))
            box = self._boxes[owner]
            xyz[:, number] = box.poses[:, :3, :3] @ box.to_local(int(t), spot)[:, 0] + box.poses[:, :3, 3]
            dynamic[:, number] = owner > _STILL_BOXES
        xy, depth = self.geometry.project(xyz)
        in_view = (depth > 0) & inside(xy, self.geometry.size)
        first_hit = np.array([self._seen_at(t, *positions.T)[1] for t, positions in enumerate(xy)])
        visible = in_view & (first_hit > depth - 1e-6)
        return VisibilityRule().tracks(xy, visible, xyz=xyz.astype(np.float32), dynamic=dynamic)

    def _seen_at(self, t: int, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The world points (3, n) that frame t shows at these positions, their depths, and their boxes."""
        camera = self._cameras[t]
        rays = camera[:3, :3] @ np.linalg.inv(self._intrinsics) @ np.stack([x, y, np.ones_like(x)])
        depths = np.array([box.hit(t, camera[:3, 3], rays) for box in self._boxes])
        depth = depths.min(0)
        return camera[:3, 3:] + rays * depth, depth, depths.argmin(0)

    def _render(self, t: int, size: Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y, x = np.indices(size).reshape(2, -1)
        points, depth, owner = self._seen_at(t, x, y)
        image = np.empty((len(depth), 3), np.float32)
        for number in np.unique(owner):
            own, box = owner == number, self._boxes[number]
            places = np.zeros((2, len(depth)), np.float32)
            places[:, own], light = box.texture_places(t, points[:, own])
            u, v = places.reshape(2, *size) * float(self._intrinsics[0, 0] / _TYPICAL_DEPTH)
            colours = cv2.remap(box.texture, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            image[own] = colours.reshape(-1, 3)[own] * light[:, None]
        softened = cv2.GaussianBlur(image.reshape(*size, 3), (3, 3), 0.6)  # as a lens does
        return softened, depth.reshape(size), owner.reshape(size) > _STILL_BOXES


def _texture(rng: np.random.Generator) -> np.ndarray:
    materials = tuple(random_material(rng, saturation=1, contrast=0.8) for _ in range(2))
    return paint(rng, materials, (_TEXTURE_SIDE, _TEXTURE_SIDE))


def _still_box(rng: np.random.Generator, frames: int) -> Box:
    half_size = rng.uniform(0.2, (0.5, 0.8, 0.5))
    place = [rng.uniform(-2.2, 2.2), _HALF_ROOM[1] - half_size[1], rng.uniform(2.2, 3.3)]
    pose = _poses(np.array([[0, rng.uniform(0, np.pi), 0]]), np.array([place]))
    return Box(half_size, pose.repeat(frames, 0), _texture(rng))


def _tumbling_box(rng: np.random.Generator, phase: np.ndarray) -> Box:
    turns = _sway(rng, phase, (0.6, 0.6, 0.6)) + rng.normal(0, 1, 3)
    places = _sway(rng, phase, (0.9, 0.3, 0.4)) + rng.uniform((-0.7, -0.1, 1.3), (0.7, 0.7, 2))
    return Box(rng.uniform(0.15, 0.33, 3), _poses(turns, places), _texture(rng))


def _sway(rng: np.random.Generator, phase: np.ndarray, reach: tuple[float, float, float]) -> np.ndarray:
    """(T, 3): a closed, smooth path within `reach` of zero."""
    angles = phase[:, None] * rng.integers(1, 3, 3) + rng.uniform(0, 2 * np.pi, 3)
    return np.sin(angles) * rng.uniform(0.5, 1, 3) * reach


def _poses(turns: np.ndarray, places: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = [cv2.Rodrigues(turn)[0] for turn in turns], places
    return poses
