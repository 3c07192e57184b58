"""What keyframes are worth, with a densely annotated set's labels standing in for the user.

    python -m benchmarks.keyframes ANNOTATED... --tracker flow_warp --apart 25
    python -m benchmarks.keyframes ANNOTATED... --apart 100 --more 5

The first form scores `propagate` beside straight lines, on the frames that are not keyframes. The second
then marks so many more frames in each gap: evenly spaced ones, or as many as `track` would suggest. Those
two are scored on all frames. Videos with labels on under half of their frames are left out.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from pseudotrack import load_tracker, propagate, read_video
from pseudotrack.evaluation import metrics
from pseudotrack.evaluation.annotated import Recording
from pseudotrack.evaluation.comparison import MIN_VIDEOS, paired_difference
from pseudotrack.evaluation.readers import read_benchmark
from pseudotrack.teachers.images import size_within
from pseudotrack.teachers.keyframes.suggestions import frames_to_mark
from pseudotrack.tracks import rescale


def in_memory(video):
    """A long recording is shrunk to the size at which the trackers work."""
    if not isinstance(long := video.frames, Recording):
        return video
    size = size_within(long.shape[1:3], 384 * 512)
    frames = read_video(long.url, size, start=long.start, stop=long.start + len(long))
    return replace(video, frames=frames, xy=rescale(video.xy, long.shape[1:3], size))


def marked(video, keys, count):
    keyframes = np.full(video.xy[:count].shape, np.nan)
    keyframes[keys] = np.where(video.visible[keys, :, None], video.xy[keys], np.nan)
    return keyframes


def straight_lines(keyframes):
    xy, frames = np.full_like(keyframes, np.nan), np.arange(len(keyframes))
    for point, axis in np.ndindex(keyframes.shape[1:]):
        if len(keys := np.flatnonzero(np.isfinite(keyframes[:, point, axis]))):
            xy[:, point, axis] = np.interp(frames, keys, keyframes[keys, point, axis])
    return xy


def errors(video, xy, skipped=()):
    """Pixels at 256 x 256, and which entries count."""
    ours, truth = (
        rescale(each, video.frames.shape[1:3], metrics.SCORING_SIZE) for each in (xy, video.xy[: len(xy)])
    )
    scored = video.visible[: len(xy)].copy()
    scored[list(skipped)] = False
    return np.linalg.norm(ours - truth, axis=-1)[scored], scored


def delta_avg(video, xy, skipped=()):
    return 100 * np.mean(errors(video, xy, skipped)[0][:, None] < metrics.THRESHOLDS)


def by_track(video, xy):
    error, scored = errors(video, xy)
    close, tracks = np.mean(error[:, None] < metrics.THRESHOLDS, axis=1), np.nonzero(scored)[1]
    return np.array([100 * close[tracks == each].mean() for each in np.unique(tracks)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--tracker", default="flow_warp")
    parser.add_argument("--frames", type=int, default=101)
    parser.add_argument("--apart", type=int, default=25)
    parser.add_argument("--more", type=int, default=0)
    given = parser.parse_args()
    tracker, count, rows, sureness = load_tracker(given.tracker), given.frames, [], []
    track_gains = []
    keys = list(range(0, count, given.apart))
    print(f"{'':14}  lines  propagate" + "     even  suggested" * bool(given.more) + "  CPU seconds")
    for video in (in_memory(video) for place in given.data for video in read_benchmark(place)):
        if len(video.frames) < count or video.visible[:count].any(axis=1).mean() < 0.5:
            continue
        frames, keyframes, started = video.frames[:count], marked(video, keys, count), time.process_time()
        tracks = propagate(tracker, frames, keyframes)
        seconds = time.process_time() - started
        row = [delta_avg(video, xy, keys) for xy in (straight_lines(keyframes), tracks.xy)]
        error, scored = errors(video, tracks.xy, keys)
        sureness.append(np.column_stack([tracks.confidence[scored], error < 4]))
        if given.more:
            more = given.more * (len(keys) - 1)
            even = np.linspace(0, keys[-1], len(keys) + more).round().astype(int).tolist()
            suggested = keys + frames_to_mark(tracks, np.isfinite(keyframes[..., 0]), frames.shape[1:3], more)
            both = [propagate(tracker, frames, marked(video, each, count)).xy for each in (even, suggested)]
            row += [delta_avg(video, xy) for xy in both]
            track_gains.extend(by_track(video, both[1]) - by_track(video, both[0]))
        rows.append(row)
        print(f"{video.name:12}", *(f"{value:9.1f}" for value in (*row, seconds)), flush=True)
    print(f"{'mean':12}", *(f"{value:9.1f}" for value in np.mean(rows, axis=0)))
    if given.more:
        over = "videos" if len(rows) >= MIN_VIDEOS else "tracks"
        gain = paired_difference(
            np.diff(np.array(rows)[:, 2:]).ravel() if over == "videos" else np.array(track_gains)
        )
        interval = "{difference:+.1f} (95% interval {low:+.1f} to {high:+.1f})".format_map(gain)
        print(f"Suggested minus even, over {over}: {interval}")
    confidence, right = np.concatenate(sureness).T
    for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1.01)):
        if (own := (confidence >= low) & (confidence < high)).any():
            share = f"{right[own].mean():.0%} of {own.sum():,}"
            print(f"Confidence about {confidence[own].mean():.2f}: {share} within 4 px")


if __name__ == "__main__":
    main()
