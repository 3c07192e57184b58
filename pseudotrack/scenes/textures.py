"""Procedural surfaces with the statistics of photographs: detail at all scales, edges, and muted colour."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pseudotrack.seeds import generator
from pseudotrack.tracks import Size

_SIDE = 384
_BANK_SIZE = 96
# Columns: brightness, then the warm-cold and green-magenta axes, along which natural colours vary less.
_OPPONENT_TO_RGB = np.array([[1, 0.75, -0.45], [1, 0.1, 0.55], [1, -0.85, -0.35]])


@dataclass(frozen=True)
class Material:
    """One pattern of the bank, at a size and in colours of its own."""

    pattern: int
    zoom: float
    colours: np.ndarray  # (3, 4): from the pattern's channels and 1 to RGB

    def cut(self, rng: np.random.Generator, size: Size) -> np.ndarray:
        """A piece from a random place and at a random angle, (H, W, 3) uint8."""
        centre = (size[1] / 2, size[0] / 2)
        angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4) + rng.normal(0, 4)
        placement = cv2.getRotationMatrix2D(centre, float(angle), 1 / self.zoom)
        margin = min(max(size) / self.zoom, _SIDE) / 2
        placement[:, 2] = placement[:, 2] + rng.uniform(margin, _SIDE - margin, 2) - centre
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        piece = cv2.warpAffine(
            _pattern(self.pattern), placement, size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        return cv2.transform(piece, self.colours)


def random_material(
    rng: np.random.Generator, saturation: float, contrast: float, brightness: float | None = None
) -> Material:
    normal = rng.standard_normal(14)
    contrast = min(contrast * np.exp(0.65 * normal[0]), 1.7) * rng.choice((-1, 1))
    mixing = normal[1:10].reshape(3, 3) * 0.2 * saturation
    mixing[0] = 1, 0.25 * normal[10], 0
    mixing = _OPPONENT_TO_RGB @ mixing * contrast
    tint = np.array([8 + 26 * normal[11], 3 + 15 * normal[12]]) * saturation * np.exp(0.4 * normal[13])
    mean = _OPPONENT_TO_RGB @ [25 + 200 * rng.beta(1.8, 2.2) if brightness is None else brightness, *tint]
    colours = np.column_stack([mixing, mean - 128 * mixing.sum(1)])
    return Material(int(rng.integers(_BANK_SIZE)), 0.6 + rng.exponential(0.25), colours)


def paint(rng: np.random.Generator, materials: tuple[Material, ...], size: Size) -> np.ndarray:
    """A texture (H, W, 3) uint8: the first material, with patches of the others."""
    texture = materials[0].cut(rng, size)
    for material in materials[1:]:
        cells = [2 + side // int(rng.integers(30, 140)) for side in size]
        field = rng.standard_normal(cells, np.float32) - 0.3
        share = cv2.resize(
            field * float(np.exp(rng.uniform(0, 4.5))), size[::-1], interpolation=cv2.INTER_CUBIC
        ).clip(0, 1)
        texture = cv2.blendLinear(material.cut(rng, size), texture, share, 1 - share)
    return texture


@cache
def _pattern(index: int) -> np.ndarray:
    """Three channels around 128. The bank is filled on demand and is the same in every process."""
    rng = generator(0, "scene pattern", index)
    kinds = (_clouds, _dead_leaves, _streaks, _dead_leaves, _repeats, _markings, _dead_leaves, _panels)
    pattern = kinds[index % len(kinds)](rng)
    pattern = (pattern - pattern.mean()) / pattern.std() + rng.uniform(0.15, 0.6) * _clouds(rng)
    pattern = cv2.GaussianBlur(pattern, (3, 3), rng.uniform(0.35, 0.6))
    return (128 + 40 * pattern).clip(0, 255).astype(np.uint8)


def _clouds(rng: np.random.Generator, slope: float | None = None) -> np.ndarray:
    """Noise of unit variance. At slope 0 every octave is as strong as the next, as in natural images."""
    slope = rng.uniform(-0.3, 0.4) if slope is None else slope
    noise = np.zeros((3, 3, 3), np.float32)
    while len(noise) < _SIDE:
        noise = cv2.pyrUp(noise) * 2**slope
        noise += rng.random(noise.shape, np.float32) - 0.5
    return (noise - noise.mean((0, 1))) / noise.std()


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Overlapping shapes whose sizes follow a power law: foliage, gravel, crowds, clutter."""
    canvas = np.full((_SIDE, _SIDE, 3), 128, np.uint8)
    smallest = rng.uniform(1.5, 5)
    count = int(16000 / smallest**1.6)
    radii = np.minimum(smallest / np.sqrt(1 - rng.random(count)), 60)
    corners = rng.choice((3, 4, 10))
    ring = np.exp(2j * np.pi * np.arange(corners) / corners)
    outlines = ring.real + 1j * ring.imag * rng.uniform(0.2, 1, (count, 1))
    outlines *= radii[:, None] * np.exp(1j * rng.normal(0, rng.uniform(0.2, 3), (count, 1)))
    points = np.stack([outlines.real, outlines.imag], -1) + rng.uniform(0, _SIDE, (count, 1, 2))
    colours = rng.normal(128, 45, (count, 3)).tolist()
    for outline, colour in zip((points * 16).astype(np.int32), colours, strict=True):
        cv2.fillConvexPoly(canvas, outline, colour, cv2.LINE_AA, 4)
    return canvas.astype(np.float32)


