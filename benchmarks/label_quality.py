"""How good are the built-in teachers' labels, alone and fused, and how fast are the weight-free ones?

    python benchmarks/label_quality.py ANNOTATED [--long ANNOTATED] [--cycle-error] [--tiny FILE]

Each argument is what `evaluate --data` takes. Half A is every second video by name, starting with the first.
Of the `--long` videos only the last frame is scored, which shows drift.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from pseudotrack import Tracker, TrackerInfo, Tracks, load_tracker
from pseudotrack.evaluation.annotated import AnnotatedVideo
from pseudotrack.evaluation.comparison import compare
from pseudotrack.evaluation.readers import Benchmark, read_benchmark
from pseudotrack.evaluation.scoring import score_video, video_queries
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus.fusion import DEFAULT_POOL, RULE, fuse
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.tracks import VisibilityRule

TEACHERS = {
    "lucas_kanade": {"name": "lucas_kanade"},
    "flow_warp": {"name": "flow_warp"},
    "tiny": {"name": "tiny"},
    "coarse flow_warp": {"name": "flow_warp", **DEFAULT_POOL[2]["options"]},
}
POOLS = {
    "two fused": ("lucas_kanade", "flow_warp"),
    "three fused": ("lucas_kanade", "flow_warp", "tiny"),
    "consensus": ("flow_warp", "tiny", "coarse flow_warp"),
}
CUTS = np.linspace(0, 1, 101)  # on visibility x confidence


@dataclass
class Replay:
    """Gives tracks that were made before, so that they can be scored under another rule."""

    tracks: Tracks
    info: TrackerInfo

    def track(self, frames: np.ndarray, queries: np.ndarray) -> Tracks:
        return self.info.rule.tracks(self.tracks.xy, self.tracks.visibility, self.tracks.confidence)


def all_labels(video: AnnotatedVideo, trackers: dict[str, Tracker], track_back: bool) -> dict[str, Replay]:
    """Each teacher runs once, and its answer serves every pool."""
    queries, _ = video_queries(video, "first")
    labels = {name: tracker.track(video.frames, queries) for name, tracker in trackers.items()}
    replays = {name: Replay(labels[name], tracker.info) for name, tracker in trackers.items()}
    fused = TrackerInfo("", rule=RULE)
    for title, pool in POOLS.items():
        tracks = fuse(video.frames, queries, {name: labels[name] for name in pool})
        replays[title] = Replay(tracks, fused)
    if track_back:
        pooled = {name: labels[name] for name in POOLS["consensus"]}
        errors = {name: cycle_error(trackers[name], video.frames, queries, labels[name]) for name in pooled}
        replays["with cycle error"] = Replay(fuse(video.frames, queries, pooled, errors), fused)
    return replays


def filtered(replay: Replay, video: AnnotatedVideo) -> list[tuple[float, float]]:
    """Kept and right at each cut."""
    rules = (TrackerInfo("", rule=VisibilityRule(cut, times_confidence=True)) for cut in CUTS)
    scores = (score_video(replace(replay, info=info), video) for info in rules)
    return [(score["kept"], score["right"]) for score in scores]


def accuracy(data: str, trackers: dict[str, Tracker], track_back: bool) -> None:
    scores, curves = defaultdict(dict), defaultdict(list)
    for video in read_benchmark(data).with_progress():
        for name, replay in all_labels(video, trackers, track_back).items():
            scores[name][video.name] = score_video(replay, video)
            curves[name].append(filtered(replay, video))
    for title, half in ("all", slice(None)), ("half A", slice(0, None, 2)), ("half B", slice(1, None, 2)):
        print(f"\n{title:<18}    AJ  delta     OA  right   kept | 70% kept: cut  right")
        for name, videos in scores.items():
            table = [
                [each[key] for key in ("aj", "delta_avg", "oa", "right", "kept")] for each in videos.values()
            ]
            curve = np.ma.masked_invalid(curves[name][half]).mean(axis=0)
            cut = np.flatnonzero(curve[:, 0] >= 70).max(initial=0)
            means = "".join(f"{mean:7.1f}" for mean in np.nanmean(table[half], axis=0))
            print(f"{name:<17}{means} | {CUTS[cut]:13.2f}{curve[cut, 1]:7.1f}")
    best = max(TEACHERS, key=lambda name: np.nanmean([each["aj"] for each in scores[name].values()]))
    print()
    for name in list(scores)[len(TEACHERS) :]:
        gain, low, high, *_ = compare(scores[name], scores[best])["aj"].values()
        print(f"AJ of {name} minus {best}: {gain:+.1f} ({low:+.1f} to {high:+.1f})")


def drift(data: str, trackers: dict[str, Tracker]) -> None:
    scores = defaultdict(list)
    for video in read_benchmark(data).with_progress():
        labelled = np.zeros_like(video.visible)
        labelled[[0, -1]] = video.visible[0]
        ends = replace(video, labelled=labelled)
        for name, replay in all_labels(ends, trackers, track_back=False).items():
            figures = score_video(replay, ends)
            scores[name].append([figures[key] for key in ("aj", "delta_avg", "oa")])
    print("\nlast frames           AJ  delta     OA")
    for name, table in scores.items():
        print(f"{name:<17}" + "".join(f"{mean:7.1f}" for mean in np.nanmean(table, axis=0)))


def speed(data: str, trackers: dict[str, Tracker]) -> None:
    """On every fourth video at 384 x 512, with 384 SIFT queries spread over every fourth frame."""
    seconds, frame_count = dict.fromkeys([*POOLS["two fused"], "fuse"], 0.0), 0
    for video in Benchmark(read_benchmark(data).files[1::4]):
        frames = np.stack(
            [cv2.resize(frame, (512, 384), interpolation=cv2.INTER_AREA) for frame in video.frames]
        )
        found = [
            (t, *point.pt) for t in range(0, len(frames), 4) for point in cv2.SIFT.create().detect(frames[t])
        ]
        queries, labels = generator(0, "speed").choice(np.array(found, np.float32), 384), {}
        for name in seconds:
            started = time.process_time()
            labels[name] = (
                fuse(frames, queries, labels) if name == "fuse" else trackers[name].track(frames, queries)
            )
            seconds[name] += time.process_time() - started
        frame_count += len(frames)
    print(
        "\nframes per CPU second: "
        + ", ".join(f"{name} {frame_count / each:.1f}" for name, each in seconds.items())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--long")
    parser.add_argument("--cycle-error", action="store_true", help="Also fuse with the track-back errors.")
    parser.add_argument("--tiny", help="Weights to use in place of the bundled ones.")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    trackers = {name: load_tracker(**options) for name, options in TEACHERS.items()}
    trackers["tiny"] = load_tracker("tiny", arguments.tiny)
    accuracy(arguments.data, trackers, arguments.cycle_error)
    if arguments.long:
        drift(arguments.long, trackers)
    speed(arguments.data, trackers)


if __name__ == "__main__":
    main()
