"""`track` on many videos against the tracker alone, and its memory, for more videos and for longer ones.

python -m benchmarks.corpus [--tracker NAME] [VIDEOSxFRAMES ...]

It counts CPU seconds, of every process, so other programs do not disturb it. On cores that are kept busy, the
tracker's share of those is the job's share of the tracker's own throughput.
"""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

from pseudotrack import load_tracker
from pseudotrack.cluster import ray_session
from pseudotrack.media.writing import write_video
from pseudotrack.tracking.corpus import track_many
from pseudotrack.tracking.inputs import Points

SIZE = 128, 160


class Timed:
    """A tracker that notes its own CPU time and the frames that it was shown."""

    def __init__(self, tracker, log):
        self.tracker, self.log = load_tracker(tracker), Path(log)
        self.info = self.tracker.info

    def track(self, frames, queries):
        started = time.thread_time()
        tracks = self.tracker.track(frames, queries)
        with self.log.open("a") as file:
            print(time.thread_time() - started, len(frames), file=file)
        return tracks


def write_videos(folder, videos, frames):
    """A texture that sways, so that the points stay in the picture."""
    for number in range(videos):
        noise = np.random.default_rng(number).integers(0, 256, (SIZE[0] // 4, SIZE[1] // 4 + 2, 3), np.uint8)
        texture = cv2.resize(noise, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
        shifts = (abs(t % 8 - 4) for t in range(frames))
        write_video(folder / f"{number}.mp4", (texture[:, shift : shift + SIZE[1]] for shift in shifts), 30)


def usage(seconds, megabytes):
    """Note each process's CPU seconds so far, and the largest memory of the teacher actor."""
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            is_worker = process.name().startswith("ray::") and "Agent" not in "".join(process.cmdline())
            seconds[process.pid, is_worker] = sum(process.cpu_times()[:2])
            if "TeacherActor" in "".join(process.cmdline()):
                megabytes.append(process.memory_info().rss / 1e6)


def measure(tracker, videos, frames):
    with tempfile.TemporaryDirectory() as folder:
        folder, before, after, memory, ended = Path(folder), {}, {}, [], threading.Event()
        write_videos(folder / "videos", videos, frames)
        log, watching = folder / "log", [0.0]

        def watch():
            while not ended.wait(0.5):
                usage(after if log.exists() else before, memory)  # start-up is over with the first window
            watching[0] = time.thread_time()

        (watcher := threading.Thread(target=watch)).start()
        options, settings = {"tracker": tracker, "log": str(log)}, ["cluster.actors=1"]
        track_many(
            folder / "videos",
            folder / "out",
            "benchmarks.corpus:Timed",
            options,
            Points(),
            overrides=settings,
        )
        ended.set()
        watcher.join()
        calls = np.loadtxt(log, ndmin=2)
    # The first window is counted with the start-up, on both sides.
    own = calls[1:, 0].sum() * videos * frames / calls[:, 1].sum()
    spent = {process: total - before.get(process, total) for process, total in after.items()}
    workers = sum(seconds for (_, is_worker), seconds in spent.items() if is_worker)
    return own, own / workers, own / (sum(spent.values()) - watching[0]), max(memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", default="lucas_kanade")
    parser.add_argument("cases", nargs="*", default=["10x100", "100x100", "1x1000", "1x10000"])
    given = parser.parse_args()
    print(f"{'videos x frames':18}{'tracker, s':>12}{'of the actors':>15}{'of all':>8}{'actor, MB':>11}")
    with ray_session(None):
        for case in given.cases:
            own, of_workers, of_all, memory = measure(given.tracker, *map(int, case.split("x")))
            print(f"{case:18}{own:12.1f}{of_workers:15.2f}{of_all:8.2f}{memory:11.0f}", flush=True)


if __name__ == "__main__":
    main()