def _streaks(rng: np.random.Generator) -> np.ndarray:
    """Fur, grass, bark and ripples."""
    strands = cv2.blur(_clouds(rng, -0.5), (1, int(rng.integers(5, 25))))
    return _swirled(rng, strands, rng.uniform(2, 14))


def _repeats(rng: np.random.Generator) -> np.ndarray:
    """Stripes, bricks and windows, where the nearest match is often the wrong one."""
    motif = rng.standard_normal((rng.integers(1, 4), rng.integers(2, 5), 3), np.float32)
    tile = motif.repeat(rng.integers(2, 12, len(motif)), 0).repeat(rng.integers(2, 9, motif.shape[1]), 1)
    tiled = np.pad(tile, ((0, _SIDE - tile.shape[0]), (0, _SIDE - tile.shape[1]), (0, 0)), "wrap")
    return _swirled(rng, tiled, rng.choice((0, 2, 8))) + 0.3 * _clouds(rng)


def _markings(rng: np.random.Generator) -> np.ndarray:
    """Even patches with ragged borders: hides, rock, dappled shade."""
    return np.tanh(rng.uniform(2, 8) * (_clouds(rng, rng.uniform(0.2, 0.9)) - rng.uniform(0, 1)))


def _panels(rng: np.random.Generator) -> np.ndarray:
    """Made things: flat faces, straight seams and rivets."""
    canvas = np.full((_SIDE, _SIDE, 3), 128, np.uint8)
    for reach in np.geomspace(150, 8, rng.integers(100, 400)):
        start = rng.integers(-20, _SIDE, 2)
        ends = start.tolist(), (start + rng.uniform(0.1, 1, 2) * reach).astype(int).tolist()
        colour, kind = rng.normal(128, 50, 3).tolist(), rng.random()
        if kind < 0.7:
            cv2.rectangle(canvas, *ends, colour, cv2.FILLED if kind < 0.5 else 1)
        elif kind < 0.85:
            cv2.line(canvas, *ends, colour, 1, cv2.LINE_AA)
        else:
            cv2.circle(canvas, ends[0], int(reach / 5), colour, int(rng.choice((cv2.FILLED, 2))), cv2.LINE_AA)
    return canvas.astype(np.float32)


def _swirled(rng: np.random.Generator, image: np.ndarray, pixels: float) -> np.ndarray:
    shift = cv2.resize(
        rng.standard_normal((8, 8, 2), np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC
    )
    y, x = np.indices((_SIDE, _SIDE), np.float32) + float(pixels) * shift.transpose(2, 0, 1)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
