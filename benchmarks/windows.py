"""What windows cost in accuracy: each tracker on whole videos, and on the same videos in windows.

python benchmarks/windows.py flow_warp tiny [--window 32] [--data ANNOTATED_VIDEOS]
"""

from dataclasses import dataclass

import numpy as np
import typer

from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.scenes import generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.protocol import Tracker
from pseudotrack.teachers.registry import load_tracker
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import TrackerInfo, Tracks

FRAMES, SIZE, POINTS = 96, (128, 128), 48


@dataclass
class Windowed:
    tracker: Tracker
    length: int

    @property
    def info(self) -> TrackerInfo:
        return self.tracker.info

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        def one_window(numbers: np.ndarray, part: np.ndarray) -> Tracks:
            return self.tracker.track(frames[numbers], part)

        return track_in_windows(one_window, len(frames), frames.shape[1:3], queries, self.length)


def generated(number: int) -> AnnotatedVideo:
    scene = generate_scene(generator(0, "windows", number), FRAMES, SIZE, POINTS)
    return AnnotatedVideo(f"scene {number}", scene.frames, scene.xy, scene.visible)


def main(trackers: list[str], window: int = 32, scenes: int = 8, data: str | None = None) -> None:
    videos = list(read_benchmark(data) if data else map(generated, range(scenes)))
    for name in trackers:
        tracker = load_tracker(name, resolution=None if data else "native")
        result = evaluate({"whole": tracker, "windows": Windowed(tracker, window)}, videos)
        for figure in ("aj", "delta_avg", "oa"):
            whole, windows = (scores[figure] for scores in result["trackers"].values())
            change = result["comparisons"][0][figure]
            interval = f"{change['low']:+.1f} to {change['high']:+.1f}"
            print(f"{name} {figure}: {whole:.1f} whole, {windows:.1f} in windows (95% interval {interval})")


if __name__ == "__main__":
    typer.run(main)
