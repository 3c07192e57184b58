"""The look of points, and three ways to use it: compare, align to a fraction of a pixel, and search.

A pose is an affine map (N, 2, 3) from offsets in a patch to pixels of an image: its last column is the
position. Every product here is taken point by point, so no result depends on the other points or on threads.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pseudotrack.teachers.images import inside, sample, square

_RADIUS, _STEP = 5, 1.5  # 11 x 11 samples, 1.5 pixels apart
_COLOUR_SCALE = 60  # grey levels from the centre's colour at which a sample's weight falls to 1 / e
_CONTRAST_FLOOR = 9  # grey levels of contrast below which patches cannot be told apart by their pattern
_MEAN_SHARE = 0.3  # how much a change of mean colour counts, beside a change of pattern
_NOISE = 3  # grey levels
_INDEPENDENT_SAMPLES = 40  # neighbouring samples err alike, so a patch is worth fewer than it has

_SEARCH_RADIUS, _SEARCH_REACH, _SEARCH_STEP = 3, 9, 2.5
_SEARCH_COLOUR_SCALE = 30


def poses_at(xy: np.ndarray) -> np.ndarray:
    """Upright, unscaled poses at positions (N, 2)."""
    poses = np.tile(np.eye(2, 3, dtype=np.float32), (len(xy), 1, 1))
    poses[..., 2] = xy
    return poses


@dataclass(frozen=True)
class Templates:
    """N patches of P samples. A sample counts the less, the farther it is from the centre in place or colour."""

    weights: np.ndarray  # (N, P, 1), summing to 1
    mean: np.ndarray  # (N, 3, 1)
    pattern: np.ndarray  # (N, 3, P), without the mean
    variance: np.ndarray  # (N,)
    slopes: np.ndarray  # (N, 2, 3, P): weighted gradients along x and y
    hessian: np.ndarray  # (N, 6, 6), over the entries of a pose

    @classmethod
    def cut(cls, image: np.ndarray, poses: np.ndarray) -> "Templates":
        count, side = len(poses), 2 * _RADIUS + 3
        wide = _colours(image, poses, _RIMMED_BASIS).reshape(count, 3, side, side)
        colours = wide[..., 1:-1, 1:-1].reshape(count, 3, -1)
        gradients = np.stack(
            [wide[..., 1:-1, 2:] - wide[..., 1:-1, :-2], wide[..., 2:, 1:-1] - wide[..., :-2, 1:-1]], axis=1
        ).reshape(count, 2, 3, -1) / (2 * _STEP)
        weights = _support(
            colours, _NEARNESS * inside(_places(poses, _BASIS), image.shape[:2]), _COLOUR_SCALE
        )
        mean = colours @ weights
        pattern = colours - mean
        slopes = gradients * weights[:, None, None, :, 0] / 3
        return cls(weights, mean, pattern, _power(pattern, weights), slopes, _hessian(gradients, slopes))

    def __getitem__(self, points: np.ndarray) -> "Templates":
        return Templates(*(getattr(self, field.name)[points] for field in fields(self)))

    @staticmethod
    def joined(parts: list["Templates"]) -> "Templates":
        return Templates(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Templates))
        )

    def mismatch(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N,): 0 where the image looks the same, about 1 where it is unrelated, and at most 2."""
        pattern, mean = self._seen(image, poses)
        error = _power(pattern - self.pattern, self.weights)
        error += _MEAN_SHARE * np.square(mean - self.mean).mean(axis=(1, 2))
        return np.minimum(error / (self.variance + _power(pattern, self.weights) + _CONTRAST_FLOOR**2), 2)

    def align(
        self, image: np.ndarray, poses: np.ndarray, shift: np.ndarray | float, strain: float, iterations: int
    ) -> np.ndarray:
        """Poses that fit the image better, by Gauss-Newton steps.

        The given poses are trusted to `shift` pixels and to a relative `strain`. A patch that fits badly, or
        has no texture in some direction, therefore stays near where it was put.
        """
        prior = np.full((len(poses), 6, 1), strain**-2, np.float32)
        prior[:, 2::3] = np.reshape(shift, (-1, 1, 1)) ** -2.0
        moved = np.zeros_like(prior)
        for _ in range(iterations):
            residual = self._seen(image, poses)[0] - self.pattern
            error = _power(residual, self.weights)[:, None, None]
            limit = np.sqrt(error + 1)  # so that a few samples of another surface cannot pull the patch
            residual = np.maximum(np.minimum(residual, limit), -limit)
            gradient = (np.einsum("nacp,ncp->nap", self.slopes, residual) @ _BASIS).reshape(-1, 6, 1)
            trust = _INDEPENDENT_SAMPLES / (error + _NOISE**2)
            step = np.linalg.solve(trust * self.hessian + prior * _EYE, -trust * gradient - prior * moved)
            moved += step
            poses = poses + poses[..., :2] @ step.reshape(-1, 2, 3)
        return poses

    def _seen(self, image: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        colours = _colours(image, poses, _BASIS)
        mean = colours @ self.weights
        return colours - mean, mean


def search_patches(image: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The coarse patches (N, 3, P) that `search` looks for."""
    return _colours(image, poses, _SEARCH_BASIS)


def search(patches: np.ndarray, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`poses`, each moved to the place within 22 pixels where its patch fits best. Nearer places are favoured."""
    count, side, places = len(poses), 2 * _SEARCH_RADIUS + 1, 2 * _SEARCH_REACH + 1
    weights = _support(patches, _SEARCH_NEARNESS, _SEARCH_COLOUR_SCALE)
    region = sample(image, _places(poses, _REGION_BASIS)).astype(np.float32)
    # The weighted squared difference, multiplied out, is one correlation over colours and their squared norm.
    region = np.concatenate([region, np.square(region) @ np.ones((3, 1), np.float32)], axis=-1)
    kernel = np.concatenate([-2 * weights * patches.mT, weights], axis=-1).reshape(count, side, -1)
    strips = sliding_window_view(region.reshape(count, places + side - 1, -1), 4 * side, axis=2)[:, :, ::4]
    by_row = (kernel @ strips.reshape(count, -1, 4 * side).mT).reshape(count, side, -1, places)
    error = sum(by_row[:, row, row : row + places] for row in range(side)).reshape(count, -1)
    error += 3 * (_power(patches, weights)[:, None] + _NOISE**2)
    found = poses.copy()
    found[..., 2:] = poses @ _MOVES[(error * _MOVE_PENALTY).argmin(axis=1), :, None]
    return found


def _places(poses: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return basis @ poses.mT


def _colours(image: np.ndarray, poses: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return sample(image, _places(poses, basis)).mT.astype(np.float32, order="C")


def _support(colours: np.ndarray, nearness: np.ndarray, scale: float) -> np.ndarray:
    """Weights (N, P, 1) that favour the samples likely to lie on the centre's own surface."""
    distance = np.abs(colours - colours[..., colours.shape[-1] // 2, None]).mean(axis=1)
    weights = nearness * np.exp(-distance / scale) + 1e-6
    return (weights / weights.sum(axis=1, keepdims=True))[..., None]


def _power(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("ncp,ncp,np->n", values, values, weights[..., 0]) / 3


def _hessian(gradients: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    products = np.einsum("nacp,nbcp->nabp", gradients, slopes).reshape(len(slopes), 4, -1)
    moments = (products @ _BASIS_PRODUCTS).reshape(-1, 2, 2, 3, 3).swapaxes(2, 3).reshape(-1, 6, 6)
    # Whatever only changes a patch's mean colour says nothing about its pose.
    means = (slopes.reshape(len(slopes), 6, -1) @ _BASIS).reshape(-1, 2, 3, 3).mT.reshape(-1, 6, 3)
    return moments - 3 * means @ means.mT


def _basis(radius: int, step: float) -> np.ndarray:
    """A square of offsets as rows (P, 3) of x, y, 1."""
    return np.pad(square(radius, step), ((0, 0), (0, 1)), constant_values=1)


def _squared_lengths(basis: np.ndarray) -> np.ndarray:
    return np.square(basis[:, :2]).sum(axis=1)


_EYE = np.eye(6, dtype=np.float32)
_BASIS, _RIMMED_BASIS = _basis(_RADIUS, _STEP), _basis(_RADIUS + 1, _STEP)
_BASIS_PRODUCTS = (_BASIS[:, :, None] * _BASIS[:, None]).reshape(-1, 9)
_NEARNESS = np.exp(-_squared_lengths(_BASIS) / (2 * 4.5**2))
_SEARCH_BASIS = _basis(_SEARCH_RADIUS, _SEARCH_STEP)
_SEARCH_NEARNESS = np.exp(-_squared_lengths(_SEARCH_BASIS) / (2 * 6.0**2))
_REGION_BASIS = _basis(_SEARCH_RADIUS + _SEARCH_REACH, _SEARCH_STEP)
_MOVES = _basis(_SEARCH_REACH, _SEARCH_STEP)
_MOVE_PENALTY = 1 + _squared_lengths(_MOVES) / 800
