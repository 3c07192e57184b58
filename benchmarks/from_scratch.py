"""Does a small student learn from scratch? It is scored beside a tracker that never moves its points.

python -m benchmarks.from_scratch tapir [pretrain.KEY=VALUE ...]
"""

import argparse
import tempfile
import time

import numpy as np

import pseudotrack
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.evaluation.summary import summary
from pseudotrack.seeds import generator
from pseudotrack.student.data.synthetic import generated_example

SCENES = 256
COMMON = {"size": "reduced", "min_frames": None, "span": [8, 16], "optimiser": "muon", "learning_rate": 3e-3}
COMMON |= {"scenes": {"speed": 3, "clean": True, "first_frame_share": 1}}
COMMON |= {"validation_clips": 0, "validations": 1, "precision": "float32", "loader_threads": 1}
TAPIR = {
    "height": 128,
    "width": 128,
    "frames": 4,
    "points": 48,
    "iterations": 2,
    "steps": 300,
    "scene_uses": 2,
}
# TAPNext compares each patch only with itself, so it first learns motions that are small beside a patch.
TAPNEXT = {"height": 32, "width": 32, "frames": 8, "points": 12, "batch_size": 4, "steps": 2400}
TAPNEXT |= {"scene_uses": 6, "weight_decay": 0}
RUNS = {"tapir": TAPIR, "bootstapir": TAPIR, "tapnext": TAPNEXT}


class Still:
    info = pseudotrack.TrackerInfo("Apache-2.0")

    def track(self, frames: np.ndarray, queries: np.ndarray) -> pseudotrack.Tracks:
        xy = np.tile(queries[:, 1:], (len(frames), 1, 1))
        return self.info.rule.tracks(xy, np.ones(xy.shape[:2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=RUNS)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--out", help="keep the run in this folder")
    options = parser.parse_args()
    chosen = {"pretrain": COMMON | RUNS[options.network] | {"network": options.network}}
    recipe = pseudotrack.load_recipe(chosen, options.overrides)
    settings = recipe.pretrain
    size = settings.height, settings.width
    settings.resolution = list(size)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        student = pseudotrack.pretrain(options.out or scratch, recipe)["student"]
        print(f"{settings.steps} steps took {time.process_time() - started:.0f} s of CPU time.")
        trackers = {
            "never moves": Still(),
            options.network: pseudotrack.load_tracker(student, precision="float32"),
        }
        scenes = [generated_example(generator(0, "scored", n), settings, size) for n in range(SCENES)]
        videos = [AnnotatedVideo(str(n), each.frames, each.xy, each.visible) for n, each in enumerate(scenes)]
        print(summary(evaluate(trackers, videos)))


if __name__ == "__main__":
    main()
