"""Small real video files, and ways to compare what was made of them."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

import pseudotrack
from pseudotrack.dataset.integrity import verify
from pseudotrack.media.writing import write_video
from pseudotrack.seeds import generator

SMALL = {"clips.frames": 8, "clips.height": 64, "clips.width": 96, "clips.per_video": 2, "queries.count": 16}


def sliding_video(url, seed=0):
    """30 frames of a texture that slides one pixel to the left in each."""
    rng = generator(seed, Path(url).name)
    texture = cv2.resize(
        rng.integers(0, 256, (18, 40, 3), np.uint8), (160, 72), interpolation=cv2.INTER_CUBIC
    )
    write_video(url, (texture[:, t : t + 112] for t in range(30)), 24)
    return url


def sliding_videos(folder, count):
    for number in range(count):
        sliding_video(f"{folder}/video{number}.mp4")
    return folder


def as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def content(dataset):
    """A digest of each sample by key, after checking that the shards are whole and no key is there twice."""
    assert verify(dataset)["ok"]
    digests = {}
    for sample in pseudotrack.open_dataset(dataset):
        assert sample.key not in digests
        arrays = [sample.frames, sample.queries, *(tracks.xy for tracks in sample.labels.values())]
        digests[sample.key] = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()
    return digests
