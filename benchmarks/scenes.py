"""CPU time of the scene generator on one thread: `python benchmarks/scenes.py`."""

import time

import cv2

from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator

SCENES = 24

if __name__ == "__main__":
    cv2.setNumThreads(1)
    for number in range(100):  # fills the bank of patterns
        generate_scene(generator(0, number), 1, (32, 32), 1)
    for frames, size in [(8, (128, 128)), (24, (128, 128)), (24, (256, 256)), (24, (384, 512))]:
        started = time.process_time()
        for number in range(SCENES):
            generate_scene(generator(1, number), frames, size, 64, span=32)
        milliseconds = 1000 * (time.process_time() - started) / (SCENES * frames)
        print(f"{frames} frames of {size[0]} x {size[1]}: {milliseconds:.1f} ms a frame")
