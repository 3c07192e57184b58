"""Time and peak memory of the commands and of the Python calls, on very small and very large inputs.

    python -m benchmarks.width [trackers] [videos] [many] [--many 10000] [--tracker NAME]

Each case is a fresh program, so the first of a group shows the fixed cost. Memory is its largest process's.
CPU seconds leave out Ray's workers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from benchmarks.footage import write_loop

TRACKERS = ("lucas_kanade", "flow_warp", "tiny", "consensus")
SHAPES = {  # frames, height, width, points
    "10 points, 8 frames of 240p": (8, 240, 426, 10),
    "10,000 points": (8, 240, 426, 10_000),
    "4K": (8, 2160, 3840, 10),
    "300 small frames": (300, 64, 96, 10),
    "3,000 small frames": (3000, 64, 96, 10),
}
TRACK = """
import sys, cv2, numpy as np, pseudotrack
count, height, width, points = map(int, sys.argv[2:])
cv2.setNumThreads(1)
rng = np.random.default_rng(0)
texture = cv2.resize(rng.integers(0, 256, (27, 48, 3), np.uint8), (width, height))
frames = np.stack([np.roll(texture, round(9 * np.sin(t / 8)), 1) for t in range(count)])
queries = rng.integers(0, (count, width, height), (points, 3))
pseudotrack.load_tracker(sys.argv[1], resolution="native" if count > 8 else None).track(frames, queries)
"""
READ_VIDEO = "import sys, pseudotrack; pseudotrack.read_video(sys.argv[1])"
READ_DATASET = "import sys, pseudotrack; sum(1 for _ in pseudotrack.open_dataset(sys.argv[1]))"
QUICK_TEACHER = ("--set", "teachers.pool=[lucas_kanade]")
SMALL_CLIPS = (
    "clips.frames=8 clips.height=32 clips.width=48 clips.per_video=1 clips.curate=false queries.count=10"
)


def measure(case, *words):
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    failed = " FAILED" if status else ""
    print(f"{case:44}{wall:8.1f} s{cpu:8.1f} CPU s{usage.ru_maxrss / 1e3:7.0f} MB{failed}")


def written(*arguments):
    """In another process, since a program's peak memory counts that of its parent."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_loop, *arguments).result()


def command(name, case, *words):
    measure(f"{name}, {case}", "-m", "pseudotrack", name, *words)


def trackers(folder, options):
    for name in options.tracker or TRACKERS:
        for case, shape in SHAPES.items():
            measure(f"{name}, {case}", "-c", TRACK, name, *shape)


def videos(folder, options):
    """One video at a time, with the quickest teacher, so that all else shows."""
    sizes = {"1 s of 240p": (240, 426, 1), "1 s of 4K": (2160, 3840, 1), "3,000 small frames": (64, 96, 120)}
    for case, (height, width, seconds) in sizes.items():
        video = written(folder / f"{height}.mp4", height, width, seconds)
        video.with_suffix(".csv").write_text(f"track,frame,x,y\na,0,30,30\na,{seconds * 25 - 1},31,30\n")
        measure(f"read_video, {case}", "-c", READ_VIDEO, video)
        command("label", case, video, "--out", folder / f"labelled-{height}", *QUICK_TEACHER)
        command(
            "track", case, video, "--tracker", "lucas_kanade", "--out", video.with_name(f"{height}-out.npz")
        )
        command("evaluate", case, "lucas_kanade", "--data", video)
    video = written(folder / "long.mp4", 240, 426, 7200)
    command("label", "2 hours of 240p", video, "--out", folder / "labelled-long", *QUICK_TEACHER)


def many(folder, options):
    settings = [word for setting in SMALL_CLIPS.split() for word in ("--set", setting)]
    paths = [folder / f"{number}.mp4" for number in range(options.many)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_loop, paths, repeat(48), repeat(64), repeat(1), range(len(paths)), chunksize=50))
    for count in (options.many // 10, options.many):
        listed = folder / f"{count}.txt"
        listed.write_text("".join(f"{path}\n" for path in paths[:count]))
        dataset, case = folder / f"dataset-{count}", f"{count:,} tiny videos"
        for label_case in (case, "the same again"):
            command("label", label_case, listed, "--out", dataset, *QUICK_TEACHER, *settings)
        command("status", case, dataset)
        command("verify", case, dataset)
        command("report", case, dataset, "--out", dataset.with_suffix(".html"))
        measure(f"open_dataset, {case}", "-c", READ_DATASET, dataset)


def main():
    parts = {part.__name__: part for part in (trackers, videos, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    parser.add_argument("--many", type=int, default=10_000, help="tiny videos")
    parser.add_argument("--tracker", action="append", help="only this one; may be repeated")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
