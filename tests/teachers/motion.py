"""Textures that move in known ways."""

import cv2
import numpy as np

SIZE = (96, 128)


def texture(seed, size=(240, 320)):
    rng = np.random.default_rng(seed)
    layers = (rng.random((size[0] // cell, size[1] // cell, 3)) for cell in (4, 16))
    mixed = sum(cv2.resize(layer, size[::-1], interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (mixed * 128).clip(0, 255).astype(np.uint8)


def moving(count, shift=(1.3, -0.6), turn=0.0, zoom=1.0, size=SIZE):
    """Frames of one texture that shifts, turns (degrees) and zooms by so much per frame, and true tracks."""
    height, width = size
    picture = texture(0, (height + 160, width + 160))
    start = np.array([[x * width, y * height, 1] for x in (0.4, 0.5, 0.6) for y in (0.4, 0.5, 0.6)])
    frames, xy = [], []
    for t in range(count):
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn * t, zoom**t)
        matrix[:, 2] += np.multiply(shift, t)
        xy.append(start @ matrix.T)
        matrix[:, 2] -= matrix[:, :2] @ (80, 80)
        frames.append(cv2.warpAffine(picture, matrix, (width, height), flags=cv2.INTER_CUBIC))
    return np.stack(frames), np.float32(xy)


def queries_at(xy, frame):
    frames = np.broadcast_to(frame, xy.shape[1])
    return np.column_stack([frames, xy[frames, np.arange(len(frames))]]).astype(np.float32)


def errors(tracks, xy):
    return np.linalg.norm(tracks.xy - xy, axis=-1)
