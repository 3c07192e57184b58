"""Small real video files, and ways to compare what was made of them."""

import hashlib
import json
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pseudotrack
from pseudotrack.dataset.integrity import verify
from pseudotrack.media.writing import write_video
from pseudotrack.seeds import generator
from tests.footage import encode, numbered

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


def robot_dataset(folder, version, lengths=(12, 9, 14)):
    """As LeRobot stores two cameras. Frames show their number in the file, from 100 on for the wrist."""
    (folder / "meta/episodes/chunk-000").mkdir(parents=True)
    starts, rows = (
        np.cumsum([0, *lengths]),
        [{"episode_index": n, "length": each} for n, each in enumerate(lengths)],
    )
    info = {"codebase_version": version, "features": {"top": {"dtype": "video"}, "wrist": {"dtype": "video"}}}
    for camera, first in (("top", 0), ("wrist", 100)):
        frames = numbered(first + starts[-1])[first:]
        if version == "v3.0":
            info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
            files = {f"videos/{camera}/chunk-000/file-000.mp4": frames}
            for row, start in zip(rows, starts, strict=False):
                place = {"chunk_index": 0, "file_index": 0, "from_timestamp": float(np.float32(start / 30))}
                row |= {f"videos/{camera}/{name}": value for name, value in place.items()}
        else:
            info["video_path"] = (
                "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
            )
            parts = np.split(frames, starts[1:-1])
            files = {f"videos/chunk-000/{camera}/episode_{n:06d}.mp4": part for n, part in enumerate(parts)}
        for name, part in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            encode(folder / name, part, fps=30)
    (folder / "meta/info.json").write_text(json.dumps(info))
    (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), folder / "meta/episodes/chunk-000/file-000.parquet")
    return starts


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
