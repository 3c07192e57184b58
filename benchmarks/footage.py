"""CPU time and peak memory of cataloguing and of cutting clips, on small and large generated inputs.

    python benchmarks/footage.py [--listed 1000000] [VIDEO...]

Each case runs in a fresh process on one thread. Given videos, it prints only what a clip of the `full` recipe
costs from each: real footage is slower to decode than generated.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.media.video import open_video
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.prepare import prepare_video
from pseudotrack.tracks import VisibilityRule

FPS, LOOP = 25, 50
FULL_CLIPS = {"clips.frames": 32, "clips.height": 384, "clips.width": 512, "queries.count": 768}


def write_loop(path: Path, height: int, width: int, seconds: int, seed: int = 0) -> Path:
    """H.264 of a swaying texture. Two seconds are encoded, and their packets repeated."""
    pattern = np.random.default_rng(seed).integers(0, 256, (27, 60, 3), np.uint8)
    wide = cv2.resize(pattern, (width * 5 // 4, height), interpolation=cv2.INTER_CUBIC)
    with av.open(path, "w") as output:
        stream = output.add_stream(
            "libx264", FPS, {"preset": "ultrafast", "crf": "35"}, width=width, height=height
        )
        packets = []
        for t in range(LOOP):
            left = round(width / 40 * (1 + np.sin(2 * np.pi * t / LOOP)))
            packets += stream.encode(av.VideoFrame.from_ndarray(wide[:, left : left + width]))
        packets += stream.encode()
        for t in range(seconds * FPS):
            packet = packets[t % LOOP]
            packet.pts = packet.dts = round(t / FPS / packet.time_base)
            output.mux(packet)
    return path


def list_videos(path: Path) -> str:
    return f"{len(catalog(path).sources):,} videos"


def cut_clips(path: Path) -> str:
    return f"{len(prepare_video(catalog(path).sources[0], load_recipe()).samples)} clips"


def cost_of_a_clip(path: Path) -> str:
    recipe, started = load_recipe("full"), time.process_time()
    samples = prepare_video(catalog(path).sources[0], recipe).samples
    prepared = time.process_time()
    for sample in samples:
        shape = len(sample.frames), len(sample.queries)
        labels = {"teacher": VisibilityRule().tracks(np.zeros((*shape, 2)), np.ones(shape))}
        encode_sample(replace(sample, labels=labels), recipe)
    costs = np.diff([started, prepared, time.process_time()]) / len(samples)
    return "{:.2f} s to prepare a clip, {:.2f} s to encode it".format(*costs)


def read_end(path: Path) -> str:
    with open_video(path) as video:
        return f"{sum(1 for _ in video.frames(start=video.duration - 1))} frames"


def measure(work: Callable[[Path], str], path: Path) -> str:
    cv2.setNumThreads(1)
    started = time.process_time()
    result = work(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{result:>18} {time.process_time() - started:7.2f} s {peak:6.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listed", type=int, default=1_000_000, help="videos in the list")
    parser.add_argument("videos", nargs="*", type=Path)
    arguments = parser.parse_args()
    for video in arguments.videos:
        print(f"{video.name:24}", measure(cost_of_a_clip, video))
    if not arguments.videos:
        measure_generated(arguments.listed)


def measure_generated(listed: int) -> None:
    # A server that starts before the inputs are made, so that their memory is not counted as a case's.
    context = multiprocessing.get_context("forkserver")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        pool.submit(int).result()
        root = Path(scratch)
        rows = "".join(
            f"https://127.0.0.1/footage/{n // 1000:04d}/video_{n:07d}.mp4,a caption\n" for n in range(listed)
        )
        (root / "list.csv").write_text(f"url,caption\n{rows}")
        (root / "folder").mkdir()
        for n in range(10_000):
            (root / f"folder/{n}.mp4").write_text(
                f"{n:5000}"
            )  # of one size, the worst case for finding copies
        two_hours = write_loop(root / "long.mp4", 240, 426, 7200)
        cases = {
            "catalog, a list": (list_videos, root / "list.csv"),
            "catalog, a folder": (list_videos, root / "folder"),
            "clips, 240p, 10 s": (cut_clips, write_loop(root / "short.mp4", 240, 426, 10)),
            "clips, 240p, 2 h": (cut_clips, two_hours),
            "last second, 240p, 2 h": (read_end, two_hours),
            "clips, 4K, 5 min": (cut_clips, write_loop(root / "4k.mp4", 2160, 3840, 300)),
        }
        for name, case in cases.items():
            print(f"{name:24}", pool.submit(measure, *case).result(), flush=True)


if __name__ == "__main__":
    main()
