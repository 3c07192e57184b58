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

SCENES = 48
COMMON = {"size": "reduced", "frames": 4, "min_frames": None, "span": [8, 16], "optimiser": "muon"}
COMMON |= {"scenes": {"speed": 3, "clean": True, "first_frame_share": 1}, "scene_uses": 4}
COMMON |= {"validation_clips": 0, "validations": 1, "precision": "float32", "loader_threads": 1}
TAPIR = {"height": 64, "width": 64, "points": 64, "iterations": 2, "steps": 350, "learning_rate": 3e-3}
TAPIR |= {"scene_uses": 2}
RUNS = {
    "tapir": TAPIR,
    "bootstapir": TAPIR,
    "tapnext": {
        "height": 32,
        "width": 32,
        "points": 16,
        "batch_size": 8,
        "steps": 1500,
        "learning_rate": 3e-3,
    },
}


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
    parser.add_argument("--side", type=int, help="score on scenes of this size, not on that of training")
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
        size = (options.side, options.side) if options.side else size
        trackers = {
            "never moves": Still(),
            options.network: pseudotrack.load_tracker(student, precision="float32", resolution=size),
        }
        scenes = [generated_example(generator(0, "unseen", n), settings, size) for n in range(SCENES)]
        videos = [AnnotatedVideo(str(n), each.frames, each.xy, each.visible) for n, each in enumerate(scenes)]
        print(summary(evaluate(trackers, videos)))


if __name__ == "__main__":
    main()
