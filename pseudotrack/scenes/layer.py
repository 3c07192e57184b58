"""A moving, deforming surface. Its motion has an inverse in closed form, which is what makes tracks exact.

Three coordinate systems: pixels; the body's, in which the silhouette stands still within the square from
-1 to 1; and the skin's, in which the texture stands still. The skin slides across a body that turns.
"""

from dataclasses import dataclass

import numpy as np

from pseudotrack.scenes.shapes import Shape
from pseudotrack.scenes.textures import Material

Pair = tuple[np.ndarray, np.ndarray]  # x and y, each (T, ...) or broadcastable to it

_ROUNDNESS = 1.3  # the skin of a turning body is foreshortened by cosh of this at the silhouette


@dataclass(frozen=True)
class Layer:
    pose: np.ndarray  # (T, 3, 3): the homography from the bent body to pixels
    bend: np.ndarray  # (T, 2, 3): amplitude, frequency and phase of a wave along each axis
    turn: np.ndarray | None  # (T, 2): how far the skin has slid; None for a flat surface
    gain: np.ndarray  # (T,): brightness
    shape: Shape | None  # None fills the view
    materials: tuple[Material, ...]
    interest: float  # how strongly it attracts queries
    defocus: int = 0  # radius in pixels
    opacity: float = 1  # at 0.5 or less it is a shadow, which tints what lies behind and hides nothing
    wear: np.ndarray | None = None  # (T,): how far the texture has faded into another of the same materials

    def body_to_pixels(self, u: np.ndarray, v: np.ndarray) -> Pair:
        # Two shears, each along one axis by a function of the other, can be undone one after the other.
        u = u + self._wave(0, v)
        return _project(self.pose, u, v + self._wave(1, u))

    def pixels_to_body(self, x: np.ndarray, y: np.ndarray) -> Pair:
        u, v = _project(np.linalg.inv(self.pose), x, y)
        v = v - self._wave(1, u)
        return u - self._wave(0, v), v

    def body_to_skin(self, u: np.ndarray, v: np.ndarray) -> Pair:
        if self.turn is None:
            return u, v
        slide_u, slide_v = _per_frame(self.turn, u)
        return np.sinh(_ROUNDNESS * u.clip(-1.5, 1.5)) / _ROUNDNESS + slide_u, v + slide_v

    def skin_to_body(self, u: np.ndarray, v: np.ndarray) -> Pair:
        """Skin that has gone round the back waits just outside the silhouette."""
        if self.turn is None:
            return u, v
        slide_u, slide_v = _per_frame(self.turn, u)
        return (np.arcsinh(_ROUNDNESS * (u - slide_u)) / _ROUNDNESS).clip(-1.2, 1.2), v - slide_v

    def _wave(self, axis: int, across: np.ndarray) -> np.ndarray:
        amplitude, frequency, phase = _per_frame(self.bend[:, axis], across)
        return amplitude * np.sin(frequency * across + phase)


def _project(homography: np.ndarray, x: np.ndarray, y: np.ndarray) -> Pair:
    a, b, c, d, e, f, g, h, i = _per_frame(homography.reshape(-1, 9), x)
    scale = 1 / np.maximum(g * x + (h * y + i), 1e-3)  # what lies beyond the horizon stays far away
    return (a * x + (b * y + c)) * scale, (d * x + (e * y + f)) * scale


def _per_frame(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The K columns of (T, K), each shaped and typed to broadcast against `like`."""
    return values.T.astype(like.dtype).reshape(values.shape[::-1] + (1,) * (like.ndim - 1))
