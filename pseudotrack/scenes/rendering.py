"""Layers to pixels, and what a camera does to them."""

import cv2
import numpy as np

from pseudotrack.scenes import shapes
from pseudotrack.scenes.layer import Layer
from pseudotrack.scenes.textures import paint
from pseudotrack.tracks import Size

_CELL = 4  # warps are computed at every fourth pixel and interpolated
_SIDES = np.linspace(-1, 1, 5)
_SQUARE = np.stack(np.meshgrid(_SIDES, _SIDES)).reshape(2, 1, -1)
_MAX_BLUR = 4  # radius in pixels


def render(
    rng: np.random.Generator, layers: list[Layer], size: Size, shutter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Frames (T, H, W, 3), and the number of the layer seen at each pixel (T, H, W).

    `shutter` is the time of exposure as a share of the time between frames.
    """
    # OpenCV warps four channels more than twice as fast as three.
    frames = np.empty((len(layers[0].pose), *size, 4), np.uint8)
    owners = np.zeros(frames.shape[:3], np.uint8)
    for number, layer in enumerate(layers):
        _draw(rng, layer, number, frames, owners, shutter)
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGBA2RGB) for frame in frames]), owners


def photograph(rng: np.random.Generator, frames: np.ndarray, times: np.ndarray) -> None:
    """Add, in place, light and shade that drift across the scene, sharpening, noise and compression."""
    _, height, width, _ = frames.shape
    cells = (rng.integers(2, 7), rng.integers(2, 7), 1)
    shade = np.sin(times[:, None, None, None] * rng.normal(0, 0.08, cells) + rng.uniform(0, 7, cells))
    exposure = np.sin(times[:, None, None, None] * rng.normal(0, 0.05) + rng.normal(0, 0.3, 3))
    light = (128 * np.exp(0.25 * rng.random() ** 2 * shade + rng.normal(0, 0.06) * exposure)).astype(np.uint8)
    grain = rng.integers(0, int(2 + 12 * rng.random() ** 3), (height + 32, width + 32, 3), np.uint8)
    sharpening = rng.uniform(0.4, 1.6) if rng.random() < 0.6 else 0
    quality = int(rng.integers(45, 96)) if rng.random() < 0.5 else None
    for frame, gain, (top, left) in zip(frames, light, rng.integers(32, size=(len(frames), 2)), strict=True):
        cv2.multiply(frame, cv2.resize(gain, (width, height)), frame, 1 / 128)
        if sharpening:  # restores what interpolation took from the finest detail
            cv2.addWeighted(frame, 1 + sharpening, cv2.GaussianBlur(frame, (3, 3), 0), -sharpening, 0, frame)
        cv2.add(frame, grain[top : top + height, left : left + width], frame)
        if quality:
            encoded = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
            frame[:] = cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def _draw(
    rng: np.random.Generator,
    layer: Layer,
    number: int,
    frames: np.ndarray,
    owners: np.ndarray,
    shutter: float,
) -> None:
    size = frames.shape[1:3]
    outline = np.stack(layer.body_to_pixels(*_SQUARE), -1)  # (T, 25, 2)
    travel = np.abs(np.gradient(outline[:, 12], axis=0)) if len(frames) > 1 else np.zeros((1, 2))
    blur = np.minimum(travel * shutter / 2 + 0.2 + layer.defocus, _MAX_BLUR).astype(int)
    start, stop = np.zeros_like(blur), np.zeros_like(blur) + size[::-1]
    if layer.shape is not None:
        start, stop = (outline.min(1) - blur - 1).clip(0, stop), (outline.max(1) + blur + 2).clip(0, stop)
        start, stop = start.astype(int), stop.astype(int)
    shown = np.flatnonzero((stop > start).all(1))
    if not len(shown):
        return

    # The first node lies outside the box, because interpolation holds only between nodes.
    columns, rows = (np.arange(side // _CELL + 2) * _CELL - 0.5 for side in (stop - start)[shown].max(0))
    x, y = start[:, 0, None, None] + columns, start[:, 1, None, None] + rows[:, None]
    body = layer.pixels_to_body(x.astype(np.float32), y.astype(np.float32))
    # Texels per unit of the body: about one a pixel, at the size at which the layer is laid out.
    middle = outline[len(outline) // 2]
    density = np.linalg.norm(middle[[13, 17]] - middle[[11, 7]], axis=1).clip(4, 4 * max(size))
    textures, texels = _skin(rng, layer, body, density, shown, 3 * max(size))
    if layer.shape is not None:
        width, height = np.minimum(2 * density + 2, 2 * max(size)).astype(int).tolist()
        mask = shapes.mask(layer.shape, (height, width)) * np.float32(layer.opacity)
        cells = np.stack([(body[0] + 1) * ((width - 1) / 2), (body[1] + 1) * ((height - 1) / 2)], -1)

    boxes = np.column_stack([start, stop, 2 * blur + 1]).tolist()
    for t in shown:
        left, top, right, bottom, *kernel = boxes[t]
        box = frames[t, top:bottom, left:right]
        texture = textures[0]
        if layer.wear is not None:
            texture = cv2.addWeighted(texture, 1 - layer.wear[t], textures[1], layer.wear[t], 0)
        colour = _warp(texture, texels[t], box.shape[:2], kernel, cv2.BORDER_REFLECT)
        cv2.convertScaleAbs(colour, box if layer.shape is None else colour, layer.gain[t])
        if layer.shape is not None:
            opacity = _warp(mask, cells[t], box.shape[:2], kernel, cv2.BORDER_CONSTANT)
            cv2.blendLinear(colour, box, opacity, 1 - opacity, box)
            np.copyto(owners[t, top:bottom, left:right], number, where=opacity > 0.5)


def _skin(
    rng: np.random.Generator,
    layer: Layer,
    body: tuple[np.ndarray, np.ndarray],
    density: np.ndarray,
    shown: np.ndarray,
    longest: int,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Textures just large enough for what is seen, and each node's place in them (T, rows, columns, 2)."""
    reach = np.inf if layer.shape is None else 1.3 if layer.turn is None else 2.5
    places, sides = [], []
    for skin, scale in zip(layer.body_to_skin(*body), density.tolist(), strict=True):
        low, high = np.clip([skin[shown].min(), skin[shown].max()], -reach, reach).tolist()
        side = min(int((high - low) * scale) + 4, longest)  # beyond which the texture is mirrored
        places.append((skin - (low + high) / 2) * scale + side / 2)
        sides.append(side)
    textures = [
        paint(rng, layer.materials, (sides[1], sides[0])) for _ in range(1 + (layer.wear is not None))
    ]
    return [cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA) for texture in textures], np.stack(places, -1)


def _warp(image: np.ndarray, nodes: np.ndarray, size: Size, kernel: list[int], border: int) -> np.ndarray:
    height, width = size
    dense = cv2.resize(nodes[: height // _CELL + 2, : width // _CELL + 2], None, fx=_CELL, fy=_CELL)
    places = dense[_CELL // 2 : _CELL // 2 + height, _CELL // 2 : _CELL // 2 + width]
    warped = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=border)
    return cv2.blur(warped, kernel) if max(kernel) > 1 else warped
