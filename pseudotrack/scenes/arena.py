"""What a laboratory films: a few small, jointed animals of one kind that walk and turn on a plain floor.

Places are complex numbers x + iy, in the lengths of `staging`, and arrays of them are (T,).
"""

from dataclasses import dataclass, replace

import numpy as np

from pseudotrack.scenes import shapes
from pseudotrack.scenes.layer import Layer
from pseudotrack.scenes.staging import Stage
from pseudotrack.scenes.textures import Material, random_material


@dataclass(frozen=True)
class Species:
    """What the animals of a scene share, so that they look alike. Sizes are in body lengths."""

    length: float
    girth: float
    head: float
    leg_pairs: int
    leg_length: float
    leg_width: float
    tail: float
    wings: float
    coat: tuple[Material, ...]
    limbs: tuple[Material, ...]
    feet: tuple[Material, ...]  # often barely to be told from the floor


class Arena(Stage):
    tripod_share = 0.75
    aimed_share = 0.3

    def layers(self) -> list[Layer]:
        rng = self.rng
        self.saturation *= rng.random() < 0.4  # most such cameras see no colour
        floor = rng.choice((rng.uniform(3, 30), rng.uniform(180, 250), rng.uniform(40, 200)))
        grain = np.exp(rng.uniform(np.log(0.01), np.log(0.5)))
        materials = tuple(random_material(rng, self.saturation, grain * each, floor) for each in (1, 3))
        layers = [self._layer(self._view(0.2), None, materials[: rng.integers(1, 3)], 0, interest=1.5)]
        layers += [self._prop(0.2) for _ in range(rng.choice((0, 0, 1, 2)))]
        layers = [replace(layer, gain=np.ones_like(layer.gain)) for layer in layers]
        species = self._species(floor)
        shadow = complex(*rng.normal(0, 0.1 * species.length, 2)) if rng.random() < 0.3 else None
        for _ in range(rng.choice((1, 2, 2, 2, 3))):
            layers += self._animal(species, shadow)
        return layers + [self._prop(0.3) for _ in range(rng.random() < 0.2)]

    def _species(self, floor: float) -> Species:
        rng = self.rng
        coat = (
            rng.uniform(15, max(floor - 50, 20))
            if floor > rng.uniform(70, 170)
            else rng.uniform(floor + 50, 245)
        )
        contrast = np.exp(rng.uniform(np.log(0.08), np.log(0.9)))
        insect, bold = rng.random() < 0.6, rng.uniform(0.2, 1)
        faint = bold * rng.uniform(0.05, 1) ** 1.5
        return Species(
            length=rng.uniform(0.35, 1.0),
            girth=rng.uniform(0.22, 0.5),
            head=rng.uniform(0.18, 0.35),
            leg_pairs=rng.choice((2, 3, 3) if insect else (0, 0, 2)),
            leg_length=rng.uniform(0.35, 0.65) if insect else rng.uniform(0.2, 0.35),
            leg_width=rng.uniform(0.025, 0.05) if insect else rng.uniform(0.05, 0.1),
            tail=0 if insect else rng.uniform(0.3, 1.1),
            wings=rng.uniform(0.45, 0.75) * (insect and rng.random() < 0.6),
            coat=tuple(
                random_material(rng, self.saturation, contrast, coat + rng.normal(0, 15)) for _ in range(2)
            ),
            limbs=(random_material(rng, self.saturation, contrast / 2, floor + (coat - floor) * bold),),
            feet=(
                random_material(rng, self.saturation, contrast * faint / 2, floor + (coat - floor) * faint),
            ),
        )

    def _animal(self, species: Species, shadow: complex | None) -> list[Layer]:
        rng = self.rng
        length = species.length * rng.uniform(0.9, 1.1)
        centre, heading, walked = self._walk()
        flex = 0.9 if species.tail else 0.25
        neck_turn, hip_turn, stretch = self._wander(*(self.pace * flex * np.array([2, 2, 0.5])), limit=0.8).T
        ahead = np.exp(1j * heading + 0.5 * stretch) * length
        neck = centre + 0.22 * ahead
        nose = neck + species.head * ahead * np.exp(1j * neck_turn)
        rump = centre - 0.5 * ahead * np.exp(1j * hip_turn)
        girth = species.girth * length

        parts = []
        for pair in range(species.leg_pairs):
            for side in (-1, 1):
                parts += self._leg(species, centre, ahead, walked / length, pair, side)
        joint, towards = rump + 0.06 * ahead, -ahead * np.exp(1j * hip_turn)
        for number in range(3 * bool(species.tail)):
            towards = towards * np.exp(1j * (self._wander(1.5 * self.pace)[:, 0] + rng.normal(0, 0.25)))
            end = joint + towards * species.tail / 3
            width = species.leg_width * length * (1 - number / 4)
            parts.append(self._rod(joint, end, width, species.limbs, interest=0.6))
            joint = end
        trunk = [
            self._part(centre + 0.12 * ahead, rump, girth, shapes.oval(rng), species.coat, 0.1 * flex),
            self._part(
                centre - 0.15 * ahead, neck + 0.08 * ahead, 0.9 * girth, shapes.oval(rng), species.coat
            ),
            self._part(neck - 0.08 * ahead, nose, 0.75 * girth, shapes.oval(rng), species.coat),
        ]
        for side in (-1, 1) * bool(species.wings):
            spread = side * (rng.uniform(0.05, 0.3) + self._wander(2 * self.pace, limit=1.2)[:, 0] ** 2)
            tip = centre - species.wings * ahead * np.exp(1j * spread)
            wing = self._part(centre, tip, 0.7 * girth, shapes.oval(rng), species.limbs)
            trunk.append(replace(wing, opacity=rng.uniform(0.6, 0.9)))
        if shadow is not None:
            dark = (random_material(rng, 0, 0.01, 0),)
            shade = self._part(rump + shadow, nose + shadow, 1.2 * girth, shapes.oval(rng), dark)
            parts.insert(0, replace(shade, opacity=rng.uniform(0.15, 0.45), defocus=2, interest=0))
        return parts + trunk

    def _leg(
        self,
        species: Species,
        centre: np.ndarray,
        ahead: np.ndarray,
        walked: np.ndarray,
        pair: int,
        side: int,
    ) -> list[Layer]:
        """The foot stays on the floor while the body passes, and then swings quickly forwards."""
        place = 1 - 2 * pair / max(species.leg_pairs - 1, 1)  # 1 for the front pair, -1 for the last
        stride = 0.8 * species.leg_length
        phase = (walked * 0.7 / stride + pair / 2 + side / 4) % 1
        swing = stride * np.interp(phase, (0, 0.7, 1), (0.5, -0.5, 0.5))
        fidget = self._wander(0.15 * self.pace, 0.15 * self.pace, limit=0.15) @ (1, 1j)
        hip = 0.1 * place + 0.3j * side * species.girth
        foot = hip + species.leg_length * np.exp(1j * side * (np.pi / 2 - 0.8 * place)) + 0.7 * swing + fidget
        knee = hip + (foot - hip) * (0.5 + 0.2j * side * (1 if place >= 0 else -1))
        hip, knee, foot = (centre + ahead * joint for joint in (hip, knee, foot))
        ankle, width = (knee + 2 * foot) / 3, species.leg_width * species.length
        return [
            self._rod(hip, knee, 1.3 * width, species.limbs, interest=0.4),
            self._rod(knee, ankle, width, species.limbs, interest=0.6),
            self._rod(ankle, foot, 0.8 * width, species.feet, interest=2),
        ]

    def _walk(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Place, heading and distance covered. It stops and starts, and mostly turns back at the edge."""
        rng = self.rng
        clock = np.arange(self.times[0], self.times[-1] + 1)
        waves = np.sin(clock[:, None, None] * rng.uniform(0.03, 0.3, (2, 3)) + rng.uniform(0, 7, (2, 3))).sum(
            -1
        )
        speeds = (waves[:, 0] + rng.uniform(0, 2)).clip(0) * self.pace * rng.uniform(0.002, 0.014)
        turns = waves[:, 1] * self.pace * rng.uniform(0, 0.035) + rng.normal(0, 0.02)
        place, heading = complex(*(rng.uniform(-0.6, 0.6, 2) * self.extent)), rng.uniform(0, 7)
        homing, path = rng.uniform(0, 4), []
        for speed, turn in zip(speeds, turns, strict=True):
            path.append((place, heading))
            heading += turn - homing * speed * abs(place) * (place * np.exp(-1j * heading)).imag
            place += speed * np.exp(1j * heading)
        places, headings = np.array(path).T
        return tuple(np.interp(self.times, clock, each) for each in (places, headings.real, speeds.cumsum()))

    def _rod(
        self,
        start: np.ndarray,
        end: np.ndarray,
        width: float,
        materials: tuple[Material, ...],
        interest: float,
    ) -> Layer:
        overlap = 0.06 * (end - start)
        rod = self._part(start - overlap, end + overlap, 2 * width, shapes.rod(self.rng), materials)
        return replace(rod, interest=interest)

    def _part(
        self,
        start: np.ndarray,
        end: np.ndarray,
        width: float,
        shape: shapes.Shape,
        materials: tuple[Material, ...],
        softness: float = 0,
    ) -> Layer:
        """A layer whose x axis runs from `start` to `end`."""
        middle, half = (start + end) / 2, (end - start) / 2
        pose = self._pose(middle.real, middle.imag, np.angle(half), np.abs(half) + 0.005, width / 2)
        return self._layer(self._view(0.2) @ pose, shape, materials, softness, interest=3)
