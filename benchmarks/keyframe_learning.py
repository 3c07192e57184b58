"""What a student gains from keyframes, on other videos of the same kind.

    python -m benchmarks.keyframe_learning FOLDER --train A.mp4 B.mp4 --test C.mp4 D.mp4

Each video has dense annotations beside it. Those of the training videos, on every 25th frame, stand in for a
user's marks. Two default runs are made in FOLDER, one with them and one without, and both are scored on the
test videos. The same command resumes.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

import pseudotrack
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import evaluate
from pseudotrack.evaluation.summary import summary


def write_keyframes(videos, folder, apart):
    folder.mkdir(parents=True, exist_ok=True)
    for video in (video for path in videos for video in read_benchmark(path)):
        marks = np.argwhere(video.visible & (np.arange(len(video.frames)) % apart == 0)[:, None])
        with (folder / f"{video.name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("frame", "track", "x", "y"), *((t, n, *video.xy[t, n]) for t, n in marks)]
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", nargs="+", required=True)
    parser.add_argument("--test", nargs="+", required=True)
    parser.add_argument("--apart", type=int, default=25)
    parser.add_argument("--settings", type=json.loads, default={}, help="For both runs, as JSON.")
    given = parser.parse_args()
    write_keyframes(given.train, given.folder / "marks", given.apart)
    # Marked videos are never held out, so the run without marks must not give one up either.
    plain = {"student.held_out_share": 0, "student.validation_clips": 0} | given.settings
    students = {}
    for name, settings in {
        "without": plain,
        "with": plain | {"queries.keyframes": str(given.folder / "marks")},
    }.items():
        result = pseudotrack.run(given.train, given.folder / name, settings)
        students[name] = pseudotrack.load_tracker(result["student"]["student"])
    print(summary(evaluate(students, (video for path in given.test for video in read_benchmark(path)))))


if __name__ == "__main__":
    main()
