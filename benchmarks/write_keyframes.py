"""Every 25th frame of dense annotations, as files for `queries.keyframes`: a stand-in for a user's marks.

python benchmarks/write_keyframes.py FOLDER ANNOTATED...
"""

import csv
from pathlib import Path

import numpy as np
import typer

from pseudotrack.evaluation.readers import read_benchmark


def main(folder: Path, annotated: list[str], apart: int = 25) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for video in (video for path in annotated for video in read_benchmark(path)):
        marks = np.argwhere(video.visible & (np.arange(len(video.frames)) % apart == 0)[:, None])
        with (folder / f"{video.name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("frame", "track", "x", "y"), *((t, n, *video.xy[t, n]) for t, n in marks)]
            )


if __name__ == "__main__":
    typer.run(main)
