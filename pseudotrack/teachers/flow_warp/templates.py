"""The look of points, and three ways to use it: compare, align to a fraction of a pixel, and search.

Every product here is taken point by point, so no result depends on the other points or on threads.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pseudotrack.teachers.patch_grid import Grid, power
from pseudotrack.tracks import inside

_PATCH = Grid(11, 1.5)
_SEARCH_PATCH, _SEARCH_MOVES = Grid(7, 2.5), Grid(17, 2.5)
_SEARCH_REGION = Grid(_SEARCH_PATCH.side + _SEARCH_MOVES.side - 1, 2.5)
_OFFSET_PRODUCTS = (_PATCH.offsets[:, None] * _PATCH.offsets).reshape(9, -1).T
_HAS_NEIGHBOURS = np.abs(_PATCH.offsets[:2, None]) < _PATCH.offsets.max()  # (2, 1, P): along x and y

_CONTRAST_FLOOR = 9  # grey levels of contrast below which patches cannot be told apart by their pattern
_MEAN_SHARE = 0.3  # how much a change of mean colour counts, beside a change of pattern
_NOISE = 3  # grey levels
_INDEPENDENT_SAMPLES = 40  # neighbouring samples err alike, so a patch is worth fewer than it has


@dataclass(frozen=True)
class Templates:
    """N patches of P weighted samples."""

    weights: np.ndarray  # (N, P, 1), summing to 1
    mean: np.ndarray  # (N, 3, 1)
    pattern: np.ndarray  # (N, 3, P), without the mean
    variance: np.ndarray  # (N,)
    slopes: np.ndarray  # (N, 2, 3, P): weighted gradients along x and y
    hessian: np.ndarray  # (N, 6, 6), over the entries of a pose

    @classmethod
    def cut(cls, image: np.ndarray, poses: np.ndarray) -> "Templates":
        colours = _PATCH.colours(image, poses)
        weights = _PATCH.support(colours, radius=4.5, colour_range=60)
        weights[..., 0] *= inside((poses @ _PATCH.offsets).mT, image.shape[:2]) + np.float32(1e-6)
        weights /= weights.sum(axis=1, keepdims=True)
        mean = colours @ weights
        gradients = np.zeros((len(poses), 2, *colours.shape[1:]), np.float32)
        for axis, apart in enumerate((1, _PATCH.side)):
            np.subtract(
                colours[..., 2 * apart :], colours[..., : -2 * apart], gradients[:, axis, :, apart:-apart]
            )
        gradients *= _HAS_NEIGHBOURS / np.float32(2 * _PATCH.step)
        slopes = gradients * (weights.mT[:, None] / 3)
        pattern = colours - mean
        return cls(weights, mean, pattern, power(pattern, weights), slopes, _hessian(gradients, slopes))

    @classmethod
    def joined(cls, parts: list["Templates"]) -> "Templates":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, points: np.ndarray) -> "Templates":
        return Templates(*(array[points] for array in vars(self).values()))

    def mismatch(self, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N,): 0 where the image looks the same, about 1 where it is unrelated, and at most 2."""
        pattern, mean = self._seen(image, poses)
        error = power(pattern - self.pattern, self.weights)
        error += _MEAN_SHARE * np.square(mean - self.mean).mean(axis=(1, 2))
        return np.minimum(error / (self.variance + power(pattern, self.weights) + _CONTRAST_FLOOR**2), 2)

    def align(
        self, image: np.ndarray, poses: np.ndarray, shift: np.ndarray | float, strain: float, iterations: int
    ) -> np.ndarray:
        """Poses that fit the image better, by Gauss-Newton steps.

        The given poses are trusted to `shift` pixels and to a relative `strain`. A patch that fits badly, or
        has no texture in some direction, therefore stays near where it was put.
        """
        prior = np.full((len(poses), 6, 1), strain**-2, np.float32)
        prior[:, 2::3] = 1 / np.square(shift).reshape(-1, 1, 1)
        stiffness, moved = prior * np.eye(6, dtype=np.float32), np.zeros_like(prior)
        for _ in range(iterations):
            residual = self._seen(image, poses)[0] - self.pattern
            error = power(residual, self.weights)[:, None, None]
            limit = np.sqrt(error + 1)  # so that a few samples of another surface cannot pull the patch
            residual = np.maximum(np.minimum(residual, limit), -limit)
            gradient = (np.einsum("nacp,ncp->nap", self.slopes, residual) @ _PATCH.offsets.T).reshape(
                -1, 6, 1
            )
            trust = _INDEPENDENT_SAMPLES / (error + _NOISE**2)
            step = np.linalg.solve(trust * self.hessian + stiffness, -trust * gradient - prior * moved)
            moved += step
            poses = poses + poses[..., :2] @ step.reshape(-1, 2, 3)
        return poses

    def _seen(self, image: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        colours = _PATCH.colours(image, poses)
        mean = colours @ self.weights
        colours -= mean
        return colours, mean


def search_patches(image: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The coarse patches (N, 3, P) that `search` looks for."""
    return _SEARCH_PATCH.colours(image, poses)


def search(patches: np.ndarray, image: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`poses`, each moved by up to 20 pixels to where its patch fits best. Short moves are favoured."""
    count, side, moves = len(poses), _SEARCH_PATCH.side, _SEARCH_MOVES.side
    weights = _SEARCH_PATCH.support(patches, radius=6, colour_range=30)
    weights /= weights.sum(axis=1, keepdims=True)
    # The weighted squared difference, multiplied out, is one correlation over colours and their squared norm.
    region = _SEARCH_REGION.sample(image, poses).astype(np.float32)
    region[..., 3] = np.square(region) @ np.array([1, 1, 1, 0], np.float32)
    kernel = np.concatenate([-2 * weights * patches.mT, weights], axis=-1).reshape(count, side, -1)
    strips = sliding_window_view(region.reshape(count, _SEARCH_REGION.side, -1), 4 * side, axis=2)[:, :, ::4]
    by_row = (kernel @ strips.reshape(count, -1, 4 * side).mT).reshape(count, side, -1)
    error = sum(by_row[:, row, row * moves : (row + moves) * moves] for row in range(side))
    error += 3 * (power(patches, weights)[:, None] + _NOISE**2)
    best = (error * (1 + _SEARCH_MOVES.squared_distance / 800)).argmin(axis=1)
    return np.concatenate([poses[..., :2], poses @ _SEARCH_MOVES.offsets.T[best, :, None]], axis=-1)


def _hessian(gradients: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    count = len(slopes)
    products = np.einsum("nacp,nbcp->nabp", gradients, slopes).reshape(count, 4, -1)
    moments = (products @ _OFFSET_PRODUCTS).reshape(-1, 2, 2, 3, 3).swapaxes(2, 3).reshape(-1, 6, 6)
    # Whatever only changes a patch's mean colour says nothing about its pose.
    means = (slopes.reshape(count, 6, -1) @ _PATCH.offsets.T).reshape(-1, 2, 3, 3).mT.reshape(-1, 6, 3)
    return moments - 3 * means @ means.mT
