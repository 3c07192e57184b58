"""The rate of a whole labelling job against its slowest stage alone, how actors scale, and memory over time.

    python -m benchmarks.job [cores] [gpu] [lanes] [memory]

It needs two idle cores, and uses no more. A job's rate leaves out its start and end: it is the extra clips
of a longer job over its extra seconds. The GPU is only declared, and its teacher sleeps. Where that teacher
is the slowest stage, the rate is that of its calls, from the first to the last.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil

from benchmarks.footage import FULL_CLIPS, write_loop
from pseudotrack import TrackerInfo, load_recipe, load_tracker
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.failures import read_or_fail
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.pipeline.label import Labelling
from pseudotrack.pipeline.prepare import prepare_video

CORES = sorted(os.sched_getaffinity(0))[:2]
CALLS = "SLEEPER_CALLS"  # a variable that names the file in which it notes the time of each call


class Sleeper:
    """Like a teacher on a GPU, it takes time but no core."""

    info = TrackerInfo("Apache-2.0", uses_gpu=True)

    def __init__(self, seconds, write_seconds):
        self.seconds = seconds
        os.fsync = lambda _: time.sleep(write_seconds)  # its actor writes two files for each unit

    def track(self, frames, queries):
        if log := os.environ.get(CALLS):
            with Path(log).open("a") as file:
                print(time.monotonic(), file=file)
        time.sleep(self.seconds)
        xy = np.broadcast_to(queries[:, 1:], (len(frames), len(queries), 2))
        return self.info.rule.tracks(xy, np.ones(xy.shape[:2]))


def sleeping(seconds, write_seconds=0, beside=()):
    pool = [
        {"name": "benchmarks.job:Sleeper", "options": {"seconds": seconds, "write_seconds": write_seconds}}
    ]
    return {"teachers.pool": json.dumps([*pool, *beside]), "cluster.gpus_per_actor": 1}


def write_videos(folder, count, height, width, seconds):
    return [write_loop(folder / f"{height}p-{n}.mp4", height, width, seconds, seed=n) for n in range(count)]


def label(videos, settings, cores=2, watch=None):
    """The result of the real command, with its wall-clock `seconds`."""
    words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    gpu = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'} if "cluster.gpus_per_actor" in settings else {}
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        process = psutil.Popen(
            [sys.executable, "-m", "pseudotrack", "label", *videos, "--out", out, "--json", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | gpu,
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
        )
        while watch and process.poll() is None:
            watch(process)
        return json.loads(process.communicate()[0]) | {"seconds": time.monotonic() - started}


def job_rate(videos, settings, cores=2):
    """Clips a second on all but the first two videos, and the bottleneck that the summary names."""
    short, long = label(videos[:2], settings, cores), label(videos, settings, cores)
    return (long["clips"] - short["clips"]) / (long["seconds"] - short["seconds"]), long["bottleneck"]


def teacher_rate(videos, settings):
    with tempfile.NamedTemporaryFile() as log, mock.patch.dict(os.environ, {CALLS: log.name}):
        bottleneck, calls = label(videos, settings)["bottleneck"], np.loadtxt(log.name)
    return 1 / np.diff(calls).mean(), bottleneck


def show(case, rate, bottleneck, beside, other_rate):
    print(f"{case:34}{rate:6.2f} clips/s, {rate / other_rate:4.2f} of {beside:20} (names {bottleneck})")


def prepare(settings, video):
    return prepare_video(catalog(video).sources[0], load_recipe(settings)).samples


def count_clips(settings, video):
    return len(prepare(settings, video))


def cores(folder):
    """The default recipe on a CPU."""
    videos, settings = write_videos(folder, 10, 480, 854, 4), {"clips.per_video": 1}
    print(f"{'one video of 4 s, as a whole':34}{label(videos[:1], {})['seconds']:6.1f} s")
    samples = [sample for video in videos[2:] for sample in prepare(settings, video)]
    teachers = [load_tracker(name, device="cpu") for name in load_recipe().teachers.pool]
    started = time.monotonic()
    for sample in samples:
        for teacher in teachers:
            teacher.track(sample.frames, sample.queries)
    alone = len(samples) / (time.monotonic() - started)
    one, bottleneck = job_rate(videos, settings, cores=1)
    show("one actor on one core", one, bottleneck, "the teachers alone", alone)
    show("two actors on two cores", *job_rate(videos, settings), "one actor", one)


def gpu(folder):
    """Clips of the `full` recipe from 720p, with a slow teacher and then a quick one."""
    videos, slow = write_videos(folder, 14, 720, 1280, 10), 0.4
    cases = {
        "slow teacher": sleeping(slow),
        "slow teacher, a single unit": sleeping(slow) | {"shards.videos": len(videos)},
        "slow teacher, 1 s to store a unit": sleeping(slow, write_seconds=0.5),
    }
    for case, settings in cases.items():
        show(case, *teacher_rate(videos, FULL_CLIPS | settings), "the teacher alone", 1 / slow)
    with ProcessPoolExecutor(len(CORES)) as pool:
        started = time.monotonic()
        alone = sum(pool.map(partial(count_clips, FULL_CLIPS), videos[2:])) / (time.monotonic() - started)
    show("quick teacher", *job_rate(videos, FULL_CLIPS | sleeping(0.05)), "preparation alone", alone)


def label_plainly(settings, video):
    """All of a video's work on one thread: cutting, the teachers and encoding."""
    recipe = load_recipe(settings)
    teachers = Teachers({name: load_tracker(name) for name in recipe.teachers.pool})
    return len(Labelling("", recipe).process(catalog(video).sources[0], read_or_fail, teachers).clips)


def lanes(folder):
    """`flow_warp` beside a GPU's teacher, which is first slower than the cores and then much quicker."""
    videos = write_videos(folder, 26, 384, 512, 2)
    clips = FULL_CLIPS | {"clips.frames": 12, "clips.per_video": 1}
    with ProcessPoolExecutor(len(CORES)) as pool:
        work, started = partial(label_plainly, clips | {"teachers.pool": ["flow_warp"]}), time.monotonic()
        alone = sum(pool.map(work, videos[2:])) / (time.monotonic() - started)
    quick, slow = (clips | sleeping(seconds, 0, ["flow_warp"]) for seconds in (0.05, 1.25 / alone))
    show("slow teacher and flow_warp", *teacher_rate(videos, slow), "the teacher alone", alone / 1.25)
    show("quick teacher and flow_warp", *job_rate(videos, quick), "the cores alone", alone)


def memory(folder):
    """The proportional set size of all of a job's processes, the object store included."""
    sizes = []

    def watch(process):
        time.sleep(0.5)
        try:
            sizes.append(sum(each.memory_full_info().pss for each in [process, *process.children(True)]))
        except psutil.Error:
            return

    clips = label(write_videos(folder, 128, 240, 426, 4), sleeping(0.05), watch=watch)["clips"]
    _, early, _, late = (max(quarter) / 1e6 for quarter in np.array_split(sizes, 4))
    print(
        f"peak over {clips} clips: {early:.0f} MB in the second quarter, {late / early:.2f} of it in the last"
    )


def main():
    parts = {part.__name__: part for part in (cores, gpu, lanes, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    os.environ["OMP_NUM_THREADS"] = "1"
    cv2.setNumThreads(1)
    os.sched_setaffinity(0, CORES)
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
