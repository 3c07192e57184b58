"""`track` on many videos against the tracker alone, and its memory, for more videos and for longer ones.

python -m benchmarks.corpus [--tracker NAME] [--grid N] [--video FILE] [VIDEOSxFRAMES ...]

One actor tracks on one thread. The tracker's own time is what its calls took, less the share of frames that
it was shown twice. Three shares are given, all from the tracker's first call to the end of the job:

- of the wall time, which is the job's throughput where decoding has a core to spare, as beside a GPU;
- of the CPU time of all processes, which is the same where every core tracks;
- of that CPU time less what Ray's processes use, idle, while other programs have the cores. Ray's upkeep
  follows the clock, so on a busy machine the second share is too low. On a quiet one the two are equal.
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil

from pseudotrack import load_tracker, read_video
from pseudotrack.cluster import ray_session
from pseudotrack.media.writing import write_video
from pseudotrack.tracking.corpus import track_many
from pseudotrack.tracking.inputs import Points

SIZE = 128, 160
IDLE_SECONDS = 20


def cpu_seconds(root):
    """Of this process and of all that it started."""
    seconds = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:2])
    return seconds


class Timed:
    """A tracker that notes when it worked, for how much CPU time, on how many frames, and its memory."""

    def __init__(self, tracker, log, driver):
        self.tracker, self.log, self.driver = load_tracker(tracker), Path(log), driver
        self.info = self.tracker.info
        cv2.setNumThreads(1)  # a thread's clock would miss the others' work
        if hasattr(self.tracker, "network"):
            import torch

            torch.set_num_threads(1)

    def track(self, frames, queries):
        with self._timed(len(frames)):
            return self.tracker.track(frames, queries)

    def stream(self, frames, queries):
        arrived = []  # so that waiting for frames is not the tracker's time
        pieces = self.tracker.stream(iter(arrived.pop, None), queries)
        for frame in frames:
            arrived.append(frame)
            with self._timed(1):
                piece = next(pieces)
            yield piece

    @contextmanager
    def _timed(self, frames):
        before = 0 if self.log.exists() else cpu_seconds(psutil.Process(self.driver))
        began, used = time.time(), time.thread_time()
        yield
        row = began, time.time() - began, time.thread_time() - used, frames, before
        with self.log.open("a") as file:
            memory = psutil.Process().memory_info()  # the shared part is Ray's object store, and libraries
            print(*row, (memory.rss - memory.shared) / 1e6, file=file)


def write_videos(folder, videos, frames, footage=None):
    """The footage played to and fro, or a texture that sways. So the points stay in the picture."""
    for number in range(videos):
        if footage is None:
            noise = np.random.default_rng(number).integers(
                0, 256, (SIZE[0] // 4, SIZE[1] // 4 + 2, 3), np.uint8
            )
            texture = cv2.resize(noise, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
            shots = [texture[:, shift : shift + SIZE[1]] for shift in range(5)]
        else:
            shots = np.roll(footage, number, axis=2)  # copies would be left out
        last = len(shots) - 1
        write_video(folder / f"{number}.mp4", (shots[abs(t % (2 * last) - last)] for t in range(frames)), 30)


def measure(tracker, points, videos, frames, footage):
    import ray

    def kill(actor, ray_kill=ray.kill):
        """The job ends by killing its actor, whose time can then no longer be read."""
        ended, used = time.time(), cpu_seconds(psutil.Process())
        time.sleep(IDLE_SECONDS)
        kills.append((used, (cpu_seconds(psutil.Process()) - used) / (time.time() - ended)))
        ray_kill(actor)

    with tempfile.TemporaryDirectory() as scratch, mock.patch("ray.kill", kill):
        folder, kills = Path(scratch), []
        write_videos(folder / "videos", videos, frames, footage)
        options = {"tracker": tracker, "log": str(folder / "log"), "driver": os.getpid()}
        name, settings, started = "benchmarks.corpus:Timed", ["cluster.actors=1"], time.time()
        track_many(folder / "videos", folder / "out", name, options, points, overrides=settings)
        finished = time.time() - IDLE_SECONDS
        began, wall, cpu, shown, before, megabytes = np.loadtxt(folder / "log", ndmin=2).T
    useful, (after, idle_rate) = videos * frames / shown.sum(), kills[-1]
    elapsed, used = finished - began[0], after - before[0]
    quiet = used - idle_rate * max(0, elapsed - used)
    shares = useful * np.array([wall.sum() / elapsed, cpu.sum() / used, cpu.sum() / quiet])
    return shown.sum() / cpu.sum(), *shares, began[0] - started, megabytes.max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracker", default="flow_warp")
    parser.add_argument("--grid", type=int, default=Points.grid)
    parser.add_argument("--video", help="Footage to use in place of a small generated texture.")
    parser.add_argument("cases", nargs="*", default=["10x100", "100x100", "1x1000", "1x10000"])
    given = parser.parse_args()
    footage = read_video(given.video, stop=100) if given.video else None
    print("videos x frames  tracker, frames/s  of wall  of CPU  if quiet  start-up, s  actor, MB")
    with ray_session(None):
        for case in given.cases:
            figures = measure(given.tracker, Points(grid=given.grid), *map(int, case.split("x")), footage)
            print("{:15}{:19.1f}{:9.2f}{:8.2f}{:10.2f}{:13.1f}{:11.0f}".format(case, *figures), flush=True)


if __name__ == "__main__":
    main()
