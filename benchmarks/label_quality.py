"""How good are the built-in trackers, alone and fused, and do they know when they have lost a point?

    python benchmarks/label_quality.py ANNOTATED... [--cache FOLDER] [--weights tiny=FILE] [--only NAME...]
                                       [--window FRAMES]

Each ANNOTATED is what `evaluate --data` takes, and gets a table. Every second video by name, starting with
the first, is for choosing settings. The others are reported again as "held out".
"""

import argparse
import hashlib
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from pseudotrack import Tracker, TrackerInfo, Tracks, load_recipe, load_tracker
from pseudotrack.configs.labelling import Teacher
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.comparison import compare
from pseudotrack.evaluation.metrics import SCORING_SIZE
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.evaluation.scoring import score_video, video_queries
from pseudotrack.teachers.consensus.fusion import DEFAULT_POOL, RULE, fuse
from pseudotrack.teachers.weights import file_sha256
from pseudotrack.teachers.windows import track_in_windows
from pseudotrack.tracks import rescale

SINGLE = ("lucas_kanade", "flow_warp", "tiny", "small")
POOLS = {
    **{name: [name] for name in SINGLE},
    "recipe builtin": load_recipe("builtin").teachers.pool,
    "consensus": DEFAULT_POOL,
    "recipe small": load_recipe("small").teachers.pool,
}
RIGHT, LOST, VOUCHED = 4, 16, 0.5  # pixels at 256 x 256, and visibility x confidence


@dataclass
class Replay:
    """Gives tracks that were made before."""

    tracks: Tracks
    info: TrackerInfo

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        return self.tracks


class Answers:
    """Each teacher runs once on a video, and its answer serves every pool."""

    def __init__(self, folder: Path, weights: dict[str, str], window: int | None) -> None:
        self._folder, self._weights, self._window = folder, weights, window
        self._trackers: dict[str, Tracker] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def of(self, teacher: Teacher, video: AnnotatedVideo) -> Tracks:
        name = f"{teacher.tracker} {teacher.options}"
        if name not in self._trackers:
            self._trackers[name] = load_tracker(
                teacher.tracker, self._weights.get(teacher.tracker), **teacher.options
            )
        tracker, (queries, _) = self._trackers[name], video_queries(video, "first")
        weights = file_sha256(tracker.weights_path) if hasattr(tracker, "weights_path") else ""
        described = f"{name} {weights} {video.name} {self._window}"
        key = hashlib.sha256(described.encode() + queries.tobytes()).hexdigest()
        if not (path := self._folder / f"{key[:24]}.npz").exists():
            tracks = self._tracks(tracker, video.frames, queries)
            np.savez(path, xy=tracks.xy, visibility=tracks.visibility, confidence=tracks.confidence)
        return tracker.info.rule.tracks(**np.load(path))

    def _tracks(self, tracker: Tracker, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        if not self._window:
            return tracker.track(frames, queries)

        def one_window(numbers: np.ndarray, part: np.ndarray) -> Tracks:
            return tracker.track(frames[numbers], part)

        return track_in_windows(one_window, len(frames), frames.shape[1:3], queries, self._window)

    def pooled(self, pool: list, video: AnnotatedVideo) -> Tracks:
        if self._window and pool == DEFAULT_POOL:  # as a tracker, it fuses each window before the next begins
            pool = ["consensus"]
        labels = {str(place): self.of(Teacher.parse(entry), video) for place, entry in enumerate(pool)}
        return labels["0"] if len(pool) == 1 else fuse(video.frames, video_queries(video, "first")[0], labels)


def errors_and_claims(tracks: Tracks, video: AnnotatedVideo) -> np.ndarray:
    """(positions, 2), for those that are visible and follow their query."""
    queries, points = video_queries(video, "first")
    scored = video.visible[:, points] & (np.arange(len(video.frames))[:, None] > queries[:, 0])
    found, truth = (
        rescale(xy, video.frames.shape[1:3], SCORING_SIZE) for xy in (tracks.xy, video.xy[:, points])
    )
    return np.stack([np.linalg.norm(found - truth, axis=-1), tracks.visibility * tracks.confidence], -1)[
        scored
    ]


def report(data: str, pools: dict[str, list], answers: Answers) -> None:
    scores, positions = defaultdict(dict), defaultdict(list)
    for video in read_benchmark(data).with_progress():
        for name, pool in pools.items():
            tracks = answers.pooled(pool, video)
            scores[name][video.name] = score_video(Replay(tracks, TrackerInfo("", rule=RULE)), video)
            positions[name].append(errors_and_claims(tracks, video))
    print(f"\n{data}\n| | AJ | delta_avg | OA | held out: AJ | delta_avg | lost | vouched: lost | right |")
    for name, videos in scores.items():
        table = np.array([[each[key] for key in ("aj", "delta_avg", "oa")] for each in videos.values()])
        error, claim = np.concatenate(positions[name]).T
        shares = [error > LOST, claim[error > LOST] > VOUCHED, claim[error < RIGHT] > VOUCHED]
        figures = [
            *np.nanmean(table, 0),
            *np.nanmean(table[1::2], 0)[:2],
            *(100 * each.mean() for each in shares),
        ]
        print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |")
    for name, other in (
        ("tiny", "flow_warp"),
        ("small", "tiny"),
        ("consensus", "tiny"),
        ("recipe small", "small"),
    ):
        if name in scores and other in scores:
            gain, low, high, *_ = compare(scores[name], scores[other])["delta_avg"].values()
            print(f"delta_avg of {name} minus {other}: {gain:+.1f} ({low:+.1f} to {high:+.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument(
        "--cache", type=Path, help="Keep the answers here. Empty it when a tracker's code changes."
    )
    parser.add_argument(
        "--weights", action="append", default=[], help="In place of a tracker's bundled ones."
    )
    parser.add_argument("--only", nargs="+", choices=POOLS, default=list(POOLS))
    parser.add_argument("--window", type=int, help="Track in windows of so many frames, as for a long video.")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        weights = dict(each.split("=", 1) for each in arguments.weights)
        answers = Answers(arguments.cache or Path(scratch), weights, arguments.window)
        for data in arguments.data:
            report(data, {name: POOLS[name] for name in arguments.only}, answers)


if __name__ == "__main__":
    main()
