"""Frames a second of the trackers that are meant for a CPU, on one core at 384 x 512.

python benchmarks/cpu_trackers.py [--points 100] [--frames 24]
"""

import argparse
import time

import cv2
import torch

from pseudotrack import load_tracker
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus import fuse

NAMES = ("lucas_kanade", "flow_warp", "tiny", "small")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=100)
    parser.add_argument("--frames", type=int, default=24)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    scene = generate_scene(
        generator(0, "speed"), arguments.frames, (384, 512), arguments.points, first_frame_share=1
    )
    labels = {}
    for name in NAMES:
        tracker = load_tracker(name, device="cpu")
        tracker.track(scene.frames[:3], scene.queries)  # kernels are prepared on the first call
        started = time.process_time()
        labels[name] = tracker.track(scene.frames, scene.queries)
        print(f"{name}: {arguments.frames / (time.process_time() - started):.1f}")
    started = time.process_time()
    fuse(scene.frames, scene.queries, {name: labels[name] for name in NAMES[:3]})
    print(f"fusing three: {arguments.frames / (time.process_time() - started):.1f}")


if __name__ == "__main__":
    main()
