"""A sliding texture with known tracks, saved in each of the formats that `evaluate` reads."""

import cv2
import numpy as np

from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.media.writing import write_video

HEIGHT, WIDTH = 64, 96


def sliding(frame_count=8, seed=0):
    """Three points that move 2 px left and 1 px up per frame. The last is hidden in frames 0, 1 and 4."""
    noise = np.random.default_rng(seed).integers(256, size=(24, 32, 3), dtype=np.uint8)
    texture = cv2.resize(noise, (160, 120), interpolation=cv2.INTER_CUBIC)
    frames = np.stack([texture[t : t + HEIGHT, 2 * t : 2 * t + WIDTH] for t in range(frame_count)])
    xy = np.array([[40.0, 30], [60, 45], [75, 25]]) - np.arange(frame_count)[:, None, None] * (2, 1)
    visible = np.ones(xy.shape[:2], bool)
    visible[[0, 1, 4], 2] = False
    return AnnotatedVideo("slide", frames, np.where(visible[..., None], xy, np.nan), visible)


def tapvid_arrays(video):
    shares = np.nan_to_num((video.xy + 0.5) / (WIDTH, HEIGHT))
    return {"points": shares.transpose(1, 0, 2).astype(np.float32), "occluded": ~video.visible.T}


def save_with_arrays(video, stem, **arrays):
    write_video(f"{stem}.mp4", video.frames, 25)
    np.savez(f"{stem}.npz", **tapvid_arrays(video) | arrays)
