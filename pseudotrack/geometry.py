"""Depth and cameras for the frames of a video.

Cameras have OpenCV's axes (x right, y down, z forward), with pixel centres on whole numbers. Depth is
measured along z, in the unit of the cameras' translations.
"""

from dataclasses import dataclass

import numpy as np

from pseudotrack.errors import UsageError
from pseudotrack.tracks import Size

SAME_SURFACE = 1.08  # neighbouring depths that differ by a larger factor lie across an edge
_NOTICEABLE = 0.01  # relative disagreement between depth maps
_RIGID_TOLERANCE = 5e-3  # admits rotations printed with three decimals


@dataclass(frozen=True, eq=False)
class Geometry:
    """What places each pixel of T frames in the world.

    One matrix may stand for all frames, and extrinsics may lack their last row. Depth that is not finite
    and positive is unknown. Depth is None only in a sample that was stored without it.
    """

    depth: np.ndarray | None  # (T, H, W) float32, 0 where unknown
    intrinsics: np.ndarray  # (T, 3, 3) float64
    extrinsics: np.ndarray  # (T, 4, 4) float64, from the world to the camera

    def __post_init__(self) -> None:
        depth = None if self.depth is None else _checked_depth(self.depth)
        intrinsics, extrinsics = checked_cameras(
            self.intrinsics, self.extrinsics, None if depth is None else len(depth)
        )
        for name, value in {"depth": depth, "intrinsics": intrinsics, "extrinsics": extrinsics}.items():
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.extrinsics)

    def __getitem__(self, frames: slice | np.ndarray | list[int]) -> "Geometry":
        """Select frames as in NumPy: `geometry[::2]`, `geometry[[3, 4, 7]]`."""
        depth = None if self.depth is None else self.depth[frames]
        return Geometry(depth, self.intrinsics[frames], self.extrinsics[frames])

    @property
    def depth_maps(self) -> np.ndarray:
        """`depth`, for work that cannot do without it."""
        if self.depth is None:
            raise UsageError("This geometry has no depth. Label with geometry.store_depth=true to keep it.")
        return self.depth

    @property
    def size(self) -> Size:
        return self.depth_maps.shape[1], self.depth_maps.shape[2]

    def check_fits(self, frames: np.ndarray) -> None:
        """Refuse geometry that is not that of these frames (T, H, W, 3), or that places nothing."""
        check_extent(len(self), self.size, len(frames), (frames.shape[1], frames.shape[2]))
        farthest = self.depth_maps.max()
        if not farthest:
            raise UsageError("No depth is above 0. Depth is the distance in front of the camera.")
        if np.abs(self.extrinsics[:, :3, 3]).max() > 1e4 * farthest:
            raise UsageError(
                "The cameras are over 10,000 times further from the origin than from the scene, which "
                "float32 tracks cannot resolve. Move the origin near them, and use one unit for both."
            )
        self.check_cameras_explain_depth()

    def check_cameras_explain_depth(self) -> None:
        """Catch two mix-ups that would give plausible but wrong tracks.

        Each is reported only if the depth maps disagree as they stand, and agree far better with it undone.
        """
        as_given = _disagreement(self.depth_maps, self.intrinsics, self.extrinsics)
        if not as_given > _NOTICEABLE:
            return
        in_millimetres, inverted = self.extrinsics.copy(), np.linalg.inv(self.extrinsics)
        in_millimetres[:, :3, 3] *= 1000
        mix_ups = {
            "The depth seems to be in millimetres and the cameras in metres. Use one unit.": in_millimetres,
            "The extrinsics seem to go from the camera to the world. Invert them.": inverted,
        }
        for message, extrinsics in mix_ups.items():
            if _disagreement(self.depth_maps, self.intrinsics, extrinsics) < as_given / 5:
                raise UsageError(message)

    def resized(self, size: Size) -> "Geometry":
        """The geometry of the frames resized edge to edge, as `tracks.rescale` moves positions."""
        depth = np.stack([resize_depth(frame, size) for frame in self.depth_maps])
        return Geometry(depth, resize_intrinsics(self.intrinsics, self.size, size), self.extrinsics)

    def cropped(self, top: int, left: int, size: Size) -> "Geometry":
        shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        depth = self.depth_maps[:, top : top + size[0], left : left + size[1]].copy()
        return Geometry(depth, shift @ self.intrinsics, self.extrinsics)

    def to_camera(self, xyz: np.ndarray) -> np.ndarray:
        """World points (T, N, 3) in each frame's own camera coordinates."""
        return xyz @ self.extrinsics[:, :3, :3].mT + self.extrinsics[:, None, :3, 3]

    def project(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions (T, N, 2) and depths (T, N) of world points (T, N, 3). Behind the camera, depth <= 0."""
        rays = self.to_camera(xyz) @ self.intrinsics.mT
        return rays[..., :2] / np.maximum(rays[..., 2:], 1e-9), rays[..., 2]

    def unproject(self, xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """The world points (T, N, 3) that lie at depths (T, N) behind positions (T, N, 2)."""
        rays = np.concatenate([xy, np.ones_like(xy[..., :1])], -1) @ np.linalg.inv(self.intrinsics).mT
        to_world = np.linalg.inv(self.extrinsics)
        return (rays * depth[..., None]) @ to_world[:, :3, :3].mT + to_world[:, None, :3, 3]


def check_extent(count: int, size: Size, video_count: int, video_size: Size) -> None:
    if count != video_count:
        raise UsageError(f"The geometry has {count} frames, but the video has {video_count}.")
    if tuple(size) != tuple(video_size):
        raise UsageError(
            f"The depth is {size[1]} wide and {size[0]} high, but the video's frames are {video_size[1]} "
            f"wide and {video_size[0]} high. Depth and intrinsics must be those of the upright frames."
        )


def resize_intrinsics(intrinsics: np.ndarray, source: Size, target: Size) -> np.ndarray:
    across, down = target[1] / source[1], target[0] / source[0]
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]]) @ intrinsics


def resize_depth(depth: np.ndarray, size: Size) -> np.ndarray:
    """Resize one map (H, W). Planes stay exact, and no depth is invented across an edge or a hole."""
    depth = _checked_depth(depth[None])[0]
    for length in size:  # the transposition makes the second pass work on columns
        if length != len(depth):
            at = np.clip((np.arange(length) + 0.5) * len(depth) / length - 0.5, 0, len(depth) - 1)
            before, after = depth[np.floor(at).astype(int)], depth[np.ceil(at).astype(int)]
            share = (at % 1).astype(np.float32)[:, None]
            smooth = np.maximum(before, after) < SAME_SURFACE * np.minimum(before, after)
            depth = np.where(share < 0.5, before, after)
            # On a plane it is inverse depth that is linear in the image.
            np.divide(before * after, share * before + (1 - share) * after, out=depth, where=smooth)
        depth = np.ascontiguousarray(depth.T)
    return depth


def checked_cameras(
    intrinsics: np.ndarray, extrinsics: np.ndarray, count: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Pinhole intrinsics (T, 3, 3) and rigid extrinsics (T, 4, 4), for `count` frames if that is known."""
    intrinsics = _matrices("intrinsics", intrinsics, [(3, 3)])
    extrinsics = _matrices("extrinsics", extrinsics, [(4, 4), (3, 4)])
    count = max(len(intrinsics), len(extrinsics)) if count is None else count
    for name, matrices in {"intrinsics": intrinsics, "extrinsics": extrinsics}.items():
        if len(matrices) not in (1, count):
            raise UsageError(f"There are {len(matrices)} {name} for {count} frames. Give one, or one each.")
    if extrinsics.shape[1] == 3:
        extrinsics = np.concatenate([extrinsics, np.tile(np.eye(4)[3], (len(extrinsics), 1, 1))], axis=1)

    focal, rotation = intrinsics[:, [0, 1], [0, 1]], extrinsics[:, :3, :3]
    _require(focal > 1e-6, "intrinsics", "are singular or mirrored: fx and fy must be above 0")
    pinhole = np.isclose(intrinsics[:, [1, 2, 2, 2], [0, 0, 1, 2]], [0, 0, 0, 1], atol=1e-6)
    _require(pinhole, "intrinsics", "are not [[fx, s, cx], [0, fy, cy], [0, 0, 1]]: singular or transposed")
    last_row = np.isclose(extrinsics[:, 3], [0, 0, 0, 1], atol=1e-5)
    _require(last_row, "extrinsics", "are not rigid: the last row must be 0, 0, 0, 1 (not the last column)")
    orthonormal = np.abs(rotation @ rotation.mT - np.eye(3)) < _RIGID_TOLERANCE
    _require(orthonormal, "extrinsics", "are not rigid: they scale or shear")
    _require(np.linalg.det(rotation) > 0, "extrinsics", "are not rigid: they mirror")
    return np.broadcast_to(intrinsics, (count, 3, 3)), np.broadcast_to(extrinsics, (count, 4, 4))


def _disagreement(depth: np.ndarray, intrinsics: np.ndarray, extrinsics: np.ndarray) -> float:
    """The median relative error of depth carried a few frames on by the cameras; NaN if it cannot be told."""
    count, height, width = depth.shape
    gap = min(count - 1, 10)
    start = np.linspace(0, count - 1 - gap, 3).astype(int)
    y, x = np.mgrid[: height : height // 16 + 1, : width : width // 16 + 1].reshape(2, -1)
    before = depth[start[:, None], y, x]
    cameras = Geometry(None, intrinsics, extrinsics)
    xy, carried = cameras[start + gap].project(cameras[start].unproject(np.stack([x, y], -1)[None], before))
    pixels = xy.round().clip(0, (width - 1, height - 1)).astype(int)
    after = depth[start[:, None] + gap, pixels[..., 1], pixels[..., 0]]
    compared = (before > 0) & (after > 0) & (np.abs(xy - pixels) <= 0.5).all(-1)
    if compared.sum() < 50 or not np.ptp(before, axis=1).any():  # a flat wall agrees with many motions
        return np.nan
    return float(np.median(np.abs(carried[compared] / after[compared] - 1)))


def _checked_depth(depth: np.ndarray) -> np.ndarray:
    depth = _numbers("depth", depth, np.float32)
    if depth.ndim == 4 and depth.shape[-1] == 1:
        depth = depth[..., 0]
    if depth.ndim != 3 or not depth.size:
        raise UsageError(f"depth must be (T, H, W), not {depth.shape}.")
    if depth.min() >= 0 and depth.max() < np.inf:  # false if there is a NaN
        return depth
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(0))


def _matrices(name: str, values: np.ndarray, shapes: list[tuple[int, int]]) -> np.ndarray:
    matrices = _numbers(name, values, np.float64)
    if matrices.ndim > 3 or matrices.shape[-2:] not in shapes:
        raise UsageError(f"{name} must be {shapes[0]}, or that for each frame, not {matrices.shape}.")
    matrices = matrices.reshape(-1, *matrices.shape[-2:])
    _require(np.isfinite(matrices), name, "hold NaN or infinity")
    return matrices


def _numbers(name: str, values: np.ndarray, dtype: type) -> np.ndarray:
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be an array of numbers.") from None


def _require(holds: np.ndarray, name: str, fault: str) -> None:
    """`holds` has one entry, or one array, for each frame."""
    if not holds.all():
        raise UsageError(f"The {name} of frame {np.argwhere(~holds)[0, 0]} {fault}.")
