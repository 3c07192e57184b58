"""What a scene holds and how it moves: a camera, scenery at several depths, and jointed subjects.

Lengths are in half frames from the centre of the view. Time is in frames of ordinary video, and the scene
is laid out at time 0.
"""

from dataclasses import replace

import numpy as np

from pseudotrack.scenes import shapes
from pseudotrack.scenes.layer import Layer
from pseudotrack.scenes.textures import Material, random_material
from pseudotrack.tracks import Size

_FREQUENCIES = np.array([0.02, 0.06, 0.2, 0.6])  # radians per frame
_AMPLITUDES = np.array([1, 0.3, 0.07, 0.013])


class Stage:
    tripod_share = 0.06
    aimed_share = 0.0  # of the candidate queries, which aim at a part however small, often at its tip

    def __init__(self, rng: np.random.Generator, times: np.ndarray, size: Size, speed: float) -> None:
        self.rng, self.times = rng, times
        self.pace = speed * min(np.exp(rng.normal(0.15, 0.55)), 3)
        self.saturation = rng.uniform(0.25, 1.25)
        self.extent = np.array(size[::-1]) / np.sqrt(size[0] * size[1])

        # Cameras range from a tripod to a fast pan that follows a subject.
        travel = speed * (
            0 if rng.random() < self.tripod_share else min(0.55 * np.exp(rng.normal(0, 1.1)), 4)
        )
        self.pan = self._wander(travel, 0.35 * travel, limit=4)
        self.dolly = self._wander(*(rng.uniform(0, 0.8) * travel * np.array([1, 0.3, 0.4])), limit=1.5)
        roll, zoom, *keystone = self._wander(*(min(travel, 1) * np.array([0.08, 0.25, 0.06, 0.06]))).T
        shake = rng.normal(0, 0.006 * speed * rng.random() ** 3, (2, len(times)))
        half = np.sqrt(size[0] * size[1]) / 2
        to_pixels = np.array([[half, 0, (size[1] - 1) / 2], [0, half, (size[0] - 1) / 2], [0, 0, 1]])
        self.lens = to_pixels @ self._pose(*shake, roll, np.exp(zoom), np.exp(zoom), *keystone)

    def layers(self) -> list[Layer]:
        """From back to front."""
        rng = self.rng
        layers = [self._backdrop()]
        if rng.random() < 0.5:
            layers.append(self._ground())
        layers += [self._prop(rng.uniform(0.2, 0.8)) for _ in range(rng.integers(4))]
        materials = self._materials(2, contrast=0.95)
        for radius in np.sort(np.exp(rng.uniform(np.log(0.18), np.log(0.8), rng.integers(1, 4)))):
            if rng.random() < 0.7:  # otherwise one of a herd, which look alike
                materials = self._materials(2, contrast=0.95)
            layers += self._subject(radius, materials)
        return layers + [self._prop(rng.uniform(1.2, 2.5)) for _ in range(rng.choice((0, 0, 1, 1, 2)))]

    def worn(self, layer: Layer, amount: float) -> Layer:
        """Real surfaces change their look: fur ruffles, cloth folds and highlights move."""
        if layer.shape is None or self.rng.random() < 0.3:
            return layer
        progress = self._wander(2.5 * self.pace, limit=9)[:, 0] + self.rng.uniform(0, 7)
        return replace(layer, wear=amount * self.rng.random() ** 0.5 * np.sin(progress) ** 2)

    def _backdrop(self) -> Layer:
        pose = self._view(0.2, *self.rng.normal(0, 0.08, 2))
        ripple = 0.06 if self.rng.random() < 0.15 else 0.015
        layer = self._layer(pose, None, self._materials(3), ripple, interest=1)
        return replace(layer, defocus=int(self.rng.random() < 0.15))

    def _ground(self) -> Layer:
        place = self._pose(0, self.rng.uniform(0.9, 1.6), self.rng.normal(0, 0.1), 3, 1.2, 0, -0.15)
        pose = self._view(0.5, 0, self.rng.uniform(0.1, 0.5)) @ place
        return self._layer(pose, shapes.skyline(self.rng), self._materials(2), 0, interest=1)

    def _prop(self, nearness: float) -> Layer:
        """Scenery. In front of the subjects it hides them, often for long."""
        rng = self.rng
        kind = rng.integers(5)
        shape = (shapes.blob, shapes.block, shapes.block, shapes.branches, shapes.fence)[kind](rng)
        width, height = (rng.uniform(0.02, 0.15), 1.3) if kind == 2 else rng.uniform(0.15, 0.5, 2)
        grow = 1.8 if kind > 2 else 1
        drift = self._wander(0.5, 0.1) * self.pace * (nearness > 1 and rng.random() < 0.5)
        x, y = (rng.uniform(-1, 1, 2) * self.extent + drift).T
        pose = self._view(nearness) @ self._pose(x, y, rng.normal(0, 0.2), width * grow, height * grow)
        layer = self._layer(pose, shape, self._materials(1), 0.1 * (kind == 3), interest=0.7)
        return replace(layer, defocus=int(nearness > 2))

    def _subject(self, radius: float, materials: tuple[Material, ...]) -> list[Layer]:
        """An animal, a person or a vehicle: a body, with limbs behind it and in front."""
        rng, rigid = self.rng, self.rng.random() < 0.3
        place = rng.uniform(-0.65, 0.65, 2) * self.extent + self._wander(0.45, 0.2, limit=3) * self.pace
        spin, growth, squash, *tilt = self._wander(*self.pace * np.array([0.3, 0.3, 0.25, 0.2, 0.2])).T
        scale = radius * np.exp(growth)
        angle = rng.uniform(0, 7) + spin * (4 if rng.random() < 0.1 else 1)
        view = self.lens if rng.random() < 0.7 else self._view(1)  # the camera usually keeps up with it
        trunk = view @ self._pose(*place.T, angle, scale * np.exp(squash), scale, *(0.25 * np.tanh(tilt)))

        girth = rng.uniform(0.4, 1)
        shape = shapes.block(rng) if rigid and rng.random() < 0.6 else shapes.blob(rng)
        pose = trunk @ self._pose(0, 0, 0, girth, 1)
        body = self._layer(pose, shape, materials, 0 if rigid else 0.22, interest=3.5)
        if rng.random() < 0.6:
            body = replace(body, turn=self._wander(0.7 * self.pace, 0.12 * self.pace, limit=2))
        parts = [body]
        for _ in range(rng.integers(3 if rigid else 5)):
            own = materials[:1] if rng.random() < 0.6 else self._materials(1)
            parts.insert(rng.integers(len(parts) + 1), self._limb(trunk, girth, rigid, own))
        return parts

    def _limb(self, trunk: np.ndarray, girth: float, rigid: bool, materials: tuple[Material, ...]) -> Layer:
        rng = self.rng
        direction = rng.uniform(0, 2 * np.pi)
        joint = 0.55 * girth * np.cos(direction), 0.55 * np.sin(direction)
        if rigid:
            radius, angle = rng.uniform(0.3, 0.55), self.times * rng.normal(0, 0.04) * self.pace
            pose = trunk @ self._pose(1.5 * joint[0], 1.5 * joint[1], angle, radius, radius)
            return self._layer(pose, shapes.wheel(rng), materials, 0, interest=1.5)
        stride = np.sin(self.times * rng.uniform(0.08, 0.45) + rng.uniform(0, 7))
        angle = direction + stride * rng.uniform(0.05, 0.5) * min(self.pace, 1.5)
        length, width = rng.uniform(0.35, 0.75), rng.uniform(0.08, 0.35)
        x, y = joint[0] + 0.6 * length * np.cos(angle), joint[1] + 0.6 * length * np.sin(angle)
        pose = trunk @ self._pose(x, y, angle, length, width)
        return self._layer(pose, shapes.blob(rng), materials, 0.25, interest=2.5)

    def _layer(
        self,
        pose: np.ndarray,
        shape: shapes.Shape | None,
        materials: tuple[Material, ...],
        softness: float,
        interest: float,
    ) -> Layer:
        motion = self._wander(*self.pace * np.array([1, 1, 2, 2, 0.12]), limit=4)
        bend = np.empty((len(self.times), 2, 3))
        bend[..., 0] = softness * np.tanh(motion[:, :2] + self.rng.normal(0, 0.5, 2))
        bend[..., 1] = self.rng.uniform(1, 3, 2)
        bend[..., 2] = motion[:, 2:4] + self.rng.uniform(0, 7, 2)
        return Layer(pose, bend, None, np.exp(0.5 * np.tanh(2 * motion[:, 4])), shape, materials, interest)

    def _materials(self, most: int, contrast: float = 0.7) -> tuple[Material, ...]:
        count = most - (most > 1 and self.rng.random() < 0.3)
        return tuple(random_material(self.rng, self.saturation, contrast) for _ in range(count))

    def _view(self, nearness: float, slope_x: float = 0, slope_y: float = 0) -> np.ndarray:
        """The camera's view (T, 3, 3) of a plane whose inverse depth is `nearness + slope . position`."""
        scale = np.exp(0.5 * self.dolly[:, 2] * min(nearness, 1))
        plane = self._pose(*(self.pan + nearness * self.dolly[:, :2]).T, 0, scale, scale)
        plane[:, :2, :2] += (scale[:, None] * self.dolly[:, :2] * (1, 0.5))[..., None] * (slope_x, slope_y)
        return self.lens @ plane

    def _wander(self, *reach: float, limit: float = 0.8) -> np.ndarray:
        """Smooth bounded paths (T, K) through 0. Each moves about half its reach in 32 frames."""
        shape = (len(reach), len(_FREQUENCIES))
        frequency = _FREQUENCIES * self.rng.uniform(0.6, 1.4, shape)
        phase = self.rng.uniform(0, 2 * np.pi, shape)
        waves = np.sin(self.times[:, None, None] * frequency + phase) - np.sin(phase)
        return limit * np.tanh(waves @ _AMPLITUDES * reach / limit)

    def _pose(self, *values: np.ndarray | float) -> np.ndarray:
        """Homographies (T, 3, 3) from x, y, angle, width, height and optionally the tilt along each axis."""
        x, y, angle, width, height, *tilt = values
        cos, sin = np.cos(angle), np.sin(angle)
        tilt_x, tilt_y = tilt or (0, 0)
        pose = np.ones((9, len(self.times)))
        pose[0], pose[1], pose[2] = cos * width + x * tilt_x, x * tilt_y - sin * height, x
        pose[3], pose[4], pose[5] = sin * width + y * tilt_x, y * tilt_y + cos * height, y
        pose[6], pose[7] = tilt_x, tilt_y
        return pose.T.reshape(-1, 3, 3)
